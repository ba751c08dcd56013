"""Metrics, baselines and conformal intervals. A classifier's truth is the position of its class."""

import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from noskew.predictor.answers import Answers

COVERAGE = 0.9
FEWEST_FOR_INTERVAL = 9  # no fewer residuals can promise that coverage

Numbers = NDArray[Any]


@dataclass(frozen=True)
class Curve:
    """A learning curve: (step or epoch, training loss, held-out loss)."""

    title: str
    unit: str
    points: list[tuple[int, float, float]]


def error(truth: Numbers, outputs: Numbers) -> float:
    """MAE of one output; error rate of several."""
    if outputs.shape[1] > 1:
        return float((outputs.argmax(axis=1) != truth).mean())
    return float(np.abs(outputs[:, 0] - truth).mean())


def metrics(truth: Numbers, answers: Answers) -> dict[str, float]:
    outputs = answers.outputs.astype(np.float64)
    if outputs.shape[1] > 1:
        confidence, right = outputs.max(axis=1), outputs.argmax(axis=1) == truth
        excess = np.bincount((confidence * 15).astype(int).clip(max=14), confidence - right)
        return {
            "accuracy": float(right.mean()),
            "log_loss": float(-np.log(outputs[np.arange(len(truth)), truth].clip(1e-12)).mean()),
            "calibration_error": float(np.abs(excess).sum() / len(truth)),
        }
    mse = float(((outputs[:, 0] - truth) ** 2).mean())
    found = {"mae": error(truth, outputs), "mse": mse} | ({"r2": 1 - mse / float(truth.var())} if truth.var() else {})
    if answers.intervals is not None:
        found["interval_coverage"] = float(covered(truth, answers.intervals).mean())
    return found


def covered(truth: Numbers, intervals: Numbers) -> NDArray[np.bool_]:
    inside: NDArray[np.bool_] = (intervals[:, 0] <= truth) & (truth <= intervals[:, 1])
    return inside


def conformal_radius(scores: Numbers) -> float:
    """The score that a share COVERAGE of fresh rows stay under.

    The plain conformal rank gives that share on average, so half of all models would fall short of it.
    One standard error is added.
    """
    level = COVERAGE + math.sqrt(COVERAGE * (1 - COVERAGE) / len(scores))
    return float(np.sort(scores)[min(math.ceil((len(scores) + 1) * level), len(scores)) - 1])


def baselines(inputs: Numbers, truth: Numbers, classes: int, fresh: Numbers) -> dict[str, Numbers]:
    """What scikit-learn's linear model and histogram boosting, at their defaults, answer for fresh inputs."""
    models: dict[str, Any] = {
        "linear": LinearRegression(),
        "boosted trees": HistGradientBoostingRegressor(random_state=0),
    }
    if classes:
        stop = "auto" if np.unique(truth, return_counts=True)[1].min() > 1 else False  # its split needs two of each
        trees = HistGradientBoostingClassifier(random_state=0, early_stopping=stop)
        models = {"linear": LogisticRegression(max_iter=200), "boosted trees": trees}
    if classes and np.ptp(truth) == 0:  # a fold that lacks the only row of the other class
        models = dict.fromkeys(models, DummyClassifier())
    with warnings.catch_warnings(action="ignore"):
        found = {name: model.fit(inputs, truth).predict(fresh) for name, model in models.items()}
    return {name: np.eye(classes)[each] if classes else each[:, None] for name, each in found.items()}


def cross_validated(inputs: Numbers, truth: Numbers, classes: int, folds: Numbers) -> dict[str, float]:
    """The baselines' errors on the network's folds."""
    totals: dict[str, float] = {}
    for held in (folds == fold for fold in np.unique(folds)):
        for name, outputs in baselines(inputs[~held], truth[~held], classes, inputs[held]).items():
            totals[name] = totals.get(name, 0) + error(truth[held], outputs) * float(held.mean())
    return totals
