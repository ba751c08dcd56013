"""Follows the columns through a fitted scikit-learn transformer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sklearn import compose, impute, pipeline, preprocessing
from sklearn.feature_selection import SelectorMixin

from noskew.training.importers.estimators import arithmetic, encoding, stock
from noskew.training.importers.estimators.columns import Column, library_of, unsupported
from noskew.training.importers.estimators.conversion import Conversion, raw_field
from noskew.training.importers.estimators.graph import GraphBuilder

_SCALERS = (
    preprocessing.StandardScaler,
    preprocessing.MinMaxScaler,
    preprocessing.MaxAbsScaler,
    preprocessing.RobustScaler,
)


def is_pipeline(step: Any) -> bool:
    """imbalanced-learn's too, whose samplers take no part in predicting."""
    return isinstance(step, pipeline.Pipeline) and library_of(step) in ("sklearn", "imblearn")


def take(step: Any, columns: list[Column]) -> None:
    """Note that the step is handed these columns, which must be as many as it was fitted on."""
    expected = getattr(step, "n_features_in_", None) or len(columns)
    if expected != len(columns):
        why = f"it takes {expected} columns, and is given {len(columns)}"
        raise unsupported(step, why, "Is a --scaler or an --encoder missing?")
    for field in filter(None, map(raw_field, columns)):
        field.steps.add(id(step))


def transform(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    """The step's output columns."""
    kind = type(step)
    is_sampler = library_of(step) == "imblearn" and hasattr(step, "fit_resample")
    if step is None or step == "passthrough" or is_sampler:
        return columns
    if step == "drop" or not columns:
        return []
    if is_pipeline(step):
        for _, inner_step in step.steps:
            columns = transform(conversion, inner_step, columns)
        return columns
    if kind is compose.ColumnTransformer:
        return _column_transformer(conversion, step, columns)
    if library_of(step) != "sklearn":
        raise unsupported(step, f"it is code from {kind.__module__}, which the server does not run")
    take(step, columns)
    if isinstance(step, SelectorMixin):
        return [columns[index] for index in step.get_support(indices=True)]
    return _CONVERTERS.get(kind, stock.transform)(conversion, step, columns)


def _column_transformer(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    # No public attribute says which columns a selector or a mask chose.
    chosen = step._transformer_to_input_indices
    outputs = []
    for name, transformer, _ in step.transformers_:
        part = transform(conversion, transformer, [columns[index] for index in chosen[name]])
        outputs += _weighted(conversion, step, name, part)
    return [replace(column, is_sparse=step.sparse_output_) for column in outputs]


def _union(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    outputs = []
    for name, transformer in step.transformer_list:
        outputs += _weighted(conversion, step, name, transform(conversion, transformer, columns))
    is_sparse = any(column.is_sparse for column in outputs)
    return [replace(column, is_sparse=is_sparse) for column in outputs]


def _weighted(conversion: Conversion, step: Any, name: str, part: list[Column]) -> list[Column]:
    weight = (step.transformer_weights or {}).get(name)
    if weight is None or not part:
        return part
    tensor = conversion.graph.op("Mul", conversion.tensor(part), float(weight))
    return conversion.columns_of(tensor, len(part))


def _bins(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    numbers = arithmetic.bins(conversion, step, columns)
    return numbers if step.encode == "ordinal" else transform(conversion, step._encoder, numbers)


def undo(graph: GraphBuilder, step: Any, tensor: str) -> str:
    """The inverse of a transformer that the target went through."""
    if type(step) in _SCALERS:
        return arithmetic.unscale(graph, step, tensor)
    if type(step) is preprocessing.FunctionTransformer:
        return arithmetic.function(graph, step, step.inverse_func, tensor)
    if type(step) is preprocessing.PowerTransformer:
        return arithmetic.undo_power(graph, step, tensor)
    if is_pipeline(step):
        for _, inner_step in reversed(step.steps):
            tensor = undo(graph, inner_step, tensor)
        return tensor
    remedy = "Transform the target with a logarithm, a scaler or a PowerTransformer"
    raise unsupported(step, "its inverse has no converter", remedy)


_CONVERTERS: dict[type, Callable[[Conversion, Any, list[Column]], list[Column]]] = {
    **dict.fromkeys(_SCALERS, arithmetic.scale),
    pipeline.FeatureUnion: _union,
    impute.SimpleImputer: encoding.impute,
    impute.MissingIndicator: encoding.indicate_missing,
    preprocessing.OneHotEncoder: encoding.encode,
    preprocessing.OrdinalEncoder: encoding.encode,
    preprocessing.TargetEncoder: encoding.encode,
    preprocessing.FunctionTransformer: arithmetic.apply_function,
    preprocessing.PowerTransformer: arithmetic.power,
    preprocessing.PolynomialFeatures: arithmetic.polynomial,
    preprocessing.KBinsDiscretizer: _bins,
}
