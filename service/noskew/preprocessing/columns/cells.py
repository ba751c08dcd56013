"""Reads single values: what counts as a number, a missing value or a known category."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from noskew.errors import Finding, shown
from noskew.preprocessing.batch import GAP, UNSEEN, Values
from noskew.schema import TEXTUAL, Feature, category_key
from noskew.tables.notation import PLAIN_NUMBER, is_gap, spelling, truth_value

_NUMERIC = {int, float}
_NUMERIC_OR_NULL = {int, float, type(None)}
_TEXT_OR_NULL = {str, type(None)}
_PADDED = re.compile(r"[+-]?0\d")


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


def _read_each(
    read: Callable[[Any], float | None], cells: Sequence[Any]
) -> tuple[Values, list[int]]:
    found = list(map(read, cells))
    unreadable = [row for row, value in enumerate(found) if value is None] if None in found else []
    return np.array(found, np.float64), unreadable


def numbers(
    cells: Sequence[Any], read: Callable[[Any], float | None] = number
) -> tuple[Values, list[int]]:
    """The cells' numbers, and the rows that hold none."""
    kinds = set(map(type, cells))
    if kinds <= _NUMERIC_OR_NULL:
        try:
            values = np.array(cells, np.float64)
            gaps = 0 if kinds <= _NUMERIC else cells.count(None)
            if np.count_nonzero(np.isfinite(values)) == len(cells) - gaps:
                return values, []
        except OverflowError:
            pass
    return _read_each(read, cells)


def number_text(value: float) -> str:
    """1, 1.0 and "1" name the same category."""
    return str(int(value)) if value == int(value) else repr(float(value))


class Cells:
    """Reads the values of one feature."""

    def __init__(self, feature: Feature) -> None:
        self.name = feature.name
        self.is_text = feature.type in TEXTUAL
        self._missing_words = set(map(category_key, feature.missing_words))
        self._is_zero_or_one = set(feature.categories or feature.range or ()) == {0, 1}

        levels = list(map(str, feature.categories or [])) if self.is_text else []
        self._exact = dict.fromkeys(map(str, feature.rare), float(len(levels)))
        self._exact.update((level, float(position)) for position, level in enumerate(levels))
        folded = defaultdict(set)
        for level, position in self._exact.items():
            folded[category_key(level)].add(position)
        # Levels that differ only in case, such as `A` and `a`, must be spelled exactly.
        self._folded = {key: min(found) for key, found in folded.items() if len(found) == 1}
        # A field of two levels such as Yes and No takes any way to write true and false.
        by_truth = {truth_value(level): position for level, position in self._exact.items()}
        is_boolean = len(self._exact) == 2 and by_truth.keys() == {True, False}
        self._by_truth = by_truth if is_boolean else {}

    def word_as_number(self, word: str) -> float | None:
        """What a word means in this field of numbers: a missing value, 0 or 1, or nothing."""
        if category_key(word) in self._missing_words:
            return GAP
        truth = truth_value(word) if self._is_zero_or_one else None
        return None if truth is None else float(truth)

    def _number(self, cell: object) -> float | None:
        value = number(cell)
        if value is None and isinstance(cell, str | bool | np.bool_):
            return self.word_as_number(str(cell))
        return value

    def position(self, cell: object) -> float | None:
        """Where a text category stands among the known ones, or None if the cell is no category."""
        if isinstance(cell, str | bool | np.bool_):
            text = str(cell)
            found = self._known(text)
            if found is not None:
                return found
            if is_gap(text):
                return GAP
            value = number(text)
            if value is None or _PADDED.match(text.strip()):
                return UNSEEN
        else:
            value = number(cell)
            if value is None or math.isnan(value):
                return value
        # From 2**53 on, a float no longer tells whole numbers apart.
        found = self._known(number_text(value) if abs(value) < 2**53 else str(cell))
        return UNSEEN if found is None else found

    def _known(self, text: str) -> float | None:
        if text in self._exact:
            return self._exact[text]
        found = self._folded.get(category_key(text))
        if found is None:
            found = self._exact.get(spelling(text), self._by_truth.get(truth_value(text)))
        return found

    def read(self, cells: Sequence[Any] | Values) -> tuple[Values, list[Finding]]:
        """The values, and the errors of cells that have none.

        In an array, unlike in a list, NaN is a missing value.
        """
        if isinstance(cells, np.ndarray):
            if self.is_text:
                return self.read([None if cell != cell else cell for cell in cells.tolist()])
            return cells.astype(np.float64), []
        if not self.is_text:
            values, unreadable = numbers(cells, self._number)
        elif set(map(type, cells)) <= _TEXT_OR_NULL:
            known = {cell: self.position(cell) for cell in set(cells)}
            return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells)), []
        else:
            values, unreadable = _read_each(self.position, cells)
        wanted = "a category" if self.is_text else "a finite number"
        rows_by_message = defaultdict(list)
        for row in unreadable:
            rows_by_message[f"must be {wanted}, not {shown(cells[row])}"].append(row)
        errors = [
            Finding(rows, self.name, "not_a_number", message)
            for message, rows in rows_by_message.items()
        ]
        return values, errors
