"""The fast decoder: JSON rows into packed float64 values.

It accepts or defers. Each method returns None for a text that is not plain, and never writes an
error: the general decoder then reads that text, and property tests hold the two to the same values.
"""

import re
import struct
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from noskew.http.decoding.jsontext import bracketed
from noskew.preprocessing.batch import GAP
from noskew.preprocessing.columns.base import UnusualCell
from noskew.preprocessing.columns.record_ids import ID, JSON_ID
from noskew.preprocessing.columns.records import Records
from noskew.serving.packed import Packed
from noskew.tables.arrays import Shape, count_byte, numbers, numbers_or_gaps

Column = Any  # an array of numbers, or a sequence of cells

_NOT_PLAIN = (ValueError, TypeError, RuntimeError, RecursionError, msgspec.MsgspecError)
_SHORT_TEXT = 600  # bytes, below which Python objects cost less than simdjson's set-up
_PIXELS_KEY = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"pixels"[ \t\r\n]*:')
_UNUSABLE_IN_NAMES = re.compile(r'["\\\x00-\x1f]')  # by msgspec
_LONGEST_NAME = 200
_COST_OF_A_CELL = 30
MOST_READING_COST = 1 << 15  # between two turns of the event loop
_ANY_CELL = float | str | bool | None
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw]).decode


def reading_cost(cells: Iterable[object]) -> int:
    """Of cells with a unit, a date or a text, in characters."""
    return sum([len(cell) + _COST_OF_A_CELL for cell in cells if type(cell) is str])


def _holds_objects(array: bytes) -> bool:
    return array.find(b"{", 0, 64) >= 0


class FastDecoder:
    """What the decoders of pictures and of tables share."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def record(self, text: bytes) -> Packed | None:
        """One object."""
        raise NotImplementedError

    def rows(self, text: bytes) -> Packed | None:
        """An array of objects, or of lists of values."""
        raise NotImplementedError

    def column(self, index: int, text: bytes) -> tuple[Column, Shape] | None:
        """One feature's values, and how they are nested."""
        return None

    def named_columns(self, text: bytes) -> Packed | None:
        """An object with a list for each field."""
        return None

    def pack_columns(self, columns: list[Column]) -> Packed | None:
        """One column per feature, in order."""
        if len(set(map(len, columns))) > 1 or not len(columns[0]):
            return None
        batch = self._records.columns(columns)
        if batch.errors or batch.warnings:
            return None
        return Packed(batch.values.data.cast("B"), batch.cells)

    def _if_rows(self, array: tuple[memoryview, Shape] | None) -> Packed | None:
        return Packed(array[0]) if array and self._records.takes_numbers(array[1][1:]) else None


class _Picture(msgspec.Struct, forbid_unknown_fields=True):
    pixels: msgspec.Raw


class FastPictures(FastDecoder):
    _pictures = msgspec.json.Decoder(list[_Picture])

    def record(self, text: bytes) -> Packed | None:
        key, text = _PIXELS_KEY.match(text), text.rstrip(b" \t\r\n")
        array = numbers(text[key.end() : -1]) if key and text.endswith(b"}") else None
        return Packed(array[0]) if array and self._records.takes_numbers(array[1]) else None

    def rows(self, text: bytes) -> Packed | None:
        if _holds_objects(text):
            try:
                pictures = self._pictures.decode(text)
            except _NOT_PLAIN:
                return None
            if count_byte(text, b":") != len(pictures):  # some object has its key twice
                return None
            text = bracketed(b",".join([picture.pixels for picture in pictures]))
        return self._if_rows(numbers(text))


class _RecordLayout:
    """Decodes records with one set of keys into tuples: the features, then the ignored values."""

    def __init__(self, keys: Sequence[str], types: Sequence[Any], id_place: int | None) -> None:
        self.id_place = id_place
        attributes = [f"f{index}" for index in range(len(keys))]
        record: Any = msgspec.defstruct(
            "Record",
            list(zip(attributes, types, strict=True)),
            rename=dict(zip(attributes, keys, strict=True)),
            forbid_unknown_fields=True,
            gc=False,
        )
        self._key_count = len(keys)
        self._one = msgspec.json.Decoder(record).decode
        self._many = msgspec.json.Decoder(list[record]).decode

    def decode(self, text: bytes, many: bool) -> list[tuple[Any, ...]] | None:
        try:
            rows = list(map(astuple, self._many(text))) if many else [astuple(self._one(text))]
        except _NOT_PLAIN:
            return None
        # msgspec keeps the last of two equal keys. Each key has a colon, so a count finds them.
        other_colons = count_byte(text, b":") - self._key_count * len(rows)
        if other_colons:
            in_values = sum([cell.count(":") for row in rows for cell in row if type(cell) is str])
            if other_colons != in_values or b"\\u003" in text:  # an escaped colon would hide a key
                return None
        return rows


class FastRecords(FastDecoder):
    """A table's records. It learns how a client spells the fields, and which others it adds."""

    def __init__(self, records: Records) -> None:
        super().__init__(records)
        self._types: list[Any] = [field.json_cell for field in records.types]
        self._width = len(self._types)
        self._text_fields = [
            (index, field.read_cell)
            for index, field in enumerate(records.types)
            if not field.is_plain_number
        ]
        self._pack = struct.Struct(f"{records.row_width}d").pack
        self._lists = msgspec.json.Decoder(list[tuple[*self._types]]).decode  # type: ignore[name-defined]
        self._cells = [msgspec.json.Decoder(list[kind]).decode for kind in self._types]  # type: ignore[valid-type]
        self._layout_of = lru_cache(32)(self._make_layout)
        self._last_layout: _RecordLayout | None = None

    def _make_layout(self, keys: tuple[str, ...]) -> _RecordLayout | None:
        places, faults = self._records.match(keys, extras=False)
        if faults or _UNUSABLE_IN_NAMES.search("".join(keys)):
            return None
        features = [keys[place] for place in places if place is not None]
        ignored = sorted(set(keys) - set(features))
        types = [*self._types, *[JSON_ID if key == ID else _ANY_CELL for key in ignored]]
        in_order = [*features, *ignored]
        return _RecordLayout(in_order, types, self._records.id_place(in_order))

    def _objects(self, text: bytes, many: bool) -> Packed | None:
        """By the layout that last fitted, or else by that of the first record."""
        layout = self._last_layout
        rows = layout.decode(text, many) if layout else None
        if rows is None:
            layout = self._new_layout(text, many)
            rows = layout.decode(text, many) if layout else None
        if not rows or layout is None:
            return None
        width = self._width
        if len(rows) == 1:
            packed = self._pack_row(rows[0][:width])
        else:
            packed = self._pack_rows([row[:width] for row in rows] if rows[0][width:] else rows)
        if layout.id_place is not None and packed:
            packed.ids = [row[layout.id_place] for row in rows]
        return packed

    def _new_layout(self, text: bytes, many: bool) -> _RecordLayout | None:
        try:
            keys = tuple(_OBJECT(_ARRAY(text)[0] if many else text))
        except (*_NOT_PLAIN, IndexError):
            return None
        most_keys = self._width + len(self._records.schema.ignored) + 3
        if not self._width <= len(keys) <= most_keys or max(map(len, keys)) > _LONGEST_NAME:
            return None
        layout = self._layout_of(keys)
        if layout is None or layout is self._last_layout:
            return None
        self._last_layout = layout
        return layout

    def record(self, text: bytes) -> Packed | None:
        return self._objects(text, many=False)

    def rows(self, text: bytes) -> Packed | None:
        if _holds_objects(text):
            return self._objects(text, many=True)
        if len(text) > _SHORT_TEXT and not self._text_fields:
            return self._if_rows(numbers_or_gaps(text))
        try:
            rows = self._lists(text)
        except _NOT_PLAIN:
            return None
        if not rows:
            return None
        return self._pack_row(rows[0]) if len(rows) == 1 else self._pack_rows(rows)

    def _pack_rows(self, rows: list[tuple[Any, ...]]) -> Packed | None:
        if self._text_fields:
            # msgspec has proved the numbers finite or null, so they need no second look.
            columns = zip(self._records.types, zip(*rows, strict=True), strict=True)
            return self.pack_columns(
                [
                    np.fromiter(cells, np.float64, len(rows)) if field.is_plain_number else cells
                    for field, cells in columns
                ]
            )
        values = np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * self._width)
        return Packed(values.tobytes())

    def column(self, index: int, text: bytes) -> tuple[Column, Shape] | None:
        array = numbers_or_gaps(text) if self._records.types[index].takes_numbers else None
        if array:
            return np.frombuffer(array[0]), array[1]
        try:
            cells = self._cells[index](text)
        except _NOT_PLAIN:
            return None
        return cells, (len(cells),)

    def named_columns(self, text: bytes) -> Packed | None:
        try:
            lists = _OBJECT(text)
        except _NOT_PLAIN:
            return None
        if lists.keys() != set(self._records.names) or count_byte(text, b":") != self._width:
            return None
        columns = []
        for index, name in enumerate(self._records.names):
            column = self.column(index, bytes(lists[name]))
            if column is None or column[1][1:] not in ((), (1,)):
                return None
            columns.append(column[0])
        return self.pack_columns(columns)

    def _pack_row(self, row: Any) -> Packed | None:
        cells: dict[int, Sequence[Any]] | None = None
        if self._text_fields:
            row, cells = list(row), {}
            try:
                for index, read_cell in self._text_fields:
                    cells[index] = (row[index],)
                    row[index] = read_cell(row[index])
            except UnusualCell:
                return None
        try:
            return Packed(self._pack(*row), cells)
        except struct.error:  # some value is null
            return Packed(self._pack(*(GAP if value is None else value for value in row)), cells)


class FastRawRecords(FastRecords):
    """For a table with units, dates or text. A cell may give several values, and take a while."""

    def pack_columns(self, columns: list[Column]) -> Packed | None:
        pairs = zip(self._records.types, columns, strict=True)
        cost = sum([reading_cost(column) for field, column in pairs if field.is_costly])
        return None if cost > MOST_READING_COST else super().pack_columns(columns)

    def _pack_row(self, row: Any) -> Packed | None:
        values = [GAP if value is None else value for value in row]
        try:
            for index, read_cell in self._text_fields:
                value = read_cell(row[index])
                if type(value) is list:
                    values[index] = value[0]
                    values += value[1:]
                else:
                    values[index] = value
        except UnusualCell:
            return None
        return Packed(self._pack(*values), {index: (row[index],) for index, _ in self._text_fields})


def fast_decoder(records: Records) -> FastDecoder:
    if records.schema.image:
        return FastPictures(records)
    is_raw = any(field.is_costly for field in records.types)
    return FastRawRecords(records) if is_raw else FastRecords(records)
