"""Scores answers against the truth, and tells a real difference between two models from chance.

A classifier's truth is the position of its class. Only NumPy is used, so that the base install can
compare versions too.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Measure = Literal["log loss", "RMSE", "MAE"]  # lower is better
Numbers = NDArray[Any]

_LEAST_PROBABILITY = 1e-12  # so that one impossible row does not make a log loss infinite
_STANDARD_ERRORS = 1.96  # on each side of a 95% confidence interval
_METRICS_IN_SUMMARY = 6


def fitting_measure(is_classifier: bool, predicts: str | None) -> Measure:
    """The measure that is lowest for the right probabilities, the mean, or else the median."""
    if is_classifier:
        return "log loss"
    return "RMSE" if predicts == "mean" else "MAE"


def row_losses(measure: Measure, truth: Numbers, outputs: Numbers) -> Numbers:
    """`outputs` are [rows, classes] probabilities, or [rows, 1] values. RMSE's are squares."""
    outputs = outputs.astype(np.float64)
    if measure == "log loss":
        of_true_class = outputs[np.arange(len(truth)), truth]
        surprises: Numbers = -np.log(of_true_class.clip(_LEAST_PROBABILITY))
        return surprises
    errors: Numbers = np.abs(outputs[:, 0] - truth)
    return errors**2 if measure == "RMSE" else errors


def score(measure: Measure, losses: Numbers, weights: Numbers | None = None) -> float:
    mean = float(np.average(losses, weights=weights))
    return math.sqrt(mean) if measure == "RMSE" else mean


def standard_error(values: Numbers, weights: Numbers | None = None) -> float:
    """Of the mean of the values. It is infinite for a single row."""
    count = len(values)
    if count < 2:
        return math.inf
    shares = np.full(count, 1 / count) if weights is None else weights / weights.sum()
    deviations = shares * (values - shares @ values)
    return math.sqrt(deviations @ deviations * count / (count - 1))


@dataclass(frozen=True)
class Difference:
    """One score minus another. The 95% confidence interval runs from `low` to `high`."""

    value: float
    standard_error: float

    @property
    def low(self) -> float:
        return self.value - _STANDARD_ERRORS * self.standard_error

    @property
    def high(self) -> float:
        return self.value + _STANDARD_ERRORS * self.standard_error


def paired_difference(
    measure: Measure, first: Numbers, second: Numbers, weights: Numbers | None = None
) -> Difference:
    """The score of the `first` losses minus that of the `second`, which are of the same rows.

    Pairing takes out what makes a row hard for both models, so that a small difference shows.
    """
    first_score, second_score = score(measure, first, weights), score(measure, second, weights)
    error = standard_error(first - second, weights)
    if measure == "RMSE":  # a - b = (a² - b²) / (a + b)
        error /= (first_score + second_score) or 1
    return Difference(first_score - second_score, error)


def summary(metrics: Mapping[str, float]) -> str:
    """A manifest's first metrics, which are the telling ones, for one line of a terminal."""
    first = islice(metrics.items(), _METRICS_IN_SUMMARY)
    return ", ".join(f"{name} {number_text(value)}" for name, value in first)


def number_text(value: float) -> str:
    """To five significant digits, but a large amount is written out."""
    return f"{value:.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:.5g}"
