"""Fields of known words, and of true and false. A batch holds each cell's position among them."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from noskew.errors import shown
from noskew.preprocessing.batch import GAP, UNSEEN, Values
from noskew.preprocessing.columns.base import ColumnType, Reading, Scalar, UnusualCell
from noskew.preprocessing.columns.number import number, number_text
from noskew.schema import Feature, category_key
from noskew.tables.notation import is_gap, spelling, truth_value

_TEXT_OR_NULL = {str, type(None)}
_PADDED = re.compile(r"[+-]?0\d")


class CategoryType(ColumnType):
    json_cell = str | bool | None
    scalar: Scalar = "string"

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature)
        levels = list(map(str, feature.categories or []))
        self._exact = dict.fromkeys(map(str, feature.rare), float(len(levels)))
        self._exact.update((level, float(position)) for position, level in enumerate(levels))
        self._key = spelling if feature.case_sensitive else category_key
        folded = defaultdict(set)
        for level, position in self._exact.items():
            folded[self._key(level)].add(position)
        # Levels that differ only in case, such as `A` and `a`, must be spelled exactly.
        self._folded = {key: min(found) for key, found in folded.items() if len(found) == 1}
        # A field of two levels such as Yes and No takes any way to write true and false.
        by_truth = {truth_value(level): position for level, position in self._exact.items()}
        is_boolean = len(self._exact) == 2 and by_truth.keys() == {True, False}
        self._by_truth = by_truth if is_boolean else {}

    def read_cell(self, cell: Any) -> float:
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
            if value is None:
                raise UnusualCell("not_a_number", f"must be a category, not {shown(cell)}")
            if math.isnan(value):
                return value
        # From 2**53 on, a float no longer tells whole numbers apart.
        found = self._known(number_text(value) if abs(value) < 2**53 else str(cell))
        return UNSEEN if found is None else found

    def _known(self, text: str) -> float | None:
        if text in self._exact:
            return self._exact[text]
        found = self._folded.get(self._key(text))
        if found is None:
            found = self._exact.get(spelling(text), self._by_truth.get(truth_value(text)))
        return found

    def read(self, cells: Sequence[Any] | Values) -> Reading:
        if isinstance(cells, np.ndarray) or not set(map(type, cells)) <= _TEXT_OR_NULL:
            return self._read_each(self.read_cell, cells)
        known = {cell: self.read_cell(cell) for cell in set(cells)}
        return np.fromiter(map(known.__getitem__, cells), np.float64, len(cells)), (), ()

    def known_values(self) -> Values:
        return np.arange(len(self.feature.categories or ()) + 1.0)  # rare levels share the last

    def typical_values(self) -> float:
        categories = self.feature.categories or []
        return categories.index(self.typical) if self.typical in categories else 0


class BooleanType(CategoryType):
    scalar = "boolean"
