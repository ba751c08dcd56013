"""Finds the reasons why a retrained model should not replace the live version.

There are two kinds. The model may be worse than the live version on the same rows. Or the file may
be damaged: the live version is then the worse one on it, so a plain comparison would prefer the
model that has learned the damage.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from noskew.artifact.manifest import HeldOut, Manifest
from noskew.errors import InvalidInput
from noskew.predictor import scores
from noskew.predictor.predictor import Predictor
from noskew.predictor.scores import Difference, Measure, Numbers, number_text
from noskew.progress import say
from noskew.training import parity
from noskew.training.data.dataset import Dataset
from noskew.training.table import held_out
from noskew.training.table.held_out import Scored
from noskew.training.table.manifest_fields import as_sent

_MOST_ROWS = 50_000
# Shares of a score. A held-out fit has seen only four fifths of its file, which costs up to this.
_MARGIN = 0.1
_MARGIN_ON_LEARNED_ROWS = 0.2  # how closely a model fits the rows it knows varies more
_SLIGHT_MARGIN = 0.05
_NEGLIGIBLE = 0.01  # of a constant's score
_FAR_WORSE = 5
_FAR_OFF_TOTAL = 3
_SAME_FILE = 0.9  # a file with this share of the live version's rows may be its file, or that grown
_CHANGED = "if units or labels have changed, its clients must change too"


@dataclass(frozen=True)
class _Rows:
    """The rows that the live version can answer, and the outputs of both versions."""

    positions: Numbers  # in the data set
    fingerprints: Numbers
    scored: Scored
    live: Numbers
    new: Numbers


def objection(live: Predictor, new: Predictor, dataset: Dataset, outputs: Numbers) -> str | None:
    """`outputs` has the new version's held-out answer to every row of the data set."""
    rows = _answered_rows(live, dataset, outputs)
    if rows is None:
        say(f"warning: live version {live.version} can answer too few rows to be compared with")
        return None
    record = live.manifest.held_out
    if live.manifest.split and live.manifest.split.kind != dataset.split.kind:
        record = None  # later rows or new entities are harder, so the answers are not alike

    everywhere = np.ones(len(rows.positions), np.bool_)
    fair, compared, usual, margin = rows.new, everywhere, everywhere, _MARGIN
    if record:
        recall = held_out.look_up(record, rows.fingerprints)
        rows.live[recall.is_known] = recall.outputs
        compared = recall.is_sampled
        usual = recall.is_known if recall.found_share >= _SAME_FILE else everywhere
        # The record has one answer for rows with equal fields, so the new version gets one too.
        _, firsts, alike = np.unique(rows.fingerprints, return_index=True, return_inverse=True)
        fair = rows.new[firsts[alike]]
    elif len(outputs) >= _SAME_FILE * sum(live.manifest.rows.values()):
        # The live version may know any of these rows. So does the new one, as it is published.
        served = parity.serve(new, as_sent(dataset, rows.positions)).outputs
        fair, margin = _of_live_classes(served, live.manifest), _MARGIN_ON_LEARNED_ROWS

    same_rows = replace(rows.scored, measure=measure_of(new.manifest)).only(compared)
    worse = _worse_model(same_rows, fair[compared], rows.live[compared], margin, live.version)
    return worse or _other_file(rows, live, record) or _poorer_file(rows, usual, live, record)


def measure_of(manifest: Manifest) -> Measure:
    return scores.fitting_measure(bool(manifest.classes), manifest.predicts)


def _answered_rows(live: Predictor, dataset: Dataset, outputs: Numbers) -> _Rows | None:
    fingerprints = held_out.fingerprints(dataset)
    positions = np.sort(np.argsort(fingerprints, kind="stable")[:_MOST_ROWS])
    class_count = len(live.manifest.classes)
    if class_count:  # new classes come last
        positions = positions[dataset.truth[positions] < class_count]
    if len(positions) < 2:
        return None
    try:
        answers = parity.serve(live, as_sent(dataset, positions))
    except InvalidInput:
        return None
    answered = np.delete(np.arange(len(positions)), list(answers.refused()))
    positions = positions[answered]
    if len(positions) < 2:
        return None
    whole = Scored(measure_of(live.manifest), dataset.truth, dataset.weights, class_count)
    return _Rows(
        positions,
        fingerprints[positions],
        whole.only(positions),
        live=answers.outputs[answered],
        new=_of_live_classes(outputs[positions], live.manifest),
    )


def _of_live_classes(outputs: Numbers, live: Manifest) -> Numbers:
    """The probabilities, given that a row is of a class that the live version has."""
    if not live.classes:
        return outputs
    kept = outputs[:, : len(live.classes)].astype(np.float64) + 1e-30
    shares: Numbers = kept / kept.sum(axis=1, keepdims=True)
    return shares


def _worse_model(
    scored: Scored, new: Numbers, live: Numbers, margin: float, version: int
) -> str | None:
    if len(new) < 2:
        return None
    new_score, live_score = scored.score(new), scored.score(live)
    new_text, live_text = number_text(new_score), number_text(live_score)
    on_rows = f"on the same {len(new):,} rows"
    say(f"{scored.measure} {on_rows}: this version {new_text}, live version {live_text}")
    matters = new_score - live_score > _NEGLIGIBLE * scored.score(scored.constant())
    if not matters or not scored.is_worse(new, live, margin):
        return None
    return (
        f"its {scored.measure} of {new_text} is clearly worse than the {live_text} "
        f"of live version {version} {on_rows}"
    )


def _other_file(rows: _Rows, live: Predictor, record: HeldOut | None) -> str | None:
    """The live version misses these rows so far that they mean something else than its own did."""
    scored = rows.scored
    live_score, new_score = scored.score(rows.live), scored.score(rows.new)
    constant = scored.constant()
    constant_score = scored.score(constant)
    misses = f"live version {live.version} has a {scored.measure} of {number_text(live_score)}"
    misses = misses.replace("a RMSE", "an RMSE").replace("a MAE", "an MAE")
    # A version that learned from a few rows may always have been poor.
    was_as_poor = record is not None and record.score / 1.5 < live_score < 1.5 * record.score
    matters = live_score - new_score > _NEGLIGIBLE * constant_score
    if matters and scored.is_worse(rows.live, rows.new, _SLIGHT_MARGIN):
        if live_score > _FAR_WORSE * new_score and not was_as_poor:
            return f"{misses} on this file, and this version {number_text(new_score)}: {_CHANGED}"
        was_useful = record is None or record.relative_loss < 1
        if was_useful and scored.is_worse(rows.live, constant, _SLIGHT_MARGIN):
            worse = f"worse than a constant's {number_text(constant_score)}"
            return f"{misses} on this file, {worse}: a column may be damaged, and {_CHANGED}"

    # A target that is mostly zero can be five times as large with hardly a change in the scores.
    if live.manifest.predicts == "mean" and scored.truth.min() >= 0:
        predicted = float(np.average(rows.live[:, 0], weights=scored.weights))
        actual = float(np.average(scored.truth, weights=scored.weights))
        gap = scores.standard_error(scored.truth - rows.live[:, 0], scored.weights)
        is_far = not actual / _FAR_OFF_TOTAL < predicted < actual * _FAR_OFF_TOTAL
        if is_far and Difference(abs(actual - predicted), gap).low > 0:
            return (
                f"live version {live.version} predicts a mean of {number_text(predicted)} for this "
                f"file, whose mean is {number_text(actual)}: {_CHANGED}"
            )
    return None


def _poorer_file(
    rows: _Rows, usual: Numbers, live: Predictor, record: HeldOut | None
) -> str | None:
    """The live version fails on these rows, and learning from them does not win its score back.

    After honest drift, it does. Only the `usual` rows count: a grown file may add harder ones.
    """
    scored, new = rows.scored.only(usual), rows.new[usual]
    if record is None or not scored.is_worse(rows.live[usual], new, _SLIGHT_MARGIN):
        return None
    share, standard_error = scored.relative_loss(new)
    rise = Difference(
        share - record.relative_loss, math.hypot(standard_error, record.standard_error)
    )
    is_poorer = rise.low > 0 and rise.value > max(
        _SLIGHT_MARGIN * record.relative_loss, _NEGLIGIBLE
    )
    if not is_poorer or scored.score(new) <= record.score:
        return None
    return (
        f"this file tells less of the target than that of live version {live.version} did: "
        f"the held-out {scored.measure} was {number_text(record.score)} and is now "
        f"{number_text(scored.score(new))}, and the live version has "
        f"{number_text(scored.score(rows.live[usual]))} on it; a column may be damaged"
    )
