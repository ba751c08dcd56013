"""Finds a reason why a retrained model should not replace the live version."""

from dataclasses import replace

import numpy as np

from noskew.artifact.manifest import HeldOut
from noskew.predictor.predictor import Predictor
from noskew.predictor.scores import Measure, Numbers, number_text
from noskew.progress import say
from noskew.training import parity
from noskew.training.data.dataset import Dataset
from noskew.training.table import damaged_file, held_out
from noskew.training.table.compared_rows import (
    ComparedRows,
    compared_rows,
    measure_of,
    of_live_classes,
)
from noskew.training.table.manifest_fields import as_sent

# Shares of a score. A held-out fit has seen only four fifths of its file, which costs up to this.
_MARGIN = 0.1
_MARGIN_ON_LEARNED_ROWS = 0.2  # how closely a model fits the rows it knows varies more
_SAME_FILE = 0.9  # a file with this share of the live version's rows may be its file, or that grown
_SHRUNK_FILE = 0.5


def objection(live: Predictor, new: Predictor, dataset: Dataset, outputs: Numbers) -> str | None:
    """`outputs` has the new version's held-out answer to every row of the data set."""
    rows = compared_rows(live, dataset, outputs)
    if rows is None:
        say(f"warning: live version {live.version} can answer too few rows to be compared with")
        return None
    record, measure = live.manifest.held_out, measure_of(new.manifest)
    # Later rows and new entities are harder than random ones, so such answers are not alike.
    is_split_alike = not live.manifest.split or live.manifest.split.kind == dataset.split.kind
    size = len(outputs) / max(1, sum(live.manifest.rows.values()))  # against the live one's file
    if record and is_split_alike:
        return _by_record(rows, live, record, dataset, measure, size)

    compared, margin = rows, _MARGIN
    if size >= _SAME_FILE:
        # The live version may know any of these rows. So does the new one, as it is published.
        served = parity.serve(new, as_sent(dataset, rows.positions)).outputs
        compared = replace(rows, new=of_live_classes(served, live.manifest))
        margin = _MARGIN_ON_LEARNED_ROWS
    return _worse_model(compared, live, measure, margin, size) or damaged_file.other_file(
        rows, live, None
    )


def _by_record(
    rows: ComparedRows,
    live: Predictor,
    record: HeldOut,
    dataset: Dataset,
    measure: Measure,
    size: float,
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
        or damaged_file.other_file(rows, live, record)
        or damaged_file.useless_field(usual, live, record, dataset)
        or damaged_file.poorer_file(usual, live, record)
    )


def _worse_model(
    rows: ComparedRows, live: Predictor, measure: Measure, margin: float, size: float
) -> str | None:
    if len(rows.new) < 2:
        return None
    scored = replace(rows.scored, measure=measure)
    new_score, live_score = scored.score(rows.new), scored.score(rows.live)
    new_text, live_text = number_text(new_score), number_text(live_score)
    on_rows = f"on the same {len(rows.new):,} rows"
    say(f"{measure} {on_rows}: this version {new_text}, live version {live_text}")
    negligible = damaged_file.NEGLIGIBLE * scored.score(scored.constant())
    if new_score - live_score <= max(margin * live_score, negligible):
        return None
    than = f"than the {live_text} of live version {live.version} {on_rows}"
    if scored.is_worse(rows.new, rows.live, margin, rows.fingerprints):
        return f"its {measure} of {new_text} is clearly worse {than}"
    # A file that was cut short has too few rows to prove anything, so the doubt is against it.
    if size < _SHRUNK_FILE:
        return f"it has far fewer rows, and its {measure} of {new_text} is worse {than}"
    return None
