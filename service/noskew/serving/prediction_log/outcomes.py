"""Reads a user's table of ids and true values, for the join with the log."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import msgspec
import numpy as np

from noskew.errors import InvalidInput, NoskewError, TooLarge, listing, shown
from noskew.predictor.predictor import Predictor
from noskew.predictor.table_input import expected_of
from noskew.predictor.truth import BLOCK_CHARACTERS, TruthColumn, find_column
from noskew.preprocessing.batch import UNSEEN
from noskew.serving.prediction_log.lines import as_texts
from noskew.tables.options import Expected, ReadOptions
from noskew.tables.reader import open_table
from noskew.tables.table import Table


class _Outcome(msgspec.Struct, gc=False):
    id: str | None
    truth: float | str | None  # a number, or the name of a class


def convert(path: Path, predictor: Predictor, options: ReadOptions, out: IO[bytes]) -> list[str]:
    """Write each row as a JSON line of `id` and `truth`. Returns notes for the user."""
    manifest = predictor.manifest
    expected = Expected(["_id", manifest.target], expected_of(manifest).categories)
    try:
        with ExitStack() as stack:
            table = open_table(path, expected, options, stack)
            notes = _convert(table, predictor, out)
    except (InvalidInput, TooLarge) as error:
        raise NoskewError(f"{path}: {error}") from None
    return [*table.notes.values(), *notes]


def _convert(table: Table, predictor: Predictor, out: IO[bytes]) -> list[str]:
    id_place, truth_place, notes = _places(table.header, predictor.manifest.target)
    column = TruthColumn(predictor.manifest, table, truth_place)
    encoder, classes = msgspec.json.Encoder(), predictor.labels.text
    misfits = 0
    for block in table.blocks(BLOCK_CHARACTERS):
        misfits += len(block.misfits)
        fitting = block.without_misfits()
        cells = fitting.columns[truth_place]
        values = column.read(cells)
        truths: list[Any] = values.tolist()
        if classes:
            for row in np.flatnonzero(~np.isnan(values)).tolist():
                is_known = truths[row] != UNSEEN
                truths[row] = classes[int(truths[row])] if is_known else str(cells[row]).strip()
        ids = as_texts(fitting.columns[id_place])
        out.write(encoder.encode_lines(map(_Outcome, ids, truths)))
    if misfits:
        notes.append(f"{misfits:,} rows do not fit the header, and are left out")
    return notes + column.notes


def _places(header: Sequence[str], target: str) -> tuple[int, int, list[str]]:
    """Where the ids and the true values stand. Of just two columns, one name is enough."""
    id_place, truth_place = find_column(header, "_id"), find_column(header, target)
    notes = []
    if len(header) == 2 and id_place is not None and truth_place is None:
        truth_place = 1 - id_place
        notes.append(f"the column {shown(header[truth_place])} is taken for {shown(target)}")
    elif len(header) == 2 and truth_place is not None and id_place is None:
        id_place = 1 - truth_place
        notes.append(f"the column {shown(header[id_place])} is taken for _id")
    if id_place is None or truth_place is None:
        raise InvalidInput(
            f"it needs the columns '_id' and {shown(target)}, and has {listing(header)} "
            "(if those are no names, pass --columns)"
        )
    return id_place, truth_place, notes
