"""The models that a table's network learns from: networks, trees and a linear model."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from sklearn.linear_model import LogisticRegression, RidgeCV

from noskew.preprocessing.batch import Tensor
from noskew.training.evaluation import LearningCurve, Numbers
from noskew.training.table import losses
from noskew.training.table.bins import Bins
from noskew.training.table.folds import FoldTrainer
from noskew.training.table.hyperparameters import Hyperparameters

# Trees are fitted on tables of up to this many inputs times rows. On larger ones they take longer
# than the networks, and add little to them.
_FOREST_VALUES = 500_000
_BOOSTING_VALUES = 2_000_000
_MOST_BOOSTED_CLASSES = 6  # boosting grows a tree for each
_PROBABILITY_FLOOR = 0.01  # a forest's probability of 0 would be a logit of minus infinity

Predict = Callable[[Tensor], Numbers]  # [rows, outputs]: logits, or the target on its learned scale


@dataclass(frozen=True)
class Teacher:
    name: str
    out_of_fold: Numbers
    without_test_rows: Predict
    with_all_rows: Predict


def fit_networks(
    trainer: FoldTrainer, inputs: Tensor, targets: Numbers, bins: Bins | None
) -> tuple[Teacher, LearningCurve]:
    rows, input_count = inputs.shape
    # 120 epochs on a small table and 16 on a large one; a wide table gets down to half as many.
    steps_per_epoch = rows / trainer.batch_size
    usual_limit = 3200 * min(1, 256 / trainer.batch_size)
    steps = np.clip(120 * steps_per_epoch, 600, max(usual_limit, 16 * steps_per_epoch))
    first_layer_inputs = input_count + 2 * (len(bins.columns) if bins else 0)
    penalty = rows**-0.5  # more rows need less regularisation
    hyperparameters = Hyperparameters(
        hidden_units=(96, 96),
        steps=int(steps * np.clip((100 / first_layer_inputs) ** 0.5, 0.5, 1)),
        batch_size=trainer.batch_size,
        learning_rate=0.008,
        weight_decay=0.15,
        dropout=0.03,
        gate_l1=0.2 * penalty,
        embedding_l1=0.02 * penalty,
        embedding_size=2,
        stopping_tolerance=0.01,
    )
    loss = losses.cross_entropy if trainer.class_count else losses.pseudo_huber(0.03)
    ensemble = trainer.train(trainer.examples(inputs, targets), hyperparameters, loss, 0.4, bins)
    teacher = Teacher(
        "networks",
        trainer.out_of_fold(ensemble, inputs),
        without_test_rows=lambda rows: ensemble.outputs(rows)[-1],
        with_all_rows=lambda rows: ensemble.outputs(rows).mean(axis=0),
    )
    return teacher, LearningCurve("The teaching networks", "step", ensemble.history)


def fit_trees(trainer: FoldTrainer, inputs: Tensor, targets: Numbers) -> list[Teacher]:
    teachers = []
    if inputs.size <= _FOREST_VALUES:
        teachers.append(_cross_validate("random trees", _fit_forest, trainer, inputs, targets))
    trees_per_round = trainer.class_count if trainer.class_count > 2 else 1
    is_quick = inputs.size * trees_per_round <= _BOOSTING_VALUES
    if is_quick and trees_per_round <= _MOST_BOOSTED_CLASSES:
        teachers.append(_cross_validate("boosted trees", _fit_boosting, trainer, inputs, targets))
    return teachers


def _cross_validate(
    name: str,
    fit: Callable[[Tensor, Numbers, int], Predict],
    trainer: FoldTrainer,
    inputs: Tensor,
    targets: Numbers,
) -> Teacher:
    out_of_fold = np.zeros(targets.shape)
    for trains_on in trainer.trains_on:  # the last one leaves out the test rows
        predict = fit(inputs[trains_on], targets[trains_on], trainer.seed)
        if not trains_on.all():
            out_of_fold[~trains_on] = predict(inputs[~trains_on])
    return Teacher(name, out_of_fold, predict, fit(inputs, targets, trainer.seed))


def _fit_forest(inputs: Tensor, targets: Numbers, seed: int) -> Predict:
    is_regression = targets.shape[1] == 1
    leaf_rows = 1 if len(inputs) < 3000 else 2
    forest = ExtraTreesRegressor(
        40, max_features=0.4, min_samples_leaf=leaf_rows, random_state=seed
    )
    forest.fit(inputs, targets[:, 0] if is_regression else targets)
    if is_regression:
        return lambda rows: forest.predict(rows)[:, None]
    return lambda rows: np.log(forest.predict(rows) + _PROBABILITY_FLOOR)


def _fit_boosting(inputs: Tensor, targets: Numbers, seed: int) -> Predict:
    settings: dict[str, Any] = {
        "max_iter": int(np.clip(len(inputs) / 10, 40, 200)),
        "max_leaf_nodes": int(np.clip(len(inputs) ** 0.5 / 2.5, 8, 40)),
        "min_samples_leaf": 10,
        "max_features": 0.3,
        "max_bins": 127,
        "l2_regularization": 3,
        "early_stopping": False,
        "random_state": seed,
    }
    if targets.shape[1] == 1:
        regressor = HistGradientBoostingRegressor(learning_rate=0.09, **settings)
        regressor.fit(inputs, targets[:, 0])
        return lambda rows: regressor.predict(rows)[:, None]
    classifier = HistGradientBoostingClassifier(learning_rate=0.06, **settings)
    classifier.fit(inputs, targets.argmax(axis=1))
    to_all_classes = np.eye(targets.shape[1])[classifier.classes_]  # these rows may lack some

    def logits(rows: Tensor) -> Numbers:
        probabilities = classifier.predict_proba(rows)[:, : len(to_all_classes)] @ to_all_classes
        result: Numbers = np.log(probabilities + 1e-6)
        return result

    return logits


@dataclass(frozen=True)
class Linear:
    """A linear model for each fold, of the scaler's outputs. A regression's is in target units."""

    kernels: Numbers  # [folds, inputs, outputs]
    biases: Numbers  # [folds, outputs]
    out_of_fold: Numbers


def fit_linear(trainer: FoldTrainer) -> Linear:
    fold_count, output_count = len(trainer.trains_on), trainer.class_count or 1
    kernels = np.zeros((fold_count, trainer.inputs.shape[1], output_count))
    biases = np.zeros((fold_count, output_count))
    out_of_fold = np.zeros((len(trainer.truth), output_count))
    for fold, trains_on in enumerate(trainer.trains_on):
        inputs, truth = trainer.inputs[trains_on], trainer.truth[trains_on]
        with warnings.catch_warnings(action="ignore"):
            if trainer.class_count:
                kernels[fold], biases[fold] = _logistic_weights(inputs, truth, trainer.class_count)
            else:
                ridge = RidgeCV(np.logspace(-4, 4, 9)).fit(inputs.astype(np.float64), truth)
                kernels[fold, :, 0], biases[fold] = ridge.coef_, ridge.intercept_
        out_of_fold[~trains_on] = trainer.inputs[~trains_on] @ kernels[fold] + biases[fold]
    return Linear(kernels, biases, out_of_fold)


def _logistic_weights(inputs: Tensor, truth: Numbers, class_count: int) -> tuple[Numbers, Numbers]:
    """A kernel and a bias with one logit for every class, even one that these rows lack."""
    kernel = np.zeros((inputs.shape[1], class_count))
    present = np.unique(truth)
    if len(present) == 1:
        return kernel, np.zeros(class_count)
    logistic = LogisticRegression(max_iter=100).fit(inputs, truth)
    bias = np.full(class_count, -10.0)
    bias[present] = 0
    fitted_classes = present[-len(logistic.coef_) :]  # of two classes, only the second has weights
    kernel[:, fitted_classes] = logistic.coef_.T
    bias[fitted_classes] = logistic.intercept_
    return kernel, bias
