"""Trains, evaluates and publishes a model of a table."""

import numpy as np
import tensorflow as tf

from noskew.artifact import store
from noskew.artifact.manifest import Manifest
from noskew.errors import InvalidInput, NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.progress import progress, say
from noskew.training import evaluation, report
from noskew.training.candidate import Candidate, score
from noskew.training.data.dataset import Dataset
from noskew.training.evaluation import Numbers
from noskew.training.job import Job
from noskew.training.relevance import unexplained
from noskew.training.table import scaler
from noskew.training.table.learner import FOLDS, Learner, Network

_WORSE = 1.2  # than the live version, beyond which a retrain is not published
_GIVES_AWAY = 0.04  # the share left unexplained
_CROSS_VALIDATED_ROWS = 2000  # up to which the test rows alone are too few to compare models on


def train_table(job: Job, data: Dataset, network: Network | None = None, rival: Predictor | None = None) -> int:
    """Without a `network`, a blend is fitted. It must not do much worse than the `rival`. Returns the version."""
    store.check_name(job.name)
    tf.config.experimental.enable_op_determinism()
    random = np.random.default_rng(job.seed)
    train, classes = random.permutation(data.train), len(data.classes)
    rows, truth, test_rows, test_truth = (
        data.frame.iloc[train],
        data.truth[train],
        data.frame.iloc[data.test],
        data.truth[data.test],
    )
    if len(np.unique(truth)) < 2:
        raise NoskewError("the target is constant in the training rows: there is nothing to learn")
    notes = [*data.notes, *_giveaways(data)]
    transformer, features, inputs = scaler.fit(data, mark_gaps=network is None)
    scaled = transformer.transform(rows).astype(np.float32)
    _, groups = np.unique(train if data.groups is None else data.groups[train], return_inverse=True)
    folds = (random.permutation(groups.max() + 1) % FOLDS)[groups]

    with progress(f"training {job.name}", 1) as advance:
        learner = Learner(
            scaled,
            len(features) - len(data.categorical),
            truth if classes else _tamed(truth),
            classes,
            folds,
            job.seed,
            advance,
        )
        fitted = learner.single(network) if network else learner.blend()
    for note in fitted.notes:
        say(note)
    manifest = Manifest(
        task="classification" if classes else "regression",
        target=data.target,
        features=features,
        inputs=inputs,
        classes=list(data.classes),
        ignored=list(data.ignored),
        dropped=list(data.dropped),
        interval=fitted.interval,
        rows={"train": len(train), "test": len(data.test)},
        **job.provenance(*notes, *fitted.notes),
    )
    candidate = Candidate(job.name, manifest, fitted.model, transformer, fitted.served)
    answers = candidate.prove(test_rows, float(truth.std()))
    measure = "error rate" if classes else "MAE"
    if rival:
        _compare(rival, data, answers, measure)

    others = evaluation.baselines(scaled, truth, classes, transformer.transform(test_rows))
    tested = {
        name: evaluation.error(test_truth, outputs) for name, outputs in {"network": answers.outputs, **others}.items()
    }
    comparison = {f"test {measure}": tested}
    if len(train) <= _CROSS_VALIDATED_ROWS:
        own = {"network": evaluation.error(truth, fitted.held_out)}
        comparison[f"cross-validated {measure}"] = own | evaluation.cross_validated(scaled, truth, classes, folds)
    for title, errors in comparison.items():
        say(f"{title}: " + ", ".join(f"{name} {error:.5g}" for name, error in errors.items()))
    if min(tested.values()) < 0.8 * tested["network"] - 0.02 * bool(classes):
        say("warning: a baseline does clearly better than the network on the test rows")
    candidate.update(metrics=evaluation.metrics(test_truth, answers), comparison=comparison)
    shown = rows.copy()
    shown[data.target] = truth
    return candidate.publish(
        job.models, report.page(job.name, candidate.manifest, fitted.curves, (test_truth, answers), shown)
    )


def _tamed(truth: Numbers) -> Numbers:
    """One absurd value would otherwise set the scale of all that is learned."""
    middle = np.median(truth)
    reach = 20 * np.quantile(distance := np.abs(truth - middle), 0.98, method="lower") or np.inf
    if count := (distance > reach).sum():
        say(f"warning: {count} extreme targets, such as {truth[distance.argmax()]:.10g}, are capped for training")
    tamed: Numbers = truth.clip(middle - reach, middle + reach)
    return tamed


def _giveaways(data: Dataset) -> list[str]:
    left = unexplained(data.frame.iloc[data.train], data.truth[data.train], bool(data.classes))
    notes = [
        f"warning: {name} gives the target away (it alone explains {1 - share:.1%} of it); "
        "if it is not known at the time of a prediction, leave it out with --drop"
        for name, share in left.items()
        if share < _GIVES_AWAY
    ]
    for note in notes:
        say(note)
    return notes


def _compare(live: Predictor, data: Dataset, answers: Answers, measure: str) -> None:
    """On the test rows that the live version can answer."""
    try:
        before = score(live, data.frame.iloc[data.test])
    except InvalidInput:
        return
    rows = np.delete(np.arange(len(data.test)), list(before.refused()))
    if not len(rows):
        return
    truth, outputs = data.truth[data.test][rows], before.outputs[rows]
    new, slack = evaluation.error(truth, answers.outputs[rows]), 0.0
    if data.classes:
        said = np.array([str(label).casefold() for label in live.manifest.classes])[outputs.argmax(axis=1)]
        old = float((said != np.array([str(label).casefold() for label in data.classes])[truth]).mean())
        slack = 1.5 / len(rows)  # one more mistake is no evidence
    else:
        old = evaluation.error(truth, outputs)
    say(f"test {measure}: this version {new:.5g}, live version {old:.5g}")
    if old > 5 * new + 0.1 * bool(data.classes):
        say(
            "warning: the live version does far worse on these rows; if units have changed, its clients must change too"
        )
    if new > max(_WORSE * old, old + slack):
        raise NoskewError(
            f"not published: its test {measure} of {new:.5g} is over 20% worse than the {old:.5g} of live version "
            f"{live.version}; --force publishes it"
        )
