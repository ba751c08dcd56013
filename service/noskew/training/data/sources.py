"""Reads a user's table, in any of its formats, into columns of text and numbers."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.errors import InvalidInput, NoskewError
from noskew.tables import notation
from noskew.tables.reader import Reader, find_header

Cell = str | float  # a gap is ""
_BLOCK = 1 << 22


@dataclass(frozen=True)
class Column:
    """Each distinct cell is held, and later judged, once."""

    name: str
    cells: list[Cell]
    codes: NDArray[np.intp]  # each row's cell
    mark: notation.Mark | None = "."

    def numbers(self) -> list[float | str | None]:
        """For each distinct cell its number, None for a gap, or else its text."""
        texts = iter(notation.read_numbers([cell for cell in self.cells if isinstance(cell, str)], self.mark))
        return [next(texts) if isinstance(cell, str) else cell for cell in self.cells]


@dataclass(frozen=True)
class Source:
    columns: list[Column]
    lines: NDArray[np.intp]  # where each row stands in the file
    unit: str = "line"


def read(path: Path, wanted: Sequence[str]) -> Source:
    """`wanted` are names by which the header is told from a title."""
    with path.open("rb") as file:
        start = file.read(64)
    try:
        if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            source = _workbook(path, wanted)
        elif start.startswith(b"PAR1"):
            source = _parquet(path)
        elif start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
            source = _json_lines(path)
        else:
            source = _delimited(path, wanted)
    except InvalidInput as error:
        raise NoskewError(f"{path}: {error}") from None
    if not len(source.lines):
        raise NoskewError(f"{path} has no rows under its header")
    return source


def _cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return str(value)
    if isinstance(value, int | float | Decimal):
        return float(value) if -(2**53) < value < 2**53 or isinstance(value, float) else str(value)
    return str(value)


def _source(
    names: Iterable[str], columns: Iterable[Any], lines: Sequence[int], unit: str, delimiter: str = ","
) -> Source:
    found = [pd.factorize(np.asarray(column, object)) for column in columns]
    samples = [[cell for cell in cells.tolist() if isinstance(cell, str)] for _, cells in found]
    marks = notation.DecimalMarks(delimiter).of(samples)
    listed = [
        Column(name.strip(), cells.tolist(), codes, mark)
        for name, (codes, cells), mark in zip(names, found, marks, strict=True)
    ]
    return Source(listed, np.array(lines), unit)


def _delimited(path: Path, wanted: Sequence[str]) -> Source:
    blocks, lines = [], []
    with path.open("rb") as file:
        reader = Reader(file, wanted)
        width = len(reader.header)
        for block in reader.blocks(_BLOCK):
            rows = reader.rows(block)
            for row, line in zip(rows.cells, rows.lines, strict=True):
                if len(row) != width:
                    if reason := reader.misfit(row):
                        raise InvalidInput(f"line {line} {reason}")
                    row[:] = (row + [""] * width)[:width]
            blocks.append(np.array(rows.cells, object).reshape(-1, width))
            lines += rows.lines
    table = np.concatenate(blocks) if blocks else np.empty((0, width), object)
    return _source(reader.header, table.T, lines, "line", reader.delimiter)


def _workbook(path: Path, wanted: Sequence[str]) -> Source:
    """The first sheet that has the wanted names."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        sheets = [book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in book.sheet_names]
    except CalamineError as error:
        raise InvalidInput(f"this is not a workbook that can be read: {error}") from None
    headers = [find_header([list(map(_title, row)) for row in sheet[:60]], wanted) for sheet in sheets]
    best = max(range(len(sheets)), key=lambda at: (headers[at][0][0], bool(sheets[at])))
    sheet, start = sheets[best], headers[best][1]
    if not sheet:
        raise InvalidInput("the workbook is empty")
    kept = [at for at in range(start + 1, len(sheet)) if any(str(cell).strip() for cell in sheet[at])]
    columns = ([_cell(sheet[at][place]) for at in kept] for place in range(len(sheet[start])))
    return _source(map(_title, sheet[start]), columns, [at + 1 for at in kept], "row")


def _title(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _parquet(path: Path) -> Source:
    import pyarrow as pa
    from pyarrow import parquet

    try:
        table = parquet.read_table(path)
    except pa.ArrowException as error:
        raise InvalidInput(f"this is not a Parquet file that can be read: {error}") from None
    # By way of text, a float32 0.1 stays 0.1.
    exact = (x.cast(pa.string()).cast(pa.float64()) if pa.types.is_float32(x.type) else x for x in table.columns)
    columns = (list(map(_cell, column.to_pylist())) for column in exact)
    return _source(table.column_names, columns, range(1, len(table) + 1), "row")


def _json_lines(path: Path) -> Source:
    records, lines = [], []
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.strip():
                try:
                    records.append(record := json.loads(line))
                except (ValueError, RecursionError) as error:
                    raise InvalidInput(f"line {number} is not JSON: {getattr(error, 'msg', error)}") from None
                if not isinstance(record, dict):
                    raise InvalidInput(f"line {number} is not a JSON object")
                lines.append(number)
    names = list(dict.fromkeys(name for record in records for name in record))
    return _source(names, ([_cell(record.get(name)) for record in records] for name in names), lines, "line")
