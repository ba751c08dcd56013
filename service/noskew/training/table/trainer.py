"""Trains, evaluates and publishes a model of a table."""

from dataclasses import replace
from time import monotonic

import keras
import numpy as np
import tensorflow as tf

from noskew.artifact import store
from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, shown
from noskew.predictor.predictor import Predictor
from noskew.progress import Advance, progress, say
from noskew.training.data.dataset import Dataset
from noskew.training.evaluation import Numbers
from noskew.training.job import Job
from noskew.training.keras_draft import keras_draft
from noskew.training.objective import Objective, choose_objective
from noskew.training.relevance import unexplained_variance
from noskew.training.table import new_entities, testing
from noskew.training.table.assessment import assess_and_publish
from noskew.training.table.blend import fit_blend
from noskew.training.table.capping import cap_lone_targets
from noskew.training.table.field_encodings import expand, fit_encodings
from noskew.training.table.folds import FOLDS, FoldTrainer, assign_folds
from noskew.training.table.hyperparameters import SingleNetwork
from noskew.training.table.intervals import fit_interval
from noskew.training.table.manifest_fields import as_sent, gather_fields
from noskew.training.table.scaler import fit_scaler
from noskew.training.table.single_network import fit_single_network
from noskew.training.table.trained import Trained

_LEAKAGE_SHARE = 0.04  # a column that leaves less of the target unexplained is suspect
_COARSEST_STEP = 0.01  # between two float32 answers, in standard deviations of the target


def train_table(
    job: Job,
    dataset: Dataset,
    network: SingleNetwork | None = None,
    live: Predictor | None = None,
) -> int:
    """Fit the `network`, or by default a blend, and return the published version.

    If the `live` version is given, a model that is much worse than it is not published.
    """
    store.check_name(job.name)
    _check_learnable(dataset, network)
    tf.config.experimental.enable_op_determinism()
    notes = _warn_of_leakage(dataset)

    started = monotonic()
    fields = fit_encodings(dataset, job.seed)
    expanded = replace(dataset, frame=fields.frame)
    if dataset.split.kind != "random":  # the test rows have levels and ranges of their own
        expanded = replace(expanded, train=np.arange(len(fields.frame)))
    scaler, features, inputs = fit_scaler(expanded, add_missing_indicators=network is None)
    scaled = scaler.transform(fields.frame)
    field_names = [features[each.feature].name for each in inputs]
    learned, folds = _folds(dataset, job.seed, learns_from_test=network is None)
    with progress(f"training {job.name}", 1) as advance:
        trainer, capped = _fold_trainer(expanded, scaled, learned, folds, job, network, advance)
        if network:
            fit = fit_single_network(trainer, network)
        else:
            fit = fit_blend(trainer, fields.input_roles(dataset.categorical, field_names))
        interval, spread = (None, None) if dataset.classes else fit_interval(trainer, fit)
        entity = new_entities.score(dataset, learned, trainer, fit, fields.owners(field_names))
    seconds = monotonic() - started

    features, inputs = gather_fields(dataset, fields.encodings, features, inputs)
    manifest = Manifest(
        task="classification" if dataset.classes else "regression",
        target=dataset.target,
        target_unit=dataset.target_unit,
        features=new_entities.with_known_entities(features, dataset, entity),
        inputs=inputs,
        classes=list(dataset.classes),
        ignored=list(dataset.ignored),
        dropped=list(dataset.dropped),
        predicts=None if network or dataset.classes else dataset.predicts,
        weight=dataset.weight_column,
        interval=interval,
        metrics=entity.metrics if entity else {},
        **job.provenance(*(dataset.test_file or dataset).notes, *notes),
    )
    model = keras.Model(trainer.keras_input, fit.output)
    served = keras.Model(trainer.keras_input, [fit.output, spread(fit.output)]) if spread else None
    draft = keras_draft(job, manifest, model, scaler, served_model=served)
    reference = expand(dataset.frame.iloc[dataset.test], fields.encodings)
    target_std = float(dataset.truth[dataset.train].std())
    answers = draft.check_parity(as_sent(dataset, dataset.test), target_std, reference)

    tested = testing.Tested(dataset, scaled, answers, interval)
    if not network:  # the published model has learned from the test rows, which flatters it
        tested = testing.on_held_out(tested, trainer, fit, spread, field_names)
    if dataset.test_file:
        draft.update_manifest(interval=tested.interval)
        joined = replace(tested, dataset=dataset.test_file, inputs=scaled)
        tested = testing.on_file(joined, draft.predictor())
    tested = testing.with_true_coverage(tested)
    more_notes = [*capped, *fit.notes, *tested.notes, *([entity.note] if entity else [])]
    for note in more_notes:
        say(note)
    draft.update_manifest(
        interval=tested.interval,
        split=tested.dataset.split,
        rows={"train": len(tested.dataset.train), "test": len(tested.dataset.test)},
        notes=[*manifest.notes, *more_notes],
    )
    trained = Trained(tested.dataset, tested.inputs, learned, folds, fit, tested.answers, seconds)
    return assess_and_publish(draft, trained, live)


def _check_learnable(dataset: Dataset, network: SingleNetwork | None) -> None:
    if network and dataset.classes:
        raise NoskewError("a SingleNetwork fits only a regression: leave it out for a classifier")
    if network and dataset.weights is not None:
        raise NoskewError("a SingleNetwork takes no row weights: leave it out to use them")
    truth = dataset.truth[dataset.train]
    if len(np.unique(truth)) < 2:
        raise NoskewError("the target is constant in the training rows: there is nothing to learn")
    typical = float(np.median(truth))
    step = float(np.spacing(np.float32(abs(typical))))
    if step > _COARSEST_STEP * truth.std():
        raise NoskewError(
            f"the target {shown(dataset.target)} varies too little for its size: answers are "
            f"float32, which near {typical:.10g} has steps of {step:g}. Subtract a start from it, "
            "so that it is a duration or a difference"
        )


def _folds(dataset: Dataset, seed: int, learns_from_test: bool) -> tuple[Numbers, Numbers]:
    """The rows to learn from, and the fold of each. Test rows come last, as the last fold."""
    random = np.random.default_rng(seed)
    train = random.permutation(dataset.train)
    groups = train if dataset.groups is None else dataset.groups[train]
    if not learns_from_test:
        return train, assign_folds(groups, FOLDS, random)
    folds = assign_folds(groups, FOLDS - 1, random), np.full(len(dataset.test), FOLDS - 1)
    return np.concatenate([train, dataset.test]), np.concatenate(folds)


def _fold_trainer(
    expanded: Dataset,
    scaled: Numbers,
    learned: Numbers,
    folds: Numbers,
    job: Job,
    network: SingleNetwork | None,
    advance: Advance,
) -> tuple[FoldTrainer, list[str]]:
    """The trainer of the `learned` rows, and a note if some of their targets are capped."""
    inputs, truth = scaled[learned].astype(np.float32), expanded.truth[learned]
    objective = Objective("log loss")
    notes: list[str] = []
    if not expanded.classes:
        truth, notes = cap_lone_targets(inputs, truth)
        objective = choose_objective(truth, expanded.predicts)
    trainer = FoldTrainer(
        inputs=inputs,
        numeric_count=expanded.frame.shape[1] - len(expanded.categorical),
        truth=truth,
        class_count=len(expanded.classes),
        folds=folds,
        train_count=int(np.isin(learned, expanded.test, invert=True).sum()),
        seed=job.seed,
        advance=advance,
        objective=Objective("squared error") if network else objective,
        weights=None if expanded.weights is None else expanded.weights[learned],
        tests_on_latest=expanded.split.kind == "time",
    )
    return trainer, notes


def _warn_of_leakage(dataset: Dataset) -> list[str]:
    """Print a warning for each column that alone predicts the target, and return them."""
    rows, truth = dataset.frame.iloc[dataset.train], dataset.truth[dataset.train]
    notes = [
        f"warning: {name} gives the target away (it alone explains {1 - share:.1%} of it); "
        "if it is not known at the time of a prediction, leave it out with --drop"
        for name, share in unexplained_variance(rows, truth, bool(dataset.classes)).items()
        if share < _LEAKAGE_SHARE and name != dataset.split.time
    ]
    for note in notes:
        say(note)
    return notes
