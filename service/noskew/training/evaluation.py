"""Metrics and conformal intervals. A classifier's truth is the position of its class."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.predictor.answers import Answers

COVERAGE = 0.9
FEWEST_FOR_INTERVAL = 9  # fewer residuals cannot promise that coverage
_CALIBRATION_BINS = 15

Numbers = NDArray[Any]
LossHistory = list[tuple[int, float, float]]  # step or epoch, training loss, held-out loss


@dataclass(frozen=True)
class LearningCurve:
    title: str
    unit: str
    points: LossHistory


def error(truth: Numbers, outputs: Numbers) -> float:
    """A classifier's error rate, or a regression's mean absolute error."""
    if outputs.shape[1] > 1:
        return float((outputs.argmax(axis=1) != truth).mean())
    return float(np.abs(outputs[:, 0] - truth).mean())


def metrics(truth: Numbers, answers: Answers) -> dict[str, float]:
    outputs = answers.outputs.astype(np.float64)
    if outputs.shape[1] > 1:
        return _classification_metrics(truth, outputs)
    mse = float(((outputs[:, 0] - truth) ** 2).mean())
    scores = {"mae": error(truth, outputs), "mse": mse}
    if truth.var():
        scores["r2"] = 1 - mse / float(truth.var())
    if answers.intervals is not None:
        scores["interval_coverage"] = float(covered(truth, answers.intervals).mean())
    return scores


def _classification_metrics(truth: Numbers, probabilities: Numbers) -> dict[str, float]:
    confidence = probabilities.max(axis=1)
    is_right = probabilities.argmax(axis=1) == truth
    of_true_class = probabilities[np.arange(len(truth)), truth]
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(max=_CALIBRATION_BINS - 1)
    overconfidence = np.bincount(bins, weights=confidence - is_right)
    return {
        "accuracy": float(is_right.mean()),
        "log_loss": float(-np.log(of_true_class.clip(1e-12)).mean()),
        "calibration_error": float(np.abs(overconfidence).sum() / len(truth)),
    }


def covered(truth: Numbers, intervals: Numbers) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
    return inside


def conformal_radius(residuals: Numbers) -> float:
    """The absolute residual that a share COVERAGE of new rows stay under.

    The plain conformal rank gives that share on average, so half of all models would fall short of
    it. One standard error is added.
    """
    count = len(residuals)
    level = COVERAGE + math.sqrt(COVERAGE * (1 - COVERAGE) / count)
    rank = min(math.ceil((count + 1) * level), count)
    return float(np.sort(residuals)[rank - 1])
