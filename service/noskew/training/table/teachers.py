"""The models that a table's network learns from: networks and trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import (
    ExtraTreesRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from noskew.preprocessing.batch import Tensor
from noskew.training.evaluation import LearningCurve, Numbers
from noskew.training.table import losses
from noskew.training.table.bins import Bins
from noskew.training.table.folds import FoldTrainer
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.tree_bins import fit_bins

# Trees are fitted on tables of up to this many inputs times rows. On larger ones they take longer
# than the networks, and add little to them.
_FOREST_VALUES = 500_000
_BOOSTING_VALUES = 2_000_000
_MOST_BOOSTED_CLASSES = 6  # boosting grows a tree for each
_PROBABILITY_FLOOR = 0.01  # a forest's probability of 0 would be a logit of minus infinity
_STOPPING_TOLERANCE = 0.01
_LEAST_DEVIANCE = 1e-3  # on the learned scale

Predict = Callable[[Tensor], Numbers]  # [rows, outputs]: logits, or the target on its learned scale
FitTrees = Callable[[Tensor, Numbers, Numbers | None, FoldTrainer], Predict]


@dataclass(frozen=True)
class Teacher:
    name: str
    out_of_fold: Numbers
    without_test_rows: Predict
    with_all_rows: Predict
    # Fits it again on another trainer's folds, and answers each of the given rows out of fold.
    cross_validate: Callable[[FoldTrainer, Tensor], Numbers]


def fit_networks(
    trainer: FoldTrainer,
    inputs: Tensor,
    targets: Numbers,
    bins: Bins | None,
    rivals: Sequence[Numbers],
) -> tuple[Teacher, LearningCurve]:
    """`rivals` are other models' out-of-fold outputs, which show how noisy the target is."""
    rows, input_count = inputs.shape
    # 120 epochs on a small table and 16 on a large one; a wide table gets down to half as many.
    steps_per_epoch = rows / trainer.batch_size
    usual_limit = 3200 * min(1, 256 / trainer.batch_size)
    steps = np.clip(120 * steps_per_epoch, 600, max(usual_limit, 16 * steps_per_epoch))
    first_layer_inputs = input_count + 2 * (len(bins.columns) if bins else 0)
    penalty = rows**-0.5  # more rows need less regularisation
    loss, stopping_tolerance = _network_loss(trainer, targets, rivals)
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
        stopping_tolerance=stopping_tolerance,
    )
    ensemble = trainer.train(trainer.examples(inputs, targets), hyperparameters, loss, 0.4, bins)

    def linked(outputs: Numbers) -> Numbers:
        return np.exp(outputs) if trainer.objective.power else outputs

    def cross_validate(other: FoldTrainer, held_out: Tensor) -> Numbers:
        examples = other.examples(inputs, targets)
        again = other.train(examples, hyperparameters, loss, 0, bins, ensemble.best_round)
        return linked(other.out_of_fold(again, held_out))

    members = trainer.published_members
    teacher = Teacher(
        "networks",
        linked(trainer.out_of_fold(ensemble, inputs)),
        without_test_rows=lambda rows: linked(ensemble.outputs(rows)[-1]),
        with_all_rows=lambda rows: linked(ensemble.outputs(rows)[members]).mean(axis=0),
        cross_validate=cross_validate,
    )
    return teacher, LearningCurve("The teaching networks", "step", ensemble.history)


def _network_loss(
    trainer: FoldTrainer, targets: Numbers, rivals: Sequence[Numbers]
) -> tuple[losses.Loss, float]:
    """The loss, and the share of it that the stopping step may be above the lowest."""
    if trainer.objective.loss in ("log loss", "absolute error"):
        return losses.for_objective(trainer.objective), _STOPPING_TOLERANCE
    constant = np.full_like(targets, np.average(targets[:, 0], weights=trainer.weights))
    of_constant = trainer.training_loss(constant, targets[:, 0])
    least = min(of_constant, *(trainer.training_loss(each, targets[:, 0]) for each in rivals))
    noise = max(least, _LEAST_DEVIANCE)
    # Divided by the noise, its gradients are as large as the absolute error's, which the penalties
    # suit. Where noise is nearly all of it, a hundredth would be more than there is to learn.
    loss = losses.for_objective(trainer.objective, factor=0.5 / noise**0.5)
    return loss, 2 * _STOPPING_TOLERANCE * float(np.clip(of_constant / noise - 1, 0, 1))


def fit_trees(trainer: FoldTrainer, inputs: Tensor, targets: Numbers) -> list[Teacher]:
    teachers = []
    if inputs.size <= _FOREST_VALUES:
        teachers.append(_tree_teacher("random trees", _fit_forest, trainer, inputs, targets))
    trees_per_round = trainer.class_count if trainer.class_count > 2 else 1
    is_quick = inputs.size * trees_per_round <= _BOOSTING_VALUES
    if is_quick and trees_per_round <= _MOST_BOOSTED_CLASSES:
        teachers.append(_tree_teacher("boosted trees", _fit_boosting, trainer, inputs, targets))
    return teachers


def _tree_teacher(
    name: str, fit: FitTrees, trainer: FoldTrainer, inputs: Tensor, targets: Numbers
) -> Teacher:
    def fit_on(rows: Numbers | slice) -> Predict:
        # Trees are several times faster without weights than with equal ones.
        weights = trainer.weights[rows] if np.ptp(trainer.weights) else None
        return fit(inputs[rows], targets[rows], weights, trainer)

    def by_fold(folds: FoldTrainer, held_out: Tensor) -> tuple[Numbers, Predict]:
        """The out-of-fold outputs, and the model that leaves out the last fold."""
        outputs = np.zeros(targets.shape)
        for trains_on in folds.trains_on:
            predict = fit_on(trains_on)
            if not trains_on.all():
                outputs[~trains_on] = predict(held_out[~trains_on])
        return outputs, predict

    return Teacher(
        name,
        *by_fold(trainer, inputs),
        with_all_rows=fit_on(slice(None)),
        cross_validate=lambda other, held_out: by_fold(other, held_out)[0],
    )


def _fit_forest(
    inputs: Tensor, targets: Numbers, weights: Numbers | None, trainer: FoldTrainer
) -> Predict:
    is_regression = targets.shape[1] == 1
    leaf_rows = 1 if len(inputs) < 3000 else 2
    forest = ExtraTreesRegressor(
        40, max_features=0.4, min_samples_leaf=leaf_rows, random_state=trainer.seed
    )
    forest.fit(inputs, targets[:, 0] if is_regression else targets, weights)
    if is_regression:
        return lambda rows: forest.predict(rows)[:, None]
    return lambda rows: np.log(forest.predict(rows) + _PROBABILITY_FLOOR)


def _fit_boosting(
    inputs: Tensor, targets: Numbers, weights: Numbers | None, trainer: FoldTrainer
) -> Predict:
    settings: dict[str, Any] = {
        "max_iter": int(np.clip(len(inputs) / 10, 40, 200)),
        "max_leaf_nodes": int(np.clip(len(inputs) ** 0.5 / 2.5, 8, 40)),
        "min_samples_leaf": 10,
        "max_features": 0.3,
        "max_bins": 127,
        "l2_regularization": 3,
        "early_stopping": False,
        "random_state": trainer.seed,
    }
    # With weights, scikit-learn takes many times longer to find its own bins.
    to_bins = np.asarray if weights is None else fit_bins(inputs, settings["max_bins"])
    inputs = to_bins(inputs)
    if targets.shape[1] == 1:
        # A fold may have only zeros, which the Poisson loss cannot take.
        loss = "poisson" if trainer.objective.power and targets.any() else "squared_error"
        regressor = HistGradientBoostingRegressor(loss, learning_rate=0.09, **settings)
        regressor.fit(inputs, targets[:, 0], weights)
        return lambda rows: regressor.predict(to_bins(rows))[:, None]
    classifier = HistGradientBoostingClassifier(learning_rate=0.06, **settings)
    classifier.fit(inputs, targets.argmax(axis=1), weights)
    to_all_classes = np.eye(targets.shape[1])[classifier.classes_]  # these rows may lack some

    def logits(rows: Tensor) -> Numbers:
        of_present = classifier.predict_proba(to_bins(rows))[:, : len(to_all_classes)]
        probabilities = of_present @ to_all_classes
        result: Numbers = np.log(probabilities + 1e-6)
        return result

    return logits
