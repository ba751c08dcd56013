"""The calibrators of a CalibratedClassifierCV. skl2onnx does not interpolate an isotonic one."""

from typing import Any

import numpy as np

from noskew.training.importers.estimators.columns import Outputs
from noskew.training.importers.estimators.graph import GraphBuilder
from noskew.training.importers.pickles import CALIBRATES_LOGITS

_EPSILON = float(np.finfo(np.float64).eps)


def calibrated(graph: GraphBuilder, fold: Any, outputs: Outputs) -> str:
    """One fold's probabilities, from the outputs of its classifier."""
    class_count = len(fold.classes)
    is_binary = class_count == 2
    has_decision = hasattr(fold.estimator, "decision_function")
    if CALIBRATES_LOGITS and hasattr(fold.estimator, "predict_proba"):
        has_decision = False
    scores = str(outputs.decision if has_decision else outputs.values)
    if CALIBRATES_LOGITS and not has_decision and fold.method != "isotonic":
        scores = graph.op("Clip", scores, _EPSILON, 1 - _EPSILON)
        if fold.method == "sigmoid":
            scores = graph.op("Log", graph.op("Div", scores, graph.op("Sub", 1, scores)))
    if fold.method == "temperature":
        if not has_decision:
            scores = graph.op("Log", graph.op("Add", scores, 0 if CALIBRATES_LOGITS else 1e-12))
        elif is_binary:
            scores = graph.op("Mul", scores, [-1, 1])
        return graph.op("Softmax", graph.op("Mul", scores, float(fold.calibrators[0].beta_)))
    if is_binary:
        score = scores if has_decision else graph.pick(scores, [1])
        return graph.both_classes(_curve(graph, fold.calibrators[0], score))
    curves = [
        _curve(graph, calibrator, graph.pick(scores, [place]))
        for place, calibrator in enumerate(fold.calibrators)
    ]
    # A fold may have lacked a class. Where every curve gives 0, the classes share equally.
    places = np.searchsorted(fold.classes, fold.estimator.classes_)
    shares = graph.op("MatMul", graph.join(curves), np.eye(class_count)[places])
    is_nothing = graph.op("Equal", graph.row_sum(shares), 0)
    return graph.op("Where", is_nothing, 1 / class_count, graph.normalised(shares))


def _curve(graph: GraphBuilder, calibrator: Any, score: str) -> str:
    if hasattr(calibrator, "a_"):
        logit = graph.op("Mul", score, -float(calibrator.a_))
        return graph.sigmoid(graph.op("Sub", logit, float(calibrator.b_)))
    knots = calibrator.X_thresholds_.astype(np.float64)
    heights = calibrator.y_thresholds_.astype(np.float64)
    if calibrator.X_thresholds_.dtype == np.float32:
        score = graph.rounded(score)
    # The straight piece that the score lies on. The first and the last are level.
    graph.widest_row = max(graph.widest_row, len(knots))
    piece = graph.integer(graph.row_sum(graph.double(graph.op("GreaterOrEqual", score, knots))))
    start = graph.op("Gather", [knots[0], *knots], piece)
    height = graph.op("Gather", [heights[0], *heights], piece)
    slope = graph.op("Gather", [0, *(np.diff(heights) / np.diff(knots)), 0], piece)
    return graph.op("Add", height, graph.op("Mul", slope, graph.op("Sub", score, start)))
