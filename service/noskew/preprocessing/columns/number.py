"""Fields of plain numbers, which may also be a few known ones, such as a count of cylinders."""

import math
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from noskew.errors import shown
from noskew.preprocessing.batch import GAP, Values
from noskew.preprocessing.columns.base import ColumnType, Reading, UnusualCell
from noskew.schema import Feature, category_key
from noskew.tables.notation import PLAIN_NUMBER, is_gap, truth_value

_NUMERIC = {int, float}
_NUMERIC_OR_NULL = {int, float, type(None)}


def number(cell: object) -> float | None:
    """The cell's number, GAP if it is null or marks an empty cell, or else None, as for NaN."""
    if isinstance(cell, str):
        if not PLAIN_NUMBER.fullmatch(cell.strip()):
            return GAP if is_gap(cell) and "nan" not in cell.lower() else None
    elif cell is None:
        return GAP
    elif isinstance(cell, bool) or not isinstance(cell, Real | Decimal):
        return None
    try:
        value = float(cell)
    except (OverflowError, ValueError):
        return None
    return value if math.isfinite(value) else None


def plain_numbers(cells: Sequence[Any]) -> Values | None:
    """A shortcut for cells that are all finite numbers or null."""
    kinds = set(map(type, cells))
    if not kinds <= _NUMERIC_OR_NULL:
        return None
    try:
        values = np.array(cells, np.float64)
    except OverflowError:
        return None
    gaps = 0 if kinds <= _NUMERIC else cells.count(None)
    return values if np.count_nonzero(np.isfinite(values)) == len(cells) - gaps else None


def number_text(value: float) -> str:
    """1, 1.0 and "1" are the same text."""
    return str(int(value)) if value == int(value) else repr(float(value))


class NumberType(ColumnType):
    json_cell: ClassVar[Any] = float | None
    is_plain_number = takes_numbers = True

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature)
        self.scalar = "integer" if feature.type == "integer" else "number"
        self._is_zero_or_one = set(feature.categories or feature.range or ()) == {0, 1}

    def word_as_number(self, word: str) -> float | None:
        """What a word means in this field of numbers: a missing value, 0 or 1, or nothing."""
        if category_key(word) in self._missing_words:
            return GAP
        truth = truth_value(word) if self._is_zero_or_one else None
        return None if truth is None else float(truth)

    def read_cell(self, cell: Any) -> Any:
        value = number(cell)
        if value is None and isinstance(cell, str | bool | np.bool_):
            value = self.word_as_number(str(cell))
        if value is None:
            raise UnusualCell("not_a_number", f"must be a finite number, not {shown(cell)}")
        return value

    def read(self, cells: Sequence[Any] | Values) -> Reading:
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64), (), ()
        values = plain_numbers(cells)
        return self._read_each(self.read_cell, cells) if values is None else (values, (), ())

    def typical_values(self) -> Any:
        return float(self.typical or 0)
