import numpy as np
import pytest
from scipy.stats import ttest_rel
from sklearn import metrics

from noskew.predictor import scores


def test_scores_are_those_of_scikit_learn():
    random = np.random.default_rng(0)
    truth, values, weights = random.lognormal(size=(3, 50))
    classes, probabilities = random.integers(3, size=50), random.dirichlet([1, 1, 1], 50)
    for measure, reference, actual, outputs in [
        ("RMSE", metrics.root_mean_squared_error, truth, values[:, None]),
        ("MAE", metrics.mean_absolute_error, truth, values[:, None]),
        ("log loss", metrics.log_loss, classes, probabilities),
    ]:
        losses = scores.row_losses(measure, actual, outputs)
        expected = reference(actual, outputs, sample_weight=weights)
        assert scores.score(measure, losses, weights) == pytest.approx(expected)


def test_the_difference_is_that_of_a_paired_t_test():
    first, second = np.random.default_rng(0).lognormal(size=(2, 200))
    found = scores.paired_difference("MAE", first, second)
    assert found.value / found.standard_error == pytest.approx(ttest_rel(first, second).statistic)


def test_the_interval_holds_the_true_difference_in_weighted_rmse_19_times_in_20():
    random = np.random.default_rng(0)
    held = []
    for _ in range(1000):
        first, second = random.normal(0, [[30], [20]], (2, 300)) ** 2
        found = scores.paired_difference("RMSE", first, second, random.uniform(0, 5, 300))
        held.append(found.low < 10 < found.high)
    assert 0.93 < np.mean(held) < 0.97
