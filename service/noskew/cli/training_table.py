"""Writes logged rows and their outcomes as a table that `noskew train` takes."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from typing import Any

import orjson

from noskew.cli.scored_file import output_file
from noskew.errors import NoskewError, shown
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.columns.number import number
from noskew.progress import say
from noskew.serving.prediction_log.history import TrainingRow
from noskew.tables import writer
from noskew.tables.table import Block

Columns = list[Sequence[Any]]


def write_training_table(
    live: Predictor, blocks: Iterator[list[TrainingRow]], output: str, has_target: bool
) -> None:
    """Its columns are `_id`, the live version's fields, and the target."""
    manifest = live.manifest
    names = ["_id", *live.reader.names]
    types: list[type] = [str, *(float if x.is_plain_number else str for x in live.reader.types)]
    if has_target:
        names.append(manifest.target)
        types.append(str if manifest.classes else float)
    written = left_out = 0
    with output_file(output) as (file, typed_writer), ExitStack() as stack:
        typed = stack.enter_context(closing(typed_writer(file, names))) if typed_writer else None
        if not typed:
            file.write(_csv([[name] for name in names]))
        for rows in blocks:
            columns = _columns(live, rows)[: len(names)]
            written += len(columns[0])
            left_out += len(rows) - len(columns[0])
            if typed:
                typed.write(list(map(_of_type, columns, types)), types)
            elif columns[0]:
                _refuse_changed_levels(live, columns)
                file.write(_csv(columns))
        if left_out:
            say(f"{left_out:,} rows are left out: their version lacked a field of the live version")
        if not written:
            raise NoskewError("there are no rows to write")
    say(f"{output}: {written:,} rows" + ("" if has_target else "; --outcomes would add the target"))


def _columns(live: Predictor, rows: list[TrainingRow]) -> Columns:
    names = live.reader.names
    required = set(names)
    complete = []
    for record_id, text, truth in rows:
        fields = orjson.loads(text)
        if fields.keys() >= required:
            complete.append((record_id, *map(fields.get, names), truth))
    return list(zip(*complete, strict=True)) or [()] * (len(names) + 2)


def _of_type(cells: Sequence[Any], kind: type) -> Sequence[Any]:
    """An earlier version may have taken text in a field that takes numbers now."""
    if kind is float and str in map(type, cells):
        values = map(number, cells)
        return [value if value == value else None for value in values]
    return cells


def _refuse_changed_levels(live: Predictor, columns: Columns) -> None:
    """CSV gets an apostrophe before what a spreadsheet would run. Training would learn that."""
    has_levels = [False, *(each.categories is not None for each in live.manifest.features), True]
    for cells, is_checked in zip(columns, has_levels, strict=False):
        for cell in set(cells) if is_checked else ():
            if isinstance(cell, str) and writer.cell(cell).count("'") > cell.count("'"):
                raise NoskewError(
                    f"a spreadsheet would take {shown(cell)} for a formula, so CSV cannot hold it "
                    "as it is: name the output .parquet or .xlsx"
                )


def _csv(columns: Columns) -> bytes:
    cells = [["" if cell is None else cell for cell in column] for column in columns]
    lines = writer.lines(Block(cells, range(len(cells[0]))))
    return "\n".join([*lines, ""]).encode()
