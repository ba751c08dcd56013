"""Fields of numbers with a unit. With several units, a part says which one a cell had."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from noskew.errors import listing, shown
from noskew.preprocessing.batch import GAP, Values
from noskew.preprocessing.columns.base import ColumnReader, Reading, UnusualCell
from noskew.preprocessing.columns.number import NumberType
from noskew.schema import Feature, Label
from noskew.tables import notation
from noskew.tables.notation import Mark, WrittenNumber
from noskew.tables.number_format import AMBIGUOUS, NumberFormat, decimal_advice
from noskew.tables.options import ReadOptions
from noskew.tables.survey import certain_mark
from noskew.tables.units import likely_mark, parse_quantity, split_magnitude, unit_key

NO_UNIT = -1
_SAMPLE_CELLS = 2000


class Units:
    """A column's units, the commonest first. The unit "" is that of `1.2M` beside `500K`."""

    def __init__(self, units: Sequence[str]) -> None:
        self._units = units
        self._places = {unit_key(unit): place for place, unit in enumerate(units)}

    def read(self, written: WrittenNumber, mark: Mark | None) -> tuple[float, int]:
        """The number, and its unit's place or NO_UNIT. Raises UnusualCell, without the cell."""
        if mark in written.values:
            value = written.values[mark]
        elif written.is_ambiguous:
            raise UnusualCell("not_a_number", AMBIGUOUS)
        else:
            value = next(iter(written.values.values()))
        if not math.isfinite(value):
            raise UnusualCell("not_a_number", "is too large")
        if not written.unit:
            return value, NO_UNIT
        place = self._places.get(unit_key(written.unit))
        if place is not None:
            return value, place
        factor, unit = split_magnitude(written.unit)
        place = self._places.get(unit_key(unit))
        if place is None:
            known = listing(filter(None, self._units)) if any(self._units) else "plain numbers"
            raise UnusualCell("wrong_unit", f"is in {shown(written.unit)}, and not in {known}")
        return value * factor, place


class QuantityType(NumberType):
    json_cell = float | str | None
    is_plain_number = False
    is_costly = True

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature)
        self._units = Units(feature.units)
        self.carried = len(feature.units) - 1
        self.takes_numbers = not self.carried
        self.scalar = "string" if self.carried else "number"

    def read_cell(self, cell: Any) -> Any:
        # A program that sends "1.234" means decimals, unless the training file meant thousands.
        mark = bare_mark = self.feature.decimal
        if isinstance(cell, str) and notation.PLAIN_NUMBER.fullmatch(cell.strip()):
            bare_mark = None if mark == "," else "."
        return self._read_cell(mark, bare_mark, "send it as a number", cell)

    def _read_cell(self, mark: Mark | None, bare_mark: Mark | None, advice: str, cell: Any) -> Any:
        written = parse_quantity(cell) if isinstance(cell, str) else None
        if written is None:
            value, place = NumberType.read_cell(self, cell), NO_UNIT
        else:
            try:
                value, place = self._units.read(written, mark if written.unit else bare_mark)
            except UnusualCell as unusual:
                if self.word_as_number(cell) is not None:
                    return self._with_parts(GAP, 0)
                more = f"; {advice}" if unusual.message == AMBIGUOUS else ""
                raise UnusualCell(unusual.code, f"{shown(cell)} {unusual.message}{more}") from None
        if self.carried and place == NO_UNIT and not math.isnan(value):
            message = f"has no unit, and counts as {shown(self.feature.units[0])}"
            raise UnusualCell("assumed_unit", message, self._with_parts(value, 0))
        return self._with_parts(value, place)

    def _with_parts(self, value: float, place: int) -> Any:
        if not self.carried:
            return value
        return [value, *(float(place == other + 1) for other in range(self.carried))]

    def read(self, cells: Sequence[Any] | Values) -> Reading:
        return self._read_each(self.read_cell, cells) if self.carried else super().read(cells)

    def file_reader(
        self, cells: Iterator[str], numbers: NumberFormat | None, options: ReadOptions
    ) -> ColumnReader:
        """The file's own cells may show another decimal mark than the training file had."""
        sample = set(islice(cells, _SAMPLE_CELLS))
        written = [each for each in map(parse_quantity, sample) if each and each.unit]
        mark = options.decimal or certain_mark(written)
        if mark is None:
            marks = {self.feature.decimal, likely_mark(written)} - {None}
            mark = marks.pop() if len(marks) == 1 else None
        bare_mark = numbers.mark if numbers else None
        has_percentages = any(each.unit == "%" for each in written)

        def read_cell(cell: Any) -> Any:
            if isinstance(cell, str) and (notation.is_gap(cell) or notation.is_placeholder(cell)):
                return self._with_parts(GAP, 0)
            value = self._read_cell(mark, bare_mark, decimal_advice(options), cell)
            if has_percentages and "%" not in str(cell) and not self.carried and abs(value) > 0:
                message = f"{shown(cell)} is not a percentage, unlike the rest of its column"
                raise UnusualCell("not_a_number", message)
            return value

        return partial(self._read_each, read_cell)

    def cell(self, value: float, place: int = 0) -> Label:
        if not self.carried:
            return value
        unit = self.feature.units[place]
        digits = f"{value * 100 if unit == '%' else value:.15g}"
        has_three_decimals = digits[-4:-3] == "." and "e" not in digits  # which read as thousands
        return f"{digits}{'0' if has_three_decimals else ''} {unit}"

    @property
    def typical(self) -> Label:
        return self.cell(self.feature.mean or 0.0)

    def typical_values(self) -> Any:
        return self._with_parts(self.feature.mean or 0.0, 0)

    def varied_cell(self, choice: int) -> Any:
        low, high = self.feature.range or (0, 1)
        return self.cell(low + (high - low) * (choice % 4 + 0.5) / 4, choice % (self.carried + 1))

    def title(self) -> str:
        units = " or ".join(filter(None, self.feature.units))
        return f"number in {units}" if units else "number"

    def _details(self) -> dict[str, Any]:
        units = self.feature.units
        named = {"unit": units[0] or None, "units": units if self.carried else None}
        return super()._details() | named

    def json_schema(self) -> dict[str, Any]:
        low, high = self.feature.range or (0, 0)
        about = f"A {self.title()}, with its unit or bare. Trained on {low:g} to {high:g}."
        if "%" in self.feature.units:
            about += " 45% is 0.45."
        return {"type": ["number", "string"], "description": about}
