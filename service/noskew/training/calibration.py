"""Calibrates a regression's intervals on rows that the model has not learned from.

Errors are first divided by their usual size, which may grow with the prediction. What is left is
measured on each side, for cheap and for dear rows apart, so that the interval follows their skew.
"""

import math

import numpy as np
from msgspec.structs import replace
from scipy.stats import binom

from noskew.artifact.manifest import Interval
from noskew.predictor.intervals import bounds
from noskew.training.evaluation import Numbers

COVERAGE = 0.9
FEWEST_ROWS = 9  # fewer cannot promise that coverage
_FEWEST_FOR_SKEW = 40  # with fewer rows, both sides get one reach
_BAND_ROWS = 150  # at least, in each band of similar predictions
_MOST_BANDS = 10
_CLEAR_MISS = 0.85


def calibrate_interval(
    predictions: Numbers, truth: Numbers, spreads: Numbers | None = None
) -> Interval | None:
    """All are [rows]. `spreads` is the graph's second output. Too few rows give no interval."""
    if len(truth) < FEWEST_ROWS:
        return None
    predictions = predictions.astype(np.float64)
    spreads = np.ones(len(truth)) if spreads is None else spreads
    is_logarithmic = bool(0 < truth.min() < 3 * truth.std())
    errors = _errors(predictions, truth, is_logarithmic) / spreads
    # Answers are float32, and an interval must not be lost in their rounding.
    rounding = 2 * np.spacing(np.abs(predictions).astype(np.float32)) / spreads
    least_reach = max(float(np.median(rounding)), 1e-30)
    floor = 0.0 if truth.min() == 0 else None
    knots, below, above = _reaches(predictions, errors, truth == floor, _level(len(truth)))
    cheapest = np.quantile(predictions, 0.02)
    if is_logarithmic and cheapest > 0:  # below it, the lower bound keeps its ratio
        below *= np.minimum(knots / cheapest, 1)
    below, above = np.maximum(below, least_reach), np.maximum(above, least_reach)
    radius = float(np.median(np.interp(predictions, knots, above)))
    interval = Interval(
        COVERAGE,
        radius,
        floor,
        knots=tuple(knots.tolist()),
        below=tuple((below / radius).tolist()),
        above=tuple((above / radius).tolist()),
        logarithmic=is_logarithmic,
    )
    # Interpolation between the bands may have lost some rows, which widening wins back.
    return widened(interval, predictions, truth, spreads)


def widened(interval: Interval, predictions: Numbers, truth: Numbers, spreads: Numbers) -> Interval:
    """As wide as it must be to hold its coverage on these rows too, and never narrower."""
    errors = _errors(predictions, truth, interval.logarithmic) / spreads
    below = np.interp(predictions, interval.knots, interval.below)
    above = np.interp(predictions, interval.knots, interval.above)
    radii = np.maximum(-errors / below, errors / above)
    return replace(
        interval, radius=max(interval.radius, _upper_quantile(radii, _level(len(truth))))
    )


def interval_bounds(interval: Interval, predictions: Numbers, spreads: Numbers | None) -> Numbers:
    """[rows, 2], as the server gives them."""
    spread = [] if spreads is None else [spreads.astype(np.float32)[:, None]]
    return bounds(predictions.astype(np.float32)[:, None], spread, interval)


def with_measured_coverage(interval: Interval, is_covered: Numbers) -> Interval:
    """An interval that clearly misses its coverage on the test rows states the share it held."""
    share = float(is_covered.mean())
    is_chance = binom.cdf(is_covered.sum(), len(is_covered), COVERAGE) > 0.005
    if share >= _CLEAR_MISS or is_chance:
        return interval
    return replace(interval, coverage=math.floor(100 * share) / 100)


def _errors(predictions: Numbers, truth: Numbers, is_logarithmic: bool) -> Numbers:
    """How far an interval must reach to hold each row. Below the prediction it is negative."""
    errors: Numbers = truth - predictions.astype(np.float64)
    if is_logarithmic:
        is_below = (errors < 0) & (truth > 0)
        errors[is_below] = predictions[is_below] * np.log(truth[is_below] / predictions[is_below])
    return errors


def _level(count: int) -> float:
    """At the plain conformal level half of all models fall short, so a standard error is added."""
    return COVERAGE + math.sqrt(COVERAGE * (1 - COVERAGE) / count)


def _upper_quantile(values: Numbers, level: float) -> float:
    """The value that this share of new ones do not exceed."""
    rank = min(math.ceil((len(values) + 1) * level), len(values))
    return float(np.sort(values)[rank - 1])


def _reaches(
    predictions: Numbers, errors: Numbers, is_at_floor: Numbers, level: float
) -> tuple[Numbers, Numbers, Numbers]:
    """Some predictions in rising order, and how far the interval reaches below and above each."""
    power, smallest = _error_growth(predictions, errors)
    relative = errors / np.maximum(predictions, smallest) ** power
    band_count = int(np.clip(len(errors) // _BAND_ROWS, 1, _MOST_BANDS))
    # Equal predictions share a band, since they must get the same interval.
    ranks = np.searchsorted(np.sort(predictions), predictions)
    band_of_row = ranks * band_count // len(errors)
    bands = [band_of_row == band for band in np.unique(band_of_row)]
    centers = [np.median(predictions[rows]) for rows in bands]
    sides = np.array([_band_reaches(relative[rows], is_at_floor[rows], level) for rows in bands])

    ends = np.quantile(predictions, [0, 0.02, 0.1, 0.5, 0.9, 0.99, 1])
    beyond = ends[-1] + abs(ends[-1]) * np.array([1, 9])
    knots = np.unique(np.concatenate([[0], centers, ends, beyond]))
    sizes = np.maximum(knots, smallest) ** power
    below, above = (np.interp(knots, centers, side) * sizes for side in sides.T)
    return knots, below, above


def _error_growth(predictions: Numbers, errors: Numbers) -> tuple[float, float]:
    """The power of the prediction that errors grow with, and the prediction where that starts."""
    if np.quantile(predictions, 0.1) <= 0 or not errors.any():
        return 0.0, 1.0
    smallest = float(np.quantile(predictions[predictions > 0], 0.02))
    sizes = np.maximum(predictions, smallest)

    def laplace_loss(power: float) -> float:
        return float(np.log(np.mean(np.abs(errors) / sizes**power)) + power * np.log(sizes).mean())

    return min(np.linspace(-1, 1, 9).tolist(), key=laplace_loss), smallest


def _band_reaches(errors: Numbers, is_at_floor: Numbers, level: float) -> tuple[float, float]:
    """Each side may miss half of the rows that the level leaves, unless many targets are 0."""
    if len(errors) < _FEWEST_FOR_SKEW:
        reach = _upper_quantile(np.abs(errors), level)
        return reach, reach
    tail = (1 - level) / 2
    if is_at_floor.mean() > tail:
        # A lower bound just above 0 would miss all of those, so it reaches well past the floor.
        return -3 * float(errors.min()), _upper_quantile(errors, level)
    return _upper_quantile(-errors, 1 - tail), _upper_quantile(errors, 1 - tail)
