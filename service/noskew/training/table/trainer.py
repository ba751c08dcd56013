"""Trains, evaluates and publishes a model of a table."""

from dataclasses import replace
from time import monotonic

import keras
import numpy as np
import tensorflow as tf

from noskew.artifact import store
from noskew.artifact.manifest import Interval, Manifest
from noskew.errors import NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.progress import progress, say
from noskew.training.data.dataset import Dataset
from noskew.training.evaluation import Numbers
from noskew.training.job import Job
from noskew.training.keras_draft import keras_draft
from noskew.training.keras_utils import run_keras
from noskew.training.relevance import unexplained_variance
from noskew.training.table.assessment import assess_and_publish
from noskew.training.table.blend import fit_blend
from noskew.training.table.field_encodings import expand, fit_encodings
from noskew.training.table.folds import FOLDS, Fit, FoldTrainer, assign_folds
from noskew.training.table.hyperparameters import SingleNetwork
from noskew.training.table.intervals import Spread, fit_interval
from noskew.training.table.manifest_fields import as_sent, gather_fields
from noskew.training.table.scaler import fit_scaler
from noskew.training.table.single_network import fit_single_network
from noskew.training.table.trained import Trained

_LEAKAGE_SHARE = 0.04  # a column that leaves less of the target unexplained is suspect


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
    if network and dataset.classes:
        raise NoskewError("a SingleNetwork fits only a regression: leave it out for a classifier")
    tf.config.experimental.enable_op_determinism()
    random = np.random.default_rng(job.seed)
    train = random.permutation(dataset.train)
    truth, test_rows = dataset.truth[train], dataset.frame.iloc[dataset.test]
    class_count = len(dataset.classes)
    if len(np.unique(truth)) < 2:
        raise NoskewError("the target is constant in the training rows: there is nothing to learn")
    leakage_notes = _warn_of_leakage(dataset)

    started = monotonic()
    fields = fit_encodings(dataset, job.seed)
    expanded = replace(dataset, frame=fields.frame)
    scaler, features, inputs = fit_scaler(expanded, add_missing_indicators=network is None)
    scaled = scaler.transform(fields.frame).astype(np.float32)
    numeric_count = fields.frame.shape[1] - len(dataset.categorical)
    with progress(f"training {job.name}", 1) as advance:
        learned, folds = _folds(dataset, train, random, learns_from_test=network is None)
        targets = dataset.truth[learned]
        trainer = FoldTrainer(
            inputs=scaled[learned],
            numeric_count=numeric_count,
            truth=targets if class_count else _clip_outliers(targets),
            class_count=class_count,
            folds=folds,
            train_count=len(train),
            seed=job.seed,
            advance=advance,
        )
        if network:
            fit = fit_single_network(trainer, network)
        else:
            field_names = [features[each.feature].name for each in inputs]
            fit = fit_blend(trainer, fields.input_roles(dataset.categorical, field_names))
        interval, spread = (None, None) if class_count else fit_interval(trainer, fit)
    seconds = monotonic() - started
    for note in fit.notes:
        say(note)

    features, inputs = gather_fields(dataset, fields.encodings, features, inputs)
    manifest = Manifest(
        task="classification" if class_count else "regression",
        target=dataset.target,
        target_unit=dataset.target_unit,
        features=features,
        inputs=inputs,
        classes=list(dataset.classes),
        ignored=list(dataset.ignored),
        dropped=list(dataset.dropped),
        interval=interval,
        rows={"train": len(train), "test": len(dataset.test)},
        **job.provenance(*dataset.notes, *leakage_notes, *fit.notes),
    )
    model = keras.Model(trainer.keras_input, fit.output)
    served = keras.Model(trainer.keras_input, [fit.output, spread(fit.output)]) if spread else None
    draft = keras_draft(job, manifest, model, scaler, served_model=served)
    sent = as_sent(dataset, dataset.test)
    answers = draft.check_parity(sent, float(truth.std()), expand(test_rows, fields.encodings))
    if not network:  # the published model has learned from these rows, so its answers flatter it
        answers = _held_out_answers(answers, trainer, fit, interval, spread)
    all_inputs = scaler.transform(fields.frame)
    trained = Trained(dataset, all_inputs, learned, folds, fit, answers, seconds)
    return assess_and_publish(draft, trained, live)


def _folds(
    dataset: Dataset, train: Numbers, random: np.random.Generator, learns_from_test: bool
) -> tuple[Numbers, Numbers]:
    """The rows to learn from, and the fold of each. Test rows come last, as the last fold."""
    groups = train if dataset.groups is None else dataset.groups[train]
    if not learns_from_test:
        return train, assign_folds(groups, FOLDS, random)
    folds = assign_folds(groups, FOLDS - 1, random), np.full(len(dataset.test), FOLDS - 1)
    return np.concatenate([train, dataset.test]), np.concatenate(folds)


def _held_out_answers(
    served: Answers,
    trainer: FoldTrainer,
    fit: Fit,
    interval: Interval | None,
    spread: Spread | None,
) -> Answers:
    """The `served` answers to the test rows, as the version that has not seen them gives them."""
    test_inputs = trainer.inputs[trainer.train_count :]
    outputs = run_keras(keras.Model(trainer.keras_input, fit.scored_output), test_inputs)
    if not interval:
        return replace(served, outputs=outputs)
    reach = np.full_like(outputs, interval.radius)
    if spread:
        reach *= run_keras(keras.Model(trainer.keras_input, spread(fit.scored_output)), test_inputs)
    lower = np.maximum(outputs - reach, -np.inf if interval.floor is None else interval.floor)
    return replace(served, outputs=outputs, intervals=np.hstack([lower, outputs + reach]))


def _clip_outliers(truth: Numbers) -> Numbers:
    """One absurd target would otherwise set the scale of everything that is learned."""
    median = np.median(truth)
    distance = np.abs(truth - median)
    limit = 20 * np.quantile(distance, 0.98, method="lower") or np.inf
    count = (distance > limit).sum()
    if count:
        farthest = truth[distance.argmax()]
        say(f"warning: {count} extreme targets, such as {farthest:.10g}, are capped for training")
    clipped: Numbers = truth.clip(median - limit, median + limit)
    return clipped


def _warn_of_leakage(dataset: Dataset) -> list[str]:
    """Print a warning for each column that alone predicts the target, and return them."""
    rows, truth = dataset.frame.iloc[dataset.train], dataset.truth[dataset.train]
    notes = [
        f"warning: {name} gives the target away (it alone explains {1 - share:.1%} of it); "
        "if it is not known at the time of a prediction, leave it out with --drop"
        for name, share in unexplained_variance(rows, truth, bool(dataset.classes)).items()
        if share < _LEAKAGE_SHARE
    ]
    for note in notes:
        say(note)
    return notes
