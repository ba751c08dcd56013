"""A user's table in memory, in which each distinct cell of a column is held and read once."""

import difflib
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.errors import InvalidInput, NoskewError, TooLarge, listing, shown
from noskew.schema import name_key
from noskew.tables.number_format import NumberFormat
from noskew.tables.options import Expected, ReadOptions
from noskew.tables.reader import open_table
from noskew.tables.survey import number_formats
from noskew.tables.table import Cell, Table

_BLOCK_CHARACTERS = 1 << 20
_MISFITS_LISTED = 10


@dataclass(frozen=True)
class SourceColumn:
    name: str
    cells: list[Cell]  # the distinct ones
    codes: NDArray[np.intp]  # each row's cell
    number_format: NumberFormat
    numbers: NDArray[np.float64]  # of each distinct cell; NaN if it is missing or refused
    refusals: dict[Cell, str]  # why a cell is no number
    # Once its units are read: their names, the commonest first, and each distinct cell's place.
    units: Sequence[str] = ()
    unit_places: NDArray[np.intp] | None = None


@dataclass(frozen=True)
class Source:
    columns: list[SourceColumn]
    positions: NDArray[np.intp]  # where each row stands in the file
    unit: str  # "line" or "row"
    notes: list[str]  # the reader's decisions
    misfits: list[str]  # on the rows that do not fit the header, and are not among the columns

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]


def read(path: Path | Table, expected: Expected, options: ReadOptions) -> Source:
    if isinstance(path, Table):
        return _load(path)
    try:
        with ExitStack() as stack:
            source = _load(open_table(path, expected, options, stack))
    except (InvalidInput, TooLarge) as error:
        raise NoskewError(f"{path}: {error}") from None
    if not len(source.positions) and not source.misfits:
        raise NoskewError(f"{path} has no rows under its header")
    return source


def _load(table: Table) -> Source:
    formats = number_formats(table, dict.fromkeys(range(len(table.header))))
    cells: list[list[Cell]] = [[] for _ in table.header]
    positions: list[int] = []
    misfits: list[str] = []
    for block in table.blocks(_BLOCK_CHARACTERS):
        for row, reason in block.misfits.items():
            misfits.append(f"{table.unit} {block.positions[row]} {reason}")
        fitting = block.without_misfits()
        positions += fitting.positions
        for column, more in zip(cells, fitting.columns, strict=True):
            column += more
    if len(misfits) > _MISFITS_LISTED:
        rest = len(misfits) - _MISFITS_LISTED
        misfits[_MISFITS_LISTED:] = [f"{rest:,} more rows do not fit the header"]
    columns = []
    for place, name in enumerate(table.header):
        codes, found = pd.factorize(np.array(cells[place], object))
        distinct = found.tolist()
        numbers, refusals = formats[place].read(distinct)
        columns.append(SourceColumn(name, distinct, codes, formats[place], numbers, refusals))
    notes = list(table.notes.values())
    return Source(columns, np.array(positions, np.intp), table.unit, notes, misfits)


def place_of(name: str, names: Sequence[str]) -> int | None:
    """Where a column stands, however the file spells its name."""
    found = [at for at, each in enumerate(names) if each == name]
    found = found or [at for at, each in enumerate(names) if name_key(each) == name_key(name)]
    if len(found) > 1:
        count = len(found)
        raise NoskewError(f"the file has {count} columns named {shown(name)}: rename all but one")
    return found[0] if found else None


def required(name: str, names: Sequence[str]) -> int:
    place = place_of(name, names)
    if place is None:
        near = difflib.get_close_matches(name, names, n=1)
        columns = f"its columns are {listing(names, 100)} (if those are no names, pass --columns)"
        hint = f"did you mean {shown(near[0])}?" if near else columns
        raise NoskewError(f"the file has no column {shown(name)}; {hint}")
    return place
