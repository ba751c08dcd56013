"""Scores a model on entities, such as patients, none of whose rows it has learned from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from msgspec.structs import replace
from scipy.special import softmax
from sklearn.ensemble import ExtraTreesRegressor

from noskew.errors import shown
from noskew.predictor.scores import number_text
from noskew.preprocessing.batch import Tensor
from noskew.preprocessing.columns import entity as entity_type
from noskew.schema import Feature
from noskew.tables.options import command_option
from noskew.training import evaluation
from noskew.training.data.dataset import Dataset
from noskew.training.evaluation import Numbers
from noskew.training.table.folds import FOLDS, Fit, FoldTrainer, assign_folds

_SCREENED_ROWS = 3000
_SCREENED_FOLDS = 3
_METRICS = ("r2", "rmse", "mae", "auc", "log_loss", "accuracy")


@dataclass(frozen=True)
class EntityScore:
    column: str
    metrics: dict[str, float]
    note: str


def score(
    dataset: Dataset, learned: Numbers, trainer: FoldTrainer, fit: Fit, owners: Sequence[str]
) -> EntityScore | None:
    """For a column whose new entities fare far worse. `owners` has the field of each input.

    Quick trees pick the column, and only then is the model itself fitted again.
    """
    if not dataset.entities or fit.cross_validate is None:
        return None
    truth = trainer.truth
    targets = np.eye(trainer.class_count)[truth] if trainer.class_count else truth[:, None]
    random = np.random.default_rng(trainer.seed)
    rows = learned if dataset.groups is None else dataset.groups[learned]
    for name, column in dataset.entities.items():
        entities = pd.factorize(column.iloc[learned], use_na_sentinel=False)[0]
        as_new = _as_new_entities(trainer.inputs, np.equal(owners, name), name, dataset)
        if not _trees_do_worse(trainer.inputs, as_new, targets, rows, entities, random):
            continue
        usual = fit.out_of_fold
        on_new = fit.cross_validate(assign_folds(entities, FOLDS, random), as_new)
        if trainer.class_count:
            usual, on_new = softmax(usual, axis=1), softmax(on_new, axis=1)
        if not _is_far_worse(_r2(targets, usual), _r2(targets, on_new)):
            return None
        return _described(name, *(_metrics(dataset, trainer, each) for each in (usual, on_new)))
    return None


def with_known_entities(
    features: list[Feature], dataset: Dataset, entity: EntityScore | None
) -> list[Feature]:
    """The entity's field gets what it needs to warn of a new one. A retrain keeps that."""
    names = {each.name for each in dataset.live_features if entity_type.KEY in each.notation}
    names |= {entity.column} if entity else set()
    return [
        replace(each, notation={entity_type.KEY: entity_type.digests(dataset.frame[each.name])})
        if each.name in names
        else each
        for each in features
    ]


def _as_new_entities(inputs: Tensor, is_own: Numbers, name: str, dataset: Dataset) -> Tensor:
    """The inputs as an unseen entity has them: no level of a category, and no word of a text."""
    as_new = inputs.copy()
    if name in dataset.categorical:
        as_new[:, is_own] = inputs[:, is_own].min(axis=0)
    elif name in dataset.texts:
        as_new[:, is_own] = np.median(inputs[:, is_own], axis=0)
    return as_new


def _trees_do_worse(
    inputs: Tensor,
    as_new: Tensor,
    targets: Numbers,
    rows: Numbers,
    entities: Numbers,
    random: np.random.Generator,
) -> bool:
    """On a sample of whole entities, by half of what counts as far worse."""
    entity_order = random.permutation(entities.max() + 1)[entities]
    sample_size = max(_SCREENED_ROWS, 20 * len(entities) // (entities.max() + 1))
    sample = np.argsort(entity_order, kind="stable")[:sample_size]
    sample = random.permutation(sample)[:_SCREENED_ROWS]
    scores = []
    for groups, held_out in ((rows, inputs), (entities, as_new)):
        folds = assign_folds(groups[sample], _SCREENED_FOLDS, random)
        if not folds.any():
            return False
        outputs = np.zeros_like(targets, float)
        for fold in np.unique(folds):
            others, own = sample[folds != fold], sample[folds == fold]
            forest = ExtraTreesRegressor(15, max_features=0.4, min_samples_leaf=2, random_state=0)
            forest.fit(inputs[others], targets[others].squeeze())
            outputs[own] = forest.predict(held_out[own]).reshape(len(own), -1)
        scores.append(_r2(targets[sample], outputs[sample]))
    usual, on_new = scores
    return _is_far_worse(usual, usual - 2 * (usual - on_new))


def _r2(targets: Numbers, outputs: Numbers) -> float:
    """Of values, or of probabilities."""
    variance = max(float(targets.var(axis=0).mean()), 1e-30)
    return 1 - float(np.square(outputs - targets).mean()) / variance


def _is_far_worse(usual_r2: float, new_r2: float) -> bool:
    """A quarter of what the model explains is lost, or its error doubles."""
    lost = usual_r2 - new_r2
    return lost > max(0.1, 0.25 * usual_r2) or lost > max(0.05, 3 * (1 - usual_r2))


def _metrics(dataset: Dataset, trainer: FoldTrainer, outputs: Numbers) -> dict[str, float]:
    truth, weights = trainer.truth, trainer.weights
    if dataset.classes:
        names, likeliest = list(map(str, dataset.classes)), outputs.argmax(axis=1)
        found = evaluation.class_metrics(truth, outputs, likeliest, names, weights, None)
    else:
        found = evaluation.regression_metrics(truth, outputs, weights)
    return {name: found[name] for name in _METRICS if name in found}


def _described(name: str, usual: dict[str, float], on_new: dict[str, float]) -> EntityScore:
    def listed(metrics: dict[str, float]) -> str:
        return ", ".join(f"{metric} {number_text(value)}" for metric, value in metrics.items())

    note = (
        f"warning: rows repeat each {shown(name)}, and the model does far worse on new ones. "
        f"Cross-validated, known ones get {listed(usual)}; new ones get {listed(on_new)}. "
        f"To train and test for new ones, pass {command_option('group', name)}, with --force or "
        "another name"
    )
    metrics = {f"new_entity_{metric}": value for metric, value in on_new.items()}
    return EntityScore(name, metrics, note)
