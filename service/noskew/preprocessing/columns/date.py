"""Fields of dates and times. A batch holds seconds since 1970 on the wall clock."""

import math
import re
from collections.abc import Iterator
from datetime import date
from typing import Any, Literal

import msgspec

from noskew.errors import shown
from noskew.preprocessing.batch import GAP, Values
from noskew.preprocessing.columns import date_encoding
from noskew.preprocessing.columns.base import ColumnReader, ColumnType, UnusualCell
from noskew.preprocessing.columns.number import number, number_text
from noskew.schema import Feature, Record, category_key
from noskew.tables import notation
from noskew.tables.dates import (
    DAY,
    ORDERS,
    Order,
    WrittenDate,
    iso_text,
    offset_seconds,
    parse_date,
)
from noskew.tables.number_format import NumberFormat
from noskew.tables.options import ReadOptions

UnixUnit = Literal["seconds", "milliseconds"]

ORDER_NAMES: dict[Order, str] = {
    "dmy": "day, month, year",
    "mdy": "month, day, year",
    "ymd": "year, month, day",
}
_PROOFS = 50  # cells that settle the order of a file
_PATIENCE = 100_000  # cells that need no order, after which a file is taken to need none
_NO_DATE = re.compile(r"0000-00-00|0001-01-01|9999-12-31|NaT$")  # as databases and pandas write it
_SHORTEST_MARGIN = 366 * DAY
_UNIX_SECONDS = 1e8, 5e9  # from 1973 to 2128, so that no other unit of time falls between them


class DateFormat(Record, frozen=True):
    """What training settled about a column's cells."""

    order: Order | None = None  # None where no cell needed one
    zones: list[str] = []  # those that cells named; "" stands for cells without one
    has_day: bool = True
    unix: UnixUnit | None = None  # what a number counts since 1970, if it is no compact date

    def parse(self, cell: Any) -> WrittenDate | None:
        """The native dates of Python, NumPy and pandas print as ISO 8601."""
        value = number(cell) if self.unix or not isinstance(cell, str) else None
        if value is None or math.isnan(value):
            return None if isinstance(cell, list | dict) else parse_date(str(cell))
        seconds = value / 1000 if self.unix == "milliseconds" else value
        if self.unix and _UNIX_SECONDS[0] <= seconds <= _UNIX_SECONDS[1]:
            return WrittenDate(dict.fromkeys(ORDERS, seconds), "+00:00")
        return parse_date(number_text(value))

    def seconds(self, written: WrittenDate) -> float:
        """Raises UnusualCell, whose message leaves out the cell."""
        if self.has_day and not written.has_day:
            raise UnusualCell("not_a_date", "has no day")
        if self.order and self.order not in written.values:
            order = ORDER_NAMES[self.order]
            raise UnusualCell("not_a_date", f"is not written as in training: {order}")
        if self.has_day and not self.order and written.is_ambiguous:
            raise UnusualCell("ambiguous_date", "does not show which is its day, and its month")
        seconds = written.values[self.order or next(iter(written.values))]
        is_known = not written.zone or written.zone in self.zones
        if not is_known and len(self.zones) == 1:
            own, trained = offset_seconds(written.zone), offset_seconds(self.zones[0])
            if own is not None and trained is not None:
                seconds, is_known = seconds - own + trained, True
        if not self.has_day:
            seconds %= DAY
        if not is_known:
            message = f"is read as it stands: the training rows had no zone {written.zone}"
            raise UnusualCell("zone_ignored", message, seconds)
        return seconds


class DateType(ColumnType):
    json_cell = str | int | None
    scalar = "string"
    is_costly = True

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature)
        self._format = msgspec.convert(feature.notation, DateFormat)
        self._encoding = msgspec.convert(feature.encoding, date_encoding.DateEncoding)

    def read_cell(self, cell: Any) -> float:
        written = self._format.parse(cell)
        if written is None:
            if cell is None or (isinstance(cell, str | date) and self._is_missing(str(cell))):
                return GAP
            message = f"must be a date such as {shown(self.feature.example)}, not {shown(cell)}"
            raise UnusualCell("not_a_date", message)
        try:
            return self._format.seconds(written)
        except UnusualCell as unusual:
            if unusual.value is not None:
                raise
            if self._is_missing(str(cell)):
                return GAP
            message = f"{shown(cell)} {unusual.message}; a date such as 2024-12-31 always works"
            raise UnusualCell(unusual.code, message) from None

    def _is_missing(self, text: str) -> bool:
        return is_missing_date(text) or category_key(text) in self._missing_words

    def file_reader(
        self, cells: Iterator[str], numbers: NumberFormat | None, options: ReadOptions
    ) -> ColumnReader:
        """A file in another order is refused whole, since its first twelve days would fit."""
        order = self._format.order
        if order is None:
            return self.read
        others: list[str] = []
        fitting = without_order = 0
        for cell in cells:
            written = parse_date(cell)
            if written and order not in written.values:
                others.append(cell)
            elif written and not {"dmy", "mdy"} <= written.values.keys():
                fitting += 1
            elif not written or not written.is_ambiguous:
                without_order += 1
            if len(others) + fitting >= _PROOFS or without_order >= _PATIENCE:
                break
        if len(others) > fitting / 10:
            raise UnusualCell(
                "not_a_date",
                f"has dates such as {shown(others[0].strip())}, and was trained on "
                f"{ORDER_NAMES[order]}; dates such as 2024-12-31 always work",
            )
        return self.read

    def usual_range(self) -> tuple[float, float]:
        """As far again as the training rows reach, and at least a year."""
        low, high = self.feature.range or (0, 0)
        margin = max(high - low, _SHORTEST_MARGIN)
        return low - margin, high + margin

    def outlier(self) -> tuple[str, str]:
        low, high = map(self.shown, self.feature.range or (0, 0))
        return "out_of_range", f"is far outside the training rows' dates, {low} to {high}"

    def compute_parts(self, values: Values) -> Values:
        return date_encoding.encode(self._encoding, values)

    def drift_edges(self) -> list[float]:
        """Recent rows are always later than training's, so only far and missing dates count."""
        return list(self.usual_range())

    def cell(self, value: float) -> str:
        if self._format.has_day:
            return iso_text(math.floor(value))
        return iso_text(math.floor(value)).partition("T")[2] or "00:00:00"

    def shown(self, value: float) -> str:
        return self.cell(value)

    def _details(self) -> dict[str, Any]:
        order = self._format.order
        return {
            "range": list(map(self.cell, self.feature.range or ())),
            "order": ORDER_NAMES[order] if order else None,
            "zones": list(filter(None, self._format.zones)) or None,
            "unix_time": self._format.unix,
        }

    def json_schema(self) -> dict[str, Any]:
        low, high = map(self.shown, self.feature.range or (0, 0))
        order = f", or as {ORDER_NAMES[self._format.order]}" if self._format.order else ""
        kind = "A date" if self._format.has_day else "A time of day"
        about = f"{kind}, in ISO 8601{order}. Trained on {low} to {high}."
        json_type = ["string", "number"] if self._format.unix else "string"
        return {"type": json_type, "description": about}


def is_missing_date(text: str) -> bool:
    is_stand_in = _NO_DATE.match(text.strip()) is not None
    return notation.is_gap(text) or notation.is_placeholder(text) or is_stand_in
