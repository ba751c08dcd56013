"""Nearest neighbours. skl2onnx weighs them wrongly by distance, and is slow by other metrics."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from noskew.training.importers.estimators.columns import Column, Outputs, dense, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.graph import GraphBuilder, indices
from noskew.training.importers.estimators.svm import squared_distances

_EXPONENTS = {"euclidean": 2, "l2": 2, "manhattan": 1, "l1": 1, "cityblock": 1}
_TIE = 1e-9  # the relative difference under which two distances count as the same


def convert(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    exponent = _exponent(model)
    graph, count = conversion.graph, model.n_neighbors
    conversion.is_exact = False
    points = dense(model._fit_X)
    targets = np.asarray(model._y).reshape(len(points), -1)
    if targets.shape[1] > 1:
        raise unsupported(model, "it predicts several targets", "Fit one model for each")
    if model._tree is not None:  # of equal rows, its search finds those first that it stores first
        order = np.asarray(model._tree.get_arrays()[1])
        points, targets = points[order], targets[order]
    tensor = conversion.tensor(columns)

    # One more than are needed, to see whether the last one is tied.
    wanted = min(count + 1, len(points))
    if exponent == 2:
        graph.widest_row = max(graph.widest_row, len(points))
        estimates = squared_distances(graph, tensor, points)
    else:
        graph.widest_row = max(graph.widest_row, points.size)
        estimates = _distances(graph, tensor, points, exponent)
    candidates = graph.smallest(estimates, graph.constant(indices([wanted])))
    distances = _distances(graph, tensor, graph.op("Gather", points, candidates), exponent)
    if wanted > count:
        last, beyond = graph.pick(distances, [count - 1]), graph.pick(distances, [count])
        lead = graph.op("Sub", beyond, last)
        conversion.ties.append(graph.op("LessOrEqual", lead, graph.op("Mul", last, _TIE)))

    weights = _weights(graph, graph.pick(distances, range(count)), model.weights)
    answers = np.eye(len(model.classes_))[targets[:, 0]] if is_classifier(model) else targets
    found = graph.op("Gather", answers.astype(float), graph.pick(candidates, range(count)))
    weighted = graph.op("Mul", found, graph.op("Unsqueeze", weights, indices([2])))
    total = graph.op("ReduceSum", weighted, indices([1]), keepdims=0)
    return Outputs(graph.op("Div", total, graph.row_sum(weights)))


def _exponent(model: Any) -> float:
    metric, settings = model.effective_metric_, model.effective_metric_params_
    exponent = settings.get("p") if metric == "minkowski" else _EXPONENTS.get(metric)
    if exponent is None or settings.get("w") is not None or callable(model.weights):
        remedy = "Fit it with a Euclidean, Manhattan or Minkowski metric, and built-in weights"
        raise unsupported(model, "its metric or its weights have no converter", remedy)
    return float(exponent)


def _distances(graph: GraphBuilder, tensor: str, points: Any, exponent: float) -> str:
    """[rows, points], from points that are [points, values] or [rows, points, values]."""
    sizes = graph.op("Abs", graph.op("Sub", graph.op("Unsqueeze", tensor, indices([1])), points))
    if exponent == 1:
        return graph.op("ReduceSum", sizes, indices([2]), keepdims=0)
    total = graph.op("ReduceSum", graph.op("Pow", sizes, exponent), indices([2]), keepdims=0)
    return graph.op("Pow", total, 1 / exponent)


def _weights(graph: GraphBuilder, distances: str, kind: str | None) -> str:
    """By distance, a neighbour at the row's own place takes all of the weight."""
    if kind != "distance":
        return graph.double(graph.op("GreaterOrEqual", distances, 0))
    is_at_row = graph.double(graph.op("Equal", distances, 0))
    has_any = graph.op("Greater", graph.row_sum(is_at_row), 0)
    return graph.op("Where", has_any, is_at_row, graph.op("Div", 1, distances))
