"""Scalers and other formulas, in float64 and in scikit-learn's own order of operations.

skl2onnx rearranges these or computes them in float32, which moves real rows across thresholds.
Its PowerTransformer also turns 0 into a wrong value.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

from noskew.training.importers.estimators.columns import Column, Number, Origin, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.graph import GraphBuilder, indices

Operations = list[tuple[str, Any]]  # each applied to the columns, with a value for each column

_INVERSES = {"Sub": "Add", "Div": "Mul", "Mul": "Div", "Add": "Sub"}
_FUNCTIONS: dict[Any, list[tuple[Any, ...]]] = {
    None: [],
    np.log: [("Log",)],
    np.log1p: [("Add", 1), ("Log",)],
    np.log2: [("Log",), ("Div", np.log(2))],
    np.log10: [("Log",), ("Div", np.log(10))],
    np.exp: [("Exp",)],
    np.expm1: [("Exp",), ("Sub", 1)],
    np.exp2: [("Mul", np.log(2)), ("Exp",)],
    np.sqrt: [("Sqrt",)],
    np.square: [("Pow", 2)],
    np.abs: [("Abs",)],
}


def _operations(scaler: Any) -> Operations:
    if type(scaler) is MinMaxScaler:
        return [("Mul", scaler.scale_), ("Add", scaler.min_)]
    if type(scaler) is MaxAbsScaler:
        return [("Div", scaler.scale_)]
    if type(scaler) is StandardScaler:
        center = scaler.mean_ if scaler.with_mean else None
    else:
        center = scaler.center_
    operations = [("Sub", center), ("Div", scaler.scale_)]
    return [(name, np.asarray(values, float)) for name, values in operations if values is not None]


def scale(conversion: Conversion, scaler: Any, columns: list[Column]) -> list[Column]:
    graph = conversion.graph
    is_sparse = all(column.is_sparse for column in columns)
    is_float32 = all(column.is_float32 for column in columns)
    operations = _operations(scaler)
    if is_sparse:
        operations = [("Mul", 1 / values) for _, values in operations]
    tensor = conversion.tensor(columns)
    for name, values in operations:
        if is_float32 and type(scaler) is StandardScaler:
            values = values.astype(np.float32)
        tensor = graph.op(name, tensor, values)
        tensor = graph.rounded(tensor) if is_float32 else tensor
    if getattr(scaler, "clip", False):
        low, high = getattr(scaler, "feature_range", (-1, 1))
        tensor = graph.op("Where", graph.op("Less", tensor, low), low, tensor)
        tensor = graph.op("Where", graph.op("Greater", tensor, high), high, tensor)
    origins = _scaled_origins(scaler, columns)
    return [
        Number(tensor, index, origin, is_float32=is_float32, is_sparse=is_sparse)
        for index, origin in enumerate(origins)
    ]


def _scaled_origins(scaler: Any, columns: list[Column]) -> list[Origin | None]:
    """A scaler also shows where its fields' usual values lie."""
    zeros, ones = np.asarray(scaler.inverse_transform(np.outer([0.0, 1], np.ones(len(columns)))))
    origins: list[Origin | None] = []
    for column, zero, one in zip(columns, zeros, ones, strict=True):
        origin = column.origin if isinstance(column, Number) else None
        if origin and np.isfinite([zero, one]).all():
            center, unit = origin.center + origin.scale * zero, origin.scale * (one - zero)
            origin = replace(origin, center=center, scale=unit)
            is_range = type(scaler) in (MinMaxScaler, MaxAbsScaler)
            origin.field.spread = (center + unit / 2, unit / 4) if is_range else (center, unit)
        origins.append(origin)
    return origins


def unscale(graph: GraphBuilder, scaler: Any, tensor: str) -> str:
    for name, values in reversed(_operations(scaler)):
        tensor = graph.op(_INVERSES[name], tensor, values)
    return tensor


def function(graph: GraphBuilder, step: Any, given: Any, tensor: str) -> str:
    """One of a FunctionTransformer's two functions."""
    is_known = (given is None or isinstance(given, np.ufunc)) and given in _FUNCTIONS
    if not is_known:
        known = ", ".join(each.__name__ for each in _FUNCTIONS if each)
        name = getattr(given, "__name__", type(given).__name__)
        raise unsupported(step, f"its function {name} is code, and none of NumPy's {known}")
    for name, *operands in _FUNCTIONS[given]:
        tensor = graph.op(name, tensor, *operands)
    return tensor


def apply_function(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    if step.func is None:
        return columns
    tensor = function(conversion.graph, step, step.func, conversion.tensor(columns))
    return _curved(conversion, tensor, columns)


def _curved(conversion: Conversion, tensor: str, columns: list[Column]) -> list[Column]:
    conversion.is_exact, conversion.may_be_infinite = False, True
    for column in columns:
        if isinstance(column, Number) and column.origin and not column.origin.field.spread:
            column.origin.field.spread = (10, 3)  # any positive values, for the probes
    is_sparse = all(column.is_sparse for column in columns)
    is_float32 = all(column.is_float32 for column in columns)
    return [
        Number(tensor, index, is_float32=is_float32, is_sparse=is_sparse)
        for index in range(len(columns))
    ]


def power(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    graph, lambdas = conversion.graph, _nonzero(step.lambdas_)
    tensor = conversion.tensor(columns)
    if step.method == "box-cox":
        conversion.refusals.append(graph.op("LessOrEqual", tensor, 0))
        tensor = _box_cox(graph, tensor, lambdas)
    else:
        size = graph.op("Add", graph.op("Abs", tensor), 1)
        negative = graph.op("Neg", _box_cox(graph, size, _nonzero(2 - step.lambdas_)))
        is_negative = graph.op("Less", tensor, 0)
        tensor = graph.op("Where", is_negative, negative, _box_cox(graph, size, lambdas))
    outputs = _curved(conversion, tensor, columns)
    return scale(conversion, step._scaler, outputs) if step.standardize else outputs


def undo_power(graph: GraphBuilder, step: Any, tensor: str) -> str:
    def undo_box_cox(tensor: str, lambdas: np.ndarray) -> str:
        return graph.op("Pow", graph.op("Add", graph.op("Mul", tensor, lambdas), 1), 1 / lambdas)

    if step.standardize:
        tensor = unscale(graph, step._scaler, tensor)
    positive = undo_box_cox(tensor, _nonzero(step.lambdas_))
    if step.method == "box-cox":
        return positive
    negative = undo_box_cox(graph.op("Neg", tensor), _nonzero(2 - step.lambdas_))
    is_negative = graph.op("Less", tensor, 0)
    return graph.op(
        "Where", is_negative, graph.op("Sub", 1, negative), graph.op("Sub", positive, 1)
    )


def _nonzero(lambdas: np.ndarray) -> np.ndarray:
    """At 0 the transform is a logarithm, which a tiny exponent gives to eight digits."""
    return np.where(np.abs(lambdas) < 1e-9, 1e-9, lambdas).astype(np.float64)


def _box_cox(graph: GraphBuilder, tensor: str, lambdas: np.ndarray) -> str:
    return graph.op("Div", graph.op("Sub", graph.op("Pow", tensor, lambdas), 1), lambdas)


def polynomial(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    """Each product's factors are picked from the columns, and from a column of ones."""
    graph, powers = conversion.graph, step.powers_
    conversion.is_exact = False
    with_ones = graph.op("Pad", conversion.tensor(columns), indices([0, 0, 0, 1]), 1)
    factors = np.full((len(powers), max(1, powers.sum(axis=1).max())), len(columns))
    for row, exponents in zip(factors, powers, strict=True):
        row[: exponents.sum()] = np.repeat(np.arange(len(columns)), exponents)[::-1]
    product = graph.pick(with_ones, factors[:, 0])
    for factor in factors.T[1:]:
        product = graph.op("Mul", product, graph.pick(with_ones, factor))
    is_sparse = all(column.is_sparse for column in columns)
    return [replace(x, is_sparse=is_sparse) for x in conversion.columns_of(product, len(powers))]


def bins(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    """The number of each column's bin in a KBinsDiscretizer."""
    graph = conversion.graph
    outputs = []
    for column, edges in zip(columns, step.bin_edges_, strict=True):
        inner_edges = [*edges[1:-1], np.inf]
        note_thresholds(column, np.array(edges))
        is_past = graph.op("GreaterOrEqual", conversion.tensor([column]), inner_edges)
        outputs += conversion.columns_of(graph.row_sum(graph.double(is_past)), 1)
    return outputs


def note_thresholds(column: Column, thresholds: np.ndarray) -> None:
    """Keep the field's own values at these thresholds of the column, for the probes."""
    if isinstance(column, Number) and column.origin:
        origin = column.origin
        finite = thresholds[np.abs(thresholds) < 1e30]
        origin.field.thresholds.append(origin.center + origin.scale * np.unique(finite))
