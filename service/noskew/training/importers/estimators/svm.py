"""Support vector machines. ONNX Runtime's own add in float32, which misses the tolerance."""

from itertools import combinations
from typing import Any

import numpy as np

from noskew.training.importers.estimators.columns import Column, Outputs, dense, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.graph import GraphBuilder
from noskew.training.importers.estimators.svm_probabilities import probabilities_of


def regressor(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    return Outputs(_scores(conversion, model, columns, dense(model._dual_coef_).T))


def classifier(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    """Each pair of classes has a score, which is a vote for the first where it is positive."""
    graph, class_count = conversion.graph, len(model.classes_)
    pairs = list(combinations(range(class_count), 2))
    dual = dense(model._dual_coef_)
    class_of_vector = np.repeat(np.arange(class_count), model.n_support_)
    weights = [
        dual[second - 1] * (class_of_vector == first) + dual[first] * (class_of_vector == second)
        for first, second in pairs
    ]
    scores = _scores(conversion, model, columns, np.transpose(weights))
    firsts, seconds = (np.eye(class_count)[list(side)] for side in zip(*pairs, strict=True))
    wins = graph.double(graph.op("Greater", scores, 0))
    votes = graph.op("Add", graph.op("MatMul", wins, firsts - seconds), seconds.sum(axis=0))
    if class_count == 2:
        decision = graph.op("Neg", scores)
    elif model.decision_function_shape == "ovo":
        decision = scores
    else:
        margins = graph.op("MatMul", scores, firsts - seconds)
        limit = graph.op("Mul", graph.op("Add", graph.op("Abs", margins), 1), 3)
        decision = graph.op("Add", votes, graph.op("Div", margins, limit))
    chosen = graph.largest(decision if model.break_ties and class_count > 2 else votes)
    has_probabilities = hasattr(model, "predict_proba")
    probabilities = probabilities_of(graph, model, scores, pairs) if has_probabilities else None
    return Outputs(probabilities, decision, chosen)


def _scores(conversion: Conversion, model: Any, columns: list[Column], weights: np.ndarray) -> str:
    if model.kernel not in ("linear", "poly", "rbf", "sigmoid"):
        raise unsupported(model, "its kernel is your own", "Fit it with a built-in kernel")
    graph, vectors = conversion.graph, dense(model.support_vectors_)
    conversion.is_exact = False
    tensor = conversion.tensor(columns)
    if model.kernel == "linear":
        return graph.op("Add", graph.op("MatMul", tensor, vectors.T @ weights), model._intercept_)
    graph.widest_row = max(graph.widest_row, len(vectors))
    if model.kernel == "rbf":
        distances = squared_distances(graph, tensor, vectors)
        kernel = graph.op("Exp", graph.op("Mul", distances, -float(model._gamma)))
    else:
        products = graph.op("MatMul", tensor, vectors.T * model._gamma)
        kernel = graph.op("Add", products, float(model.coef0))
        is_poly = model.kernel == "poly"
        kernel = graph.op("Pow", kernel, int(model.degree)) if is_poly else graph.op("Tanh", kernel)
    return graph.op("Add", graph.op("MatMul", kernel, weights), model._intercept_)


def squared_distances(graph: GraphBuilder, tensor: str, points: np.ndarray) -> str:
    """[rows, points]. Both are centred first, or large values would cancel each other."""
    center = points.mean(axis=0)
    points, tensor = points - center, graph.op("Sub", tensor, center)
    products = graph.op("Gemm", tensor, -2 * points.T, (points**2).sum(axis=1))
    return graph.op("Add", products, graph.row_sum(graph.op("Mul", tensor, tensor)))
