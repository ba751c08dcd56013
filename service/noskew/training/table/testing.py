"""Answers the test rows by a model that has not learned from them, and checks its intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import keras
import numpy as np

from noskew.artifact.manifest import Interval
from noskew.errors import NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.model import frame_columns
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.columns import date_encoding
from noskew.preprocessing.columns.parts import part_name
from noskew.training import calibration, evaluation
from noskew.training.data.dataset import Dataset
from noskew.training.evaluation import Numbers
from noskew.training.keras_utils import run_keras
from noskew.training.table.folds import Fit, FoldTrainer
from noskew.training.table.intervals import Spread
from noskew.training.table.manifest_fields import as_sent

_PERIODS = 4  # of the latest rows; each is checked with intervals that the others calibrated


@dataclass(frozen=True)
class Tested:
    dataset: Dataset
    inputs: Numbers  # the network's, for every row of the dataset
    answers: Answers  # to the test rows
    interval: Interval | None  # to publish
    notes: Sequence[str] = ()


def on_file(tested: Tested, predictor: Predictor) -> Tested:
    """Answer the rows of `--test` as the server would. Those that it refuses are not scored."""
    dataset, reader = tested.dataset, predictor.reader
    batch = reader.columns(frame_columns(reader, as_sent(dataset, dataset.test)))
    inputs = np.vstack([tested.inputs, predictor.rules.prepare(batch).inputs])
    answers = predictor.predict(batch)
    if not answers.errors:
        return replace(tested, inputs=inputs, answers=answers)
    first = answers.errors[0]
    cause = f"{first.field or 'a row'} {first.message}"
    rows = np.delete(np.arange(len(dataset.test)), list(answers.refused()))
    if not len(rows):
        raise NoskewError(f"not published: the model refuses every test row, as in: {cause}")
    count = len(dataset.test) - len(rows)
    note = f"warning: {count:,} of the test rows are refused, and are not scored, as in: {cause}"
    intervals = None if answers.intervals is None else answers.intervals[rows]
    kept = Answers(answers.outputs[rows], intervals, answers.labels, answers.observed[rows], [], [])
    return Tested(replace(dataset, test=dataset.test[rows]), inputs, kept, tested.interval, [note])


def on_held_out(
    tested: Tested,
    trainer: FoldTrainer,
    fit: Fit,
    spread: Spread | None,
    input_names: Sequence[str],
) -> Tested:
    """Answer the test rows by the version of the model that has not seen them."""
    dataset, interval = tested.dataset, tested.interval
    is_by_time = dataset.split.kind == "time"
    if is_by_time:
        tested = replace(tested, inputs=_with_trends_held(dataset, tested.inputs, input_names))
    test_inputs = tested.inputs[dataset.test]
    outputs = run_keras(keras.Model(trainer.keras_input, fit.scored_output), test_inputs)
    if not interval:
        return replace(tested, answers=replace(tested.answers, outputs=outputs))

    predictions, spreads = outputs[:, 0], np.ones(len(outputs), np.float32)
    if spread:
        spread_model = keras.Model(trainer.keras_input, spread(fit.scored_output))
        spreads = run_keras(spread_model, test_inputs)[:, 0]
    bounds = calibration.interval_bounds(interval, predictions, spreads)
    if is_by_time:
        # The future is harder than a gap between known rows, so the intervals widen to hold it.
        truth = dataset.truth[dataset.test]
        periods = np.arange(len(truth)) * _PERIODS // len(truth)
        for period in range(_PERIODS if len(truth) > 1 else 0):
            own, rest = periods == period, periods != period
            by_rest = calibration.widened(interval, predictions[rest], truth[rest], spreads[rest])
            bounds[own] = calibration.interval_bounds(by_rest, predictions[own], spreads[own])
        interval = calibration.widened(interval, predictions, truth, spreads)
    answers = replace(tested.answers, outputs=outputs, intervals=bounds)
    return replace(tested, answers=answers, interval=interval)


def _with_trends_held(dataset: Dataset, inputs: Numbers, input_names: Sequence[str]) -> Numbers:
    """Later dates get the trend of the most recent training rows, as they do when served."""
    held = inputs.copy()
    for name in dataset.dates:
        trend_name = part_name(name, "trend")
        seconds = dataset.frame[name].to_numpy(float)[dataset.train]
        if trend_name in input_names and not np.isnan(seconds).all():
            trend = held[:, input_names.index(trend_name)]
            recent = dataset.train[seconds >= date_encoding.fit(seconds).trend_end]
            trend[dataset.test] = trend[dataset.test].clip(max=np.median(trend[recent]))
    return held


def with_true_coverage(tested: Tested) -> Tested:
    """Intervals that clearly miss their coverage on the test rows are published with their own."""
    if tested.interval is None or tested.answers.intervals is None:
        return tested
    truth = tested.dataset.truth[tested.dataset.test]
    is_covered = evaluation.covered(truth, tested.answers.intervals)
    interval = calibration.with_measured_coverage(tested.interval, is_covered)
    if interval == tested.interval:
        return tested
    note = (
        f"warning: the intervals held only {interval.coverage:.0%} of the test rows, so the card "
        f"gives that as their coverage, and not {calibration.COVERAGE:.0%}"
    )
    return replace(tested, interval=interval, notes=[*tested.notes, note])
