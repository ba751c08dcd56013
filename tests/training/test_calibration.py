"""Intervals, from predictions and the truth alone."""

import subprocess
import sys

import numpy as np
import pytest

from noskew.artifact.manifest import Interval
from noskew.predictor.intervals import bounds
from noskew.training import calibration
from noskew.training.evaluation import covered
from support import environment

ROWS = 4000


def prices(random, means):
    """Cheap things vary more, for their price, than dear ones."""
    sigma = np.where(means < np.median(means), 0.9, 0.3)
    return means * random.lognormal(-(sigma**2) / 2, sigma)


def claims(random, means):
    return means * (random.random(len(means)) < 0.18) * random.exponential(1 / 0.18, len(means))


def profits(random, means):
    return means - 20_000 + 5000 * (1 - random.exponential(size=len(means)))


def calibrated(draw, rows=ROWS):
    """The bounds of new rows, with their means and their truth, from the cheapest."""
    random = np.random.default_rng(0)
    means, fresh = random.lognormal(10, 1, rows), np.sort(random.lognormal(10, 1, 20_000))
    shift = 20_000 * (draw is profits)
    interval = calibration.calibrate_interval(means - shift, draw(random, means))
    found = calibration.interval_bounds(interval, fresh - shift, None)
    return found, fresh - shift, draw(random, fresh)


@pytest.mark.parametrize("draw", [prices, claims, profits])
def test_cheap_and_dear_rows_are_covered_alike(draw):
    found, means, truth = calibrated(draw)
    for fifth in np.split(covered(truth, found), 5):
        assert 0.86 < fifth.mean() < 0.95
    assert ((found[:, 0] <= means + 0.1) & (means <= found[:, 1] + 0.1)).all()


def test_intervals_lean_the_way_of_the_skew_and_a_price_is_never_0():
    found, means, _ = calibrated(prices)
    assert (found[:, 0] > 0.02 * means).all()
    assert np.median((found[:, 1] - means) / (means - found[:, 0])) > 1.3
    found, means, _ = calibrated(profits)
    assert np.median((found[:, 1] - means) / (means - found[:, 0])) < 0.6
    assert not calibrated(claims)[0][:, 0].any()


def test_a_few_rows_give_an_interval_that_grows_with_the_price_and_fewer_give_none():
    found, _, truth = calibrated(lambda random, x: x * random.lognormal(0, 0.3, len(x)), rows=30)
    assert min(half.mean() for half in np.split(covered(truth, found), 2)) > 0.85
    assert calibration.calibrate_interval(np.arange(8.0), np.arange(8.0)) is None


def test_an_interval_outlasts_the_rounding_of_epoch_seconds():
    random = np.random.default_rng(0)
    predictions = random.uniform(1.7e9, 1.73e9, 1000)
    truth = predictions + random.normal(size=1000)
    interval = calibration.calibrate_interval(predictions, truth)
    found = calibration.interval_bounds(interval, predictions, None)
    assert covered(truth, found).all()
    assert np.ptp(found, axis=1).max() < 1000


@pytest.mark.parametrize(
    ("held", "rows", "stated"), [(880, 1000, 0.9), (15, 20, 0.9), (705, 1000, 0.7), (0, 30, 0)]
)
def test_only_a_clear_miss_changes_the_stated_coverage(held, rows, stated):
    interval = calibration.with_measured_coverage(Interval(0.9, 1.0), np.arange(rows) < held)
    assert interval == Interval(stated, 1.0)


def test_an_interval_of_format_1_or_2_is_a_radius_above_a_floor():
    outputs, spread = np.float32([[10], [1], [-2]]), np.float32([[2], [1], [1]])
    assert bounds(outputs, [], Interval(0.9, 3.0)).tolist() == [[7, 13], [-2, 4], [-5, 1]]
    assert bounds(outputs, [spread], Interval(0.9, 3.0, 0.0)).tolist() == [[4, 16], [0, 4], [-2, 1]]


def test_calibration_needs_no_tensorflow():
    script = "import sys, noskew.training.calibration; assert 'tensorflow' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script], env=environment()).returncode == 0
