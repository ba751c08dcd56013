"""What a network is compared with: scikit-learn's linear model and boosted trees, untuned."""

import warnings
from typing import Any

import numpy as np
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression

from noskew.training.evaluation import Numbers, error


def fit_and_predict(
    inputs: Numbers, truth: Numbers, class_count: int, test_inputs: Numbers
) -> dict[str, Numbers]:
    """Each baseline's outputs, shaped as a network's. `class_count` is 0 for a regression."""
    linear, trees = _classifiers(truth) if class_count else _regressors()
    outputs = {}
    for name, model in {"linear": linear, "boosted trees": trees}.items():
        with warnings.catch_warnings(action="ignore"):
            predicted = model.fit(inputs, truth).predict(test_inputs)
        outputs[name] = np.eye(class_count)[predicted] if class_count else predicted[:, None]
    return outputs


def cross_validate(
    inputs: Numbers, truth: Numbers, class_count: int, folds: Numbers
) -> dict[str, float]:
    """Each baseline's error on the network's folds."""
    errors: dict[str, float] = {}
    for fold in np.unique(folds):
        held_out = folds == fold
        share = float(held_out.mean())
        outputs = fit_and_predict(
            inputs[~held_out], truth[~held_out], class_count, inputs[held_out]
        )
        for name, output in outputs.items():
            errors[name] = errors.get(name, 0) + error(truth[held_out], output) * share
    return errors


def _regressors() -> tuple[Any, Any]:
    return LinearRegression(), HistGradientBoostingRegressor(random_state=0)


def _classifiers(truth: Numbers) -> tuple[Any, Any]:
    _, rows_per_class = np.unique(truth, return_counts=True)
    if len(rows_per_class) == 1:  # a fold that lacks the only row of the other class
        return DummyClassifier(), DummyClassifier()
    # Early stopping makes a stratified split, which needs two rows of each class.
    early_stopping = "auto" if rows_per_class.min() > 1 else False
    trees = HistGradientBoostingClassifier(random_state=0, early_stopping=early_stopping)
    return LogisticRegression(max_iter=200), trees
