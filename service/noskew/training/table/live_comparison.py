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
_NEGLIGIBLE = 0.01
_FAR_WORSE = 5
_AS_POOR = 1.5
_FAR_OFF_TOTAL = 3
_SAME_FILE = 0.9  # a file with this share of the live version's rows may be its file, or that grown
_SHRUNK_FILE = 0.5
_CHANGED = "a column may be damaged, or units or labels have changed, which its clients must follow"


@dataclass(frozen=True)
class _Rows:
    """Rows that the live version can answer, and the outputs of both versions."""

    positions: Numbers  # in the data set
    fingerprints: Numbers
    scored: Scored
    live: Numbers
    new: Numbers

    def only(self, kept: Numbers) -> "_Rows":
        return _Rows(
            self.positions[kept],
            self.fingerprints[kept],
            self.scored.only(kept),
            self.live[kept],
            self.new[kept],
        )


def objection(live: Predictor, new: Predictor, dataset: Dataset, outputs: Numbers) -> str | None:
    """`outputs` has the new version's held-out answer to every row of the data set."""
    rows = _answered_rows(live, dataset, outputs)
    if rows is None:
        say(f"warning: live version {live.version} can answer too few rows to be compared with")
        return None
    record, measure = live.manifest.held_out, measure_of(new.manifest)
    # Later rows and new entities are harder than random ones, so such answers are not alike.
    is_split_alike = not live.manifest.split or live.manifest.split.kind == dataset.split.kind
    size = len(outputs) / max(1, sum(live.manifest.rows.values()))  # against the live one's file
    if record and is_split_alike:
        return _by_record(rows, live, record, measure, size)

    compared, margin = rows, _MARGIN
    if size >= _SAME_FILE:
        # The live version may know any of these rows. So does the new one, as it is published.
        served = parity.serve(new, as_sent(dataset, rows.positions)).outputs
        compared = replace(rows, new=_of_live_classes(served, live.manifest))
        margin = _MARGIN_ON_LEARNED_ROWS
    return _worse_model(compared, live, measure, margin, size) or _other_file(rows, live, None)


def _by_record(
    rows: _Rows, live: Predictor, record: HeldOut, measure: Measure, size: float
) -> str | None:
    """Where the live version knows a row, the answer in its record counts."""
    recall = held_out.look_up(record, rows.fingerprints)
    unflattered = rows.live.copy()
    unflattered[recall.is_known] = recall.outputs
    rows = replace(rows, live=unflattered)
    # The record has one answer for rows with equal fields, so the new version gets one too.
    _, firsts, alike = np.unique(rows.fingerprints, return_index=True, return_inverse=True)
    compared = replace(rows, new=rows.new[firsts[alike]]).only(recall.is_sampled)
    # A grown file may have added harder rows, so it is judged on the old ones.
    usual = rows.only(recall.is_known) if recall.found_share >= _SAME_FILE else rows
    return (
        _worse_model(compared, live, measure, _MARGIN, size)
        or _other_file(rows, live, record)
        or _poorer_file(usual, live, record)
    )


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
    rows: _Rows, live: Predictor, measure: Measure, margin: float, size: float
) -> str | None:
    if len(rows.new) < 2:
        return None
    scored = replace(rows.scored, measure=measure)
    new_score, live_score = scored.score(rows.new), scored.score(rows.live)
    new_text, live_text = number_text(new_score), number_text(live_score)
    on_rows = f"on the same {len(rows.new):,} rows"
    say(f"{measure} {on_rows}: this version {new_text}, live version {live_text}")
    negligible = _NEGLIGIBLE * scored.score(scored.constant())
    if new_score - live_score <= max(margin * live_score, negligible):
        return None
    than = f"than the {live_text} of live version {live.version} {on_rows}"
    if scored.is_worse(rows.new, rows.live, margin, rows.fingerprints):
        return f"its {measure} of {new_text} is clearly worse {than}"
    # A file that was cut short has too few rows to prove anything, so the doubt is against it.
    if size < _SHRUNK_FILE:
        return f"it has far fewer rows, and its {measure} of {new_text} is worse {than}"
    return None


def _other_file(rows: _Rows, live: Predictor, record: HeldOut | None) -> str | None:
    """The live version misses these rows so far that they mean something else than its own did."""
    scored, constant = rows.scored, rows.scored.constant()
    live_score, new_score, constant_score = map(scored.score, (rows.live, rows.new, constant))
    matters = live_score - new_score > _NEGLIGIBLE * constant_score
    if matters and scored.is_worse(rows.live, rows.new, _SLIGHT_MARGIN):
        misses = (
            f"on this file, the {scored.measure} of live version {live.version} "
            f"is {number_text(live_score)}"
        )
        # A version that learned from a few rows may always have been poor.
        was_as_poor = record and record.score / _AS_POOR < live_score < record.score * _AS_POOR
        if live_score > _FAR_WORSE * new_score and not was_as_poor:
            return f"{misses}, and this version's {number_text(new_score)}: {_CHANGED}"
        was_useful = record is None or record.relative_loss < 1
        if was_useful and scored.is_worse(rows.live, constant, _SLIGHT_MARGIN):
            return f"{misses}, worse than a constant's {number_text(constant_score)}: {_CHANGED}"
    return _other_total(rows, live)


def _other_total(rows: _Rows, live: Predictor) -> str | None:
    """A target that is mostly zero can grow fivefold with hardly a change in the scores."""
    truth, weights = rows.scored.truth, rows.scored.weights
    if live.manifest.predicts != "mean" or truth.min() < 0:
        return None
    predicted = float(np.average(rows.live[:, 0], weights=weights))
    actual = float(np.average(truth, weights=weights))
    standard_error = scores.standard_error(truth - rows.live[:, 0], weights)
    is_near = actual / _FAR_OFF_TOTAL < predicted < actual * _FAR_OFF_TOTAL
    if is_near or Difference(abs(actual - predicted), standard_error).low <= 0:
        return None
    return (
        f"live version {live.version} predicts a mean of {number_text(predicted)} for this file, "
        f"whose mean is {number_text(actual)}: {_CHANGED}"
    )


def _poorer_file(rows: _Rows, live: Predictor, record: HeldOut) -> str | None:
    """The live version fails on these rows, and learning from them does not win its score back.

    After honest drift, it does.
    """
    scored = rows.scored
    live_score, new_score = scored.score(rows.live), scored.score(rows.new)
    if new_score <= record.score or not scored.is_worse(rows.live, rows.new, _NEGLIGIBLE):
        return None
    share, standard_error = scored.relative_loss(rows.new)
    both_errors = math.hypot(standard_error, record.standard_error)
    rise = Difference(share - record.relative_loss, both_errors)
    if rise.low <= 0 or rise.value <= max(_SLIGHT_MARGIN * record.relative_loss, _NEGLIGIBLE):
        return None
    return (
        f"this file tells less of the target than that of live version {live.version} did: the "
        f"held-out {scored.measure} was {number_text(record.score)} and is now "
        f"{number_text(new_score)}, and the live version has {number_text(live_score)} on it; "
        "a column may be damaged"
    )
