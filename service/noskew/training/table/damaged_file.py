"""Tells a damaged file from one that a retrain should learn. Each check returns its objection.

On a damaged file the live version is the worse one, so a plain comparison would prefer the model
that has learned the damage.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import rel_entr

from noskew.artifact.manifest import HeldOut
from noskew.errors import shown
from noskew.predictor import scores
from noskew.predictor.predictor import Predictor
from noskew.predictor.scores import Difference, number_text
from noskew.training import parity
from noskew.training.data.dataset import Dataset
from noskew.training.table.compared_rows import (
    ComparedRows,
)
from noskew.training.table.manifest_fields import as_sent

NEGLIGIBLE = 0.01
_MARGIN = 0.05  # of a score
_FAR_WORSE = 5
_AS_POOR = 1.5
_FAR_OFF_TOTAL = 3
_RELIED_ON = 0.1  # the share by which shuffling a field should raise the live version's loss
_MOST_ROWS = 5000
_MOST_CELLS = 50_000_000  # to serve, for all fields' shuffles together
_CHANGED = "a column may be damaged, or units or labels have changed, which its clients must follow"


def other_file(rows: ComparedRows, live: Predictor, record: HeldOut | None) -> str | None:
    """The live version misses these rows so far that they mean something else than its own did."""
    scored, constant = rows.scored, rows.scored.constant()
    live_score, new_score, constant_score = map(scored.score, (rows.live, rows.new, constant))
    matters = live_score - new_score > NEGLIGIBLE * constant_score
    if matters and scored.is_worse(rows.live, rows.new, _MARGIN):
        misses = (
            f"on this file, the {scored.measure} of live version {live.version} "
            f"is {number_text(live_score)}"
        )
        # A version that learned from a few rows may always have been poor.
        was_as_poor = record and record.score / _AS_POOR < live_score < record.score * _AS_POOR
        if live_score > _FAR_WORSE * new_score and not was_as_poor:
            return f"{misses}, and this version's {number_text(new_score)}: {_CHANGED}"
        was_useful = record is None or record.relative_loss < 1
        if was_useful and scored.is_worse(rows.live, constant, _MARGIN):
            return f"{misses}, worse than a constant's {number_text(constant_score)}: {_CHANGED}"
    return _other_total(rows, live)


def _other_total(rows: ComparedRows, live: Predictor) -> str | None:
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


def poorer_file(rows: ComparedRows, live: Predictor, record: HeldOut) -> str | None:
    """The live version fails on these rows, and learning from them does not win its score back.

    After honest drift, it does.
    """
    scored = rows.scored
    live_score, new_score = scored.score(rows.live), scored.score(rows.new)
    if new_score <= record.score or not scored.is_worse(rows.live, rows.new, NEGLIGIBLE):
        return None
    share, standard_error = scored.relative_loss(rows.new)
    both_errors = math.hypot(standard_error, record.standard_error)
    rise = Difference(share - record.relative_loss, both_errors)
    if rise.low <= 0 or rise.value <= max(_MARGIN * record.relative_loss, NEGLIGIBLE):
        return None
    return (
        f"this file tells less of the target than that of live version {live.version} did: the "
        f"held-out {scored.measure} was {number_text(record.score)} and is now "
        f"{number_text(new_score)}, and the live version has {number_text(live_score)} on it; "
        "a column may be damaged"
    )


def useless_field(
    rows: ComparedRows, live: Predictor, record: HeldOut, dataset: Dataset
) -> str | None:
    """The live version relies on a field that tells nothing in this file.

    Shuffling a sound field raises a model's loss by as much as it moves the answers. Shuffling one
    that is noise already moves them too, but costs nothing.
    """
    has_failed = rows.scored.score(rows.live) > (1 + _MARGIN) * record.score
    if not has_failed or not rows.scored.is_worse(rows.live, rows.new, NEGLIGIBLE):
        return None
    random = np.random.default_rng(0)
    count = int(np.clip(_MOST_CELLS // live.manifest.width**2, 200, _MOST_ROWS))
    rows = rows.only(random.permutation(len(rows.positions))[:count])
    scored = replace(rows.scored, measure="log loss" if dataset.classes else "RMSE")
    frame = as_sent(dataset, rows.positions)
    usual = parity.serve(live, frame).outputs.astype(np.float64)
    usual_losses = scored.losses(usual)
    for name in live.reader.names:
        shuffled = frame.copy(deep=False)
        shuffled[name] = random.permutation(frame[name].to_numpy())
        moved = parity.serve(live, shuffled).outputs.astype(np.float64)
        distances = rel_entr(usual, moved.clip(1e-12)) if dataset.classes else (usual - moved) ** 2
        expected_rise = distances.sum(axis=1).mean()
        rises = scored.losses(moved) - usual_losses
        rise = Difference(rises.mean(), scores.standard_error(rises))
        if expected_rise > _RELIED_ON * usual_losses.mean() and rise.high < expected_rise / 2:
            return (
                f"live version {live.version} relies on {shown(name)}, which tells little or "
                "nothing of the target in this file: the column may be damaged"
            )
    return None
