"""What a network is compared with: a linear model and boosted trees, untuned, and a constant.

They get the network's inputs, in float64, and its loss and its transform of the target.
"""

import math
import warnings
from collections.abc import Callable
from time import monotonic
from typing import Any

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LogisticRegression, Ridge, TweedieRegressor
from threadpoolctl import threadpool_limits

from noskew.predictor.scores import Measure, Numbers
from noskew.training.objective import Objective
from noskew.training.tree_bins import fit_bins

ROUNDS = 100  # of boosting, as scikit-learn has it
_TIMED_ROUNDS = 3
_REWEIGHTINGS = 10


def constant(
    measure: Measure, truth: Numbers, weights: Numbers | None, class_count: int
) -> Numbers:
    """[1, outputs]: the best answer that ignores the fields."""
    if measure == "log loss":
        counts = np.bincount(truth, weights, minlength=class_count)
        shares: Numbers = counts[None] / counts.sum()
        return shares
    if measure == "RMSE":
        return np.array([[np.average(truth, weights=weights)]])
    return np.array([[np.quantile(truth, 0.5, weights=weights, method="inverted_cdf")]])


class Baselines:
    """Fits them within `seconds` in all. `class_count` is 0 for a regression."""

    def __init__(self, objective: Objective, class_count: int, seconds: float = math.inf) -> None:
        self._objective = objective
        self._class_count = class_count
        self._deadline = monotonic() + seconds
        self.fewest_rounds = ROUNDS  # that the trees had time for

    @property
    def seconds_left(self) -> float:
        return self._deadline - monotonic()

    def outputs(
        self, inputs: Numbers, truth: Numbers, weights: Numbers | None, test_inputs: Numbers
    ) -> dict[str, Numbers]:
        """Each baseline's outputs for the `test_inputs`, shaped as a network's."""
        inputs, test_inputs = inputs.astype(np.float64), test_inputs.astype(np.float64)
        weights = None if weights is None else weights / weights.mean()
        if not np.ptp(truth):  # a fold may lack the only rows that differ
            only = np.eye(self._class_count)[truth[0]] if self._class_count else truth[:1]
            return dict.fromkeys(["linear", "boosted trees"], np.tile(only, (len(test_inputs), 1)))
        fit = self._classify if self._class_count else self._regress
        # Where other programs keep the cores busy, threads mostly wait for each other.
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            linear, trees = fit(inputs, truth, weights, test_inputs)
        return {"linear": linear, "boosted trees": trees}

    def out_of_fold(
        self, inputs: Numbers, truth: Numbers, weights: Numbers | None, folds: Numbers
    ) -> dict[str, Numbers]:
        outputs: dict[str, Numbers] = {}
        for fold in np.unique(folds):
            learned = folds != fold
            own_weights = None if weights is None else weights[learned]
            found = self.outputs(inputs[learned], truth[learned], own_weights, inputs[~learned])
            for name, output in found.items():
                outputs.setdefault(name, np.zeros((len(truth), output.shape[1])))[~learned] = output
        return outputs

    def _classify(
        self, inputs: Numbers, truth: Numbers, weights: Numbers | None, test_inputs: Numbers
    ) -> list[Numbers]:
        linear = LogisticRegression(max_iter=200).fit(inputs, truth, weights)
        present, rows_per_class = np.unique(truth, return_counts=True)
        # Without early stopping the trees grow too sure. It sets a tenth of each class aside.
        can_stop_early = bool(rows_per_class.min() > 1 and len(truth) >= 100 * len(present))
        trees = HistGradientBoostingClassifier(early_stopping=can_stop_early, random_state=0)
        to_bins = self._grow(trees, inputs, truth, weights)
        to_all_classes = np.eye(self._class_count)[present]
        found = linear.predict_proba(test_inputs), trees.predict_proba(to_bins(test_inputs))
        return [probabilities @ to_all_classes for probabilities in found]

    def _regress(
        self, inputs: Numbers, truth: Numbers, weights: Numbers | None, test_inputs: Numbers
    ) -> list[Numbers]:
        offset, power = self._objective.offset, self._objective.power
        targets = truth if offset is None else np.log(truth + offset)
        unit = targets.mean() if power else 1.0  # so that one penalty suits amounts of any size
        targets = targets / unit
        if power:
            linear = TweedieRegressor(power=power, link="log", alpha=1 / len(targets))
            linear.fit(inputs, targets, weights)
            loss = "poisson"  # the nearest to Tweedie's that the trees offer
        elif self._objective.loss == "absolute error":
            linear, loss = _median_regression(inputs, targets, weights), "absolute_error"
        else:
            linear, loss = Ridge().fit(inputs, targets, weights), "squared_error"
        trees = HistGradientBoostingRegressor(loss, random_state=0)
        to_bins = self._grow(trees, inputs, targets, weights)

        found = linear.predict(test_inputs), trees.predict(to_bins(test_inputs))
        outputs = [values[:, None] * unit for values in found]
        if offset is not None:
            outputs = [np.exp(output) - offset for output in outputs]
        if power or offset is not None:  # on a logarithm, one extreme input gives an absurd answer
            outputs = [output.clip(max=truth.max()) for output in outputs]
        return outputs

    def _grow(
        self, trees: Any, inputs: Numbers, targets: Numbers, weights: Numbers | None
    ) -> Callable[[Numbers], Numbers]:
        """Time a few rounds, and go on for as many as half of the time that is left allows.

        Returns what makes the trees' inputs of other rows.
        """
        to_bins = np.asarray if weights is None else fit_bins(inputs, trees.max_bins)
        inputs = to_bins(inputs)
        trees.set_params(warm_start=True, max_iter=_TIMED_ROUNDS)
        done = 0
        while trees.max_iter > done:
            started = monotonic()
            trees.fit(inputs, targets, weights)
            if trees.n_iter_ < trees.max_iter:  # it stopped early, at its best
                return to_bins
            seconds_per_round = (monotonic() - started) / (trees.max_iter - done)
            done = trees.max_iter
            affordable = self.seconds_left / 2 / max(seconds_per_round, 1e-9)
            if affordable >= min(_TIMED_ROUNDS, ROUNDS - done):
                trees.set_params(max_iter=int(min(ROUNDS, done + affordable)))
        self.fewest_rounds = min(self.fewest_rounds, done)
        return to_bins


def _median_regression(inputs: Numbers, targets: Numbers, weights: Numbers | None) -> Any:
    """By iteratively reweighted least squares, since QuantileRegressor takes minutes."""
    model = Ridge().fit(inputs, targets, weights)
    for _ in range(_REWEIGHTINGS):
        errors = np.abs(model.predict(inputs) - targets)
        typical = errors.mean() or 1.0
        reweighted = typical / np.maximum(errors, 0.05 * typical)
        model.fit(inputs, targets, reweighted if weights is None else reweighted * weights)
    return model
