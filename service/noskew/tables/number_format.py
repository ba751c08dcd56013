"""Reads a column's cells as numbers, in the format that was decided for the whole file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.tables import notation
from noskew.tables.notation import Mark, WrittenNumber
from noskew.tables.options import ReadOptions
from noskew.tables.table import Cell

NOT_A_NUMBER = "is not a number"
AMBIGUOUS = "is ambiguous: its mark may set apart decimals or thousands"
_PLAIN_CHARACTERS = str.maketrans("", "", "0123456789+-.eE, ")


@dataclass
class NumberFormat:
    """How one column writes its numbers."""

    options: ReadOptions
    mark: Mark | None = "."  # None where nothing shows which it is
    # Where cells such as 340,324 depend on the mark, 98,00 is a slip and not another notation.
    is_strict: bool = False
    is_percent: bool = False
    currency: str = ""
    doubt: str | None = None  # why the column cannot be read as numbers without an option
    note: str | None = None  # a decision that the user should hear of

    def read(self, cells: Sequence[Cell]) -> tuple[NDArray[np.float64], dict[Cell, str]]:
        """The values, with NaN where there is none, and the reason for each refused cell."""
        values = self._read_plain(cells)
        if values is not None:
            return values, {}
        known = {cell: self._read_cell(cell) for cell in dict.fromkeys(cells)}
        refusals = {cell: found for cell, found in known.items() if isinstance(found, str)}
        known.update(dict.fromkeys(refusals, math.nan))
        return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells)), refusals

    def _read_plain(self, cells: Sequence[Any]) -> NDArray[np.float64] | None:
        """A shortcut for cells that are all bare numbers or empty."""
        if self.is_percent:
            return None
        try:
            text = "\n".join(cells)
        except TypeError:  # not all are text
            return None if str in map(type, cells) else np.array(cells, np.float64)
        if any(mark in text for mark in notation.MARKS if mark != self.mark):
            return None
        text = text.replace(",", ".").replace("\n", ",")
        if text.translate(_PLAIN_CHARACTERS) or text.count(",") != len(cells) - 1:
            return None
        try:
            return np.array([float(cell) if cell else math.nan for cell in text.split(",")])
        except ValueError:
            return None

    def _read_cell(self, cell: Cell) -> float | str:
        """The number, NaN for a missing value, or the reason why the cell is refused."""
        if not isinstance(cell, str):
            return self._other_unit("", cell) or float(cell)
        number = notation.parse_number(cell)
        if number is None:
            is_missing = notation.is_gap(cell) or notation.is_placeholder(cell)
            return math.nan if is_missing else NOT_A_NUMBER
        value = self._value(number)
        if isinstance(value, str):
            return value
        return self._other_unit(number.unit, value) or value

    def _value(self, number: WrittenNumber) -> float | str:
        if self.mark in number.values:
            return number.values[self.mark]
        if number.is_ambiguous:
            return f"{AMBIGUOUS}; {decimal_advice(self.options)}"
        mark, value = next(iter(number.values.items()))
        if self.is_strict and len(number.values) == 1:
            reason = "is not written like the other numbers of its column"
            if self.options.decimal:
                return f"does not fit {self.options.spell('decimal', self.options.decimal)}"
            if self.mark is None:
                return reason
            return f"{reason} (if they are all so, pass {self.options.spell('decimal', mark)})"
        return value

    def _other_unit(self, unit: str, value: float) -> str | None:
        """A bare number may stand among sums of money, and a bare zero among percentages."""
        if unit == "%":
            return None if self.is_percent else "is a percentage, unlike the rest of its column"
        if self.is_percent:
            return "is not a percentage, unlike the rest of its column" if value else None
        self.currency = self.currency or unit
        if unit and unit != self.currency:
            return f"is in another currency than the {self.currency} of its column"
        return None


def decimal_advice(options: ReadOptions) -> str:
    point, comma = (options.spell("decimal", mark) for mark in notation.MARKS)
    return f"pass {point} if decimals are written as in 1.5, or {comma} if as in 1,5"
