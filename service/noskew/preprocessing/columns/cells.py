"""The careful reading of single values: what counts as a number, a gap or a known category."""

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
from noskew.tables.notation import PLAIN_NUMBER, is_gap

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


def _read_each(read: Callable[[Any], float | None], cells: Sequence[Any]) -> tuple[Values, list[int]]:
    found = list(map(read, cells))
    unreadable = [row for row, value in enumerate(found) if value is None] if None in found else []
    return np.array(found, np.float64), unreadable


def numbers(cells: Sequence[Any]) -> tuple[Values, list[int]]:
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
    return _read_each(number, cells)


def number_text(value: float) -> str:
    """1, 1.0 and "1" name the same category."""
    return str(int(value)) if value == int(value) else repr(float(value))


class Cells:
    """Reads the values of one feature."""

    def __init__(self, feature: Feature) -> None:
        self.name = feature.name
        self.is_text = feature.type in TEXTUAL
        levels = list(map(str, feature.categories or [])) if self.is_text else []
        self._exact = dict.fromkeys(map(str, feature.rare), float(len(levels)))
        self._exact.update((level, float(position)) for position, level in enumerate(levels))
        folded = defaultdict(set)
        for level, position in self._exact.items():
            folded[category_key(level)].add(position)
        self._folded = {key: positions.pop() for key, positions in folded.items() if len(positions) == 1}
        if self._folded.keys() == {"false", "true"}:
            self._exact |= {"0": self._folded["false"], "1": self._folded["true"]}

    def position(self, cell: object) -> float | None:
        """Where a text category stands among the known ones, or None if the cell can be no category."""
        if isinstance(cell, str):
            if (found := self._exact.get(cell)) is not None:
                return found
            if (found := self._folded.get(category_key(cell))) is not None:
                return found
            if is_gap(cell):
                return GAP
            value = number(cell)
            if _PADDED.match(cell.strip()) or value is None:
                return UNSEEN
        elif isinstance(cell, bool | np.bool_):
            return self._folded.get(str(cell).lower(), UNSEEN)
        elif (value := number(cell)) is None or math.isnan(value):
            return value
        if abs(value) >= 2**53:  # where a float no longer tells whole numbers apart
            return self._exact.get(str(cell), UNSEEN)
        return self._exact.get(number_text(value), UNSEEN)

    def read(self, cells: Sequence[Any] | Values) -> tuple[Values, list[Finding]]:
        """The values, and the errors of cells that have none. In an array, unlike in a list, NaN is a gap."""
        if isinstance(cells, np.ndarray):
            if self.is_text:
                return self.read([None if cell != cell else cell for cell in cells.tolist()])
            return cells.astype(np.float64), []
        if not self.is_text:
            values, unreadable = numbers(cells)
        elif set(map(type, cells)) <= _TEXT_OR_NULL:
            known = {cell: self.position(cell) for cell in set(cells)}
            return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells)), []
        else:
            values, unreadable = _read_each(self.position, cells)
        wanted = "a category" if self.is_text else "a finite number"
        rows = defaultdict(list)
        for row in unreadable:
            rows[shown(cells[row])].append(row)
        return values, [Finding(at, self.name, "not_a_number", f"must be {wanted}, not {x}") for x, at in rows.items()]
