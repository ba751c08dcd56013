"""Metrics. A classifier's truth is the position of its class."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, r2_score, roc_auc_score

from noskew.artifact.manifest import Manifest
from noskew.predictor import scores
from noskew.predictor.answers import Answers
from noskew.predictor.scores import Measure
from noskew.training.data.classes import rarer_class

_CALIBRATION_BINS = 15
RECALL = "recall_"  # and then the class
_TITLES = {"mae": "MAE", "mse": "MSE", "rmse": "RMSE", "r2": "R²", "auc": "AUC"}
_RANKING = {"auc": roc_auc_score, "average_precision": average_precision_score}

Numbers = NDArray[Any]
LossHistory = list[tuple[int, float, float]]  # step or epoch, training loss, held-out loss


@dataclass(frozen=True)
class LearningCurve:
    title: str
    unit: str
    points: LossHistory


def error(truth: Numbers, outputs: Numbers) -> float:
    """How often the likeliest class is wrong, or a regression's mean absolute error."""
    if outputs.shape[1] > 1:
        return float((outputs.argmax(axis=1) != truth).mean())
    return float(np.abs(outputs[:, 0] - truth).mean())


def metrics(
    truth: Numbers, answers: Answers, weights: Numbers | None = None, positive: int | None = None
) -> dict[str, float]:
    """The telling ones come first. Of two classes, the `positive` one is by default the rarer."""
    outputs = answers.outputs.astype(np.float64)
    if not answers.labels.values:
        found = regression_metrics(truth, outputs, weights)
        if answers.intervals is not None:
            found["interval_coverage"] = float(covered(truth, answers.intervals).mean())
        return found | {"mse": found["rmse"] ** 2}
    chosen = answers.predictions()
    return class_metrics(truth, outputs, chosen, answers.labels.text, weights, positive)


def regression_metrics(
    truth: Numbers, outputs: Numbers, weights: Numbers | None
) -> dict[str, float]:
    found = {
        "rmse": _score("RMSE", truth, outputs, weights),
        "mae": _score("MAE", truth, outputs, weights),
    }
    if np.ptp(truth):
        found["r2"] = float(r2_score(truth, outputs[:, 0], sample_weight=weights))
    factors = np.ones(len(truth)) if weights is None else weights
    return found | {
        "predicted_total": float(factors @ outputs[:, 0]),
        "actual_total": float(factors @ truth),
    }


def class_metrics(
    truth: Numbers,
    probabilities: Numbers,
    chosen: Numbers,
    names: Sequence[str],
    weights: Numbers | None,
    positive: int | None,
) -> dict[str, float]:
    """`chosen` holds the classes that are answered. A score that these rows lack is left out."""
    is_right = chosen == truth
    accuracy = {"accuracy": _share(is_right, weights)}
    log_loss = {"log_loss": _score("log loss", truth, probabilities, weights)}
    calibration = {"calibration_error": _calibration_error(truth, probabilities, weights)}
    if len(names) > 2:
        recalls = {
            RECALL + names[position]: _share(is_right, weights, among=truth == position)
            for position in np.unique(truth)
        }
        return accuracy | log_loss | calibration | recalls

    positive = rarer_class(truth) if positive is None else positive
    is_positive, likelihood = truth == positive, probabilities[:, positive]
    ranking, flagging = {}, {"precision": _share(is_right, weights, among=chosen == positive)}
    if is_positive.any():
        flagging["recall"] = _share(is_right, weights, among=is_positive)
    if np.ptp(truth):
        ranking = {
            name: float(measure(is_positive, likelihood, sample_weight=weights))
            for name, measure in _RANKING.items()
        }
    return ranking | log_loss | flagging | accuracy | calibration


def positive_class(manifest: Manifest) -> int | None:
    return None if manifest.positive is None else manifest.classes.index(manifest.positive)


def recalls(metrics: Mapping[str, float]) -> dict[str, float]:
    """By class, where there are over two."""
    named = metrics.items()
    return {name.removeprefix(RECALL): x for name, x in named if name.startswith(RECALL)}


def title(metric: str) -> str:
    return " ".join(_TITLES.get(word, word) for word in metric.split("_"))


def _score(measure: Measure, truth: Numbers, outputs: Numbers, weights: Numbers | None) -> float:
    return scores.score(measure, scores.row_losses(measure, truth, outputs), weights)


def _share(flags: Numbers, weights: Numbers | None, among: Numbers | None = None) -> float:
    """0 among no rows."""
    counted = np.ones(len(flags)) if weights is None else weights
    counted = counted if among is None else counted * among
    return float(counted @ flags / (counted.sum() or 1))


def _calibration_error(truth: Numbers, probabilities: Numbers, weights: Numbers | None) -> float:
    """How far the likeliest class's probability is from how often it is right."""
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == truth
    weights = np.ones(len(truth)) if weights is None else weights
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    overconfidence = np.bincount(bins, weights=weights * (confidence - is_right))
    return float(np.abs(overconfidence).sum() / weights.sum())


def covered(truth: Numbers, intervals: Numbers) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
    return inside
