"""An open table, whatever its format: a header, and blocks of rows under it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from noskew.tables.notation import Mark
from noskew.tables.options import ReadOptions, too_large, unreadable

Cell = str | int | float  # an empty cell is "", and a date is ISO text
MAX_COLUMNS = 10_000
_CHARACTERS_PER_CELL = 8
_EXACT = 2.0**53  # a float would round larger whole numbers, so they become text


@dataclass
class Block:
    """Some rows, column by column."""

    columns: Sequence[Sequence[Cell]]
    positions: Sequence[int]  # each row's line or row number in the file
    misfits: dict[int, str] = field(default_factory=dict)  # why a row does not fit the header
    arrow: Any = None  # the rows as a Parquet file has them

    def without_misfits(self) -> "Block":
        if not self.misfits:
            return self
        kept = [row for row in range(len(self.positions)) if row not in self.misfits]
        columns = [[column[row] for row in kept] for column in self.columns]
        return Block(columns, [self.positions[row] for row in kept])


class Table(ABC):
    unit = "row"  # what messages call a position
    separator: str | None = None
    usual_mark: Mark | None = None  # the decimal mark that the format implies

    def __init__(self, header: Sequence[str], options: ReadOptions) -> None:
        if len(header) > MAX_COLUMNS:
            raise unreadable(f"the file has more than {MAX_COLUMNS:,} columns")
        self.header = list(header)
        self.options = options
        self.notes: dict[str, str] = {}  # the decisions that the user should hear of, by topic

    @abstractmethod
    def blocks(self, size: int) -> Iterator[Block]:
        """From the first row on, about `size` characters at a time. Use one iterator at a time."""

    def share_read(self) -> float:
        """How far the latest iterator has come, from 0 to 1, where the format can tell."""
        return 0.0

    def _rows_in(self, size: int) -> int:
        return max(1, size // (_CHARACTERS_PER_CELL * max(1, len(self.header))))


def check_cell_count(count: int, options: ReadOptions) -> None:
    """Short rows are filled up with empty cells, which is one more way for a file to inflate."""
    if options.max_bytes is not None and count > options.max_bytes:
        raise too_large(options.max_bytes)


def to_cells(values: Iterable[Any]) -> list[Cell]:
    """The values of a typed format as cells."""
    return [
        value if type(value) in (float, int) and -_EXACT < value < _EXACT else _to_cell(value)
        for value in values
    ]


def _to_cell(value: Any) -> Cell:
    if isinstance(value, str):
        return value
    if value is None or value != value:
        return ""
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return value if isinstance(value, float) else str(value)
