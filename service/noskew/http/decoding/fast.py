"""The fast decoder: JSON rows into batches of float64 values.

It accepts or defers. Each method returns None for a text that is not plain, and never writes an
error: the general decoder then reads that text, and property tests hold the two to the same values.

Several requests' texts can be decoded in one call, which costs less than a call for each. Each text
is still proved whole, so that none can borrow a bracket or a value from its neighbour.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from noskew.http.decoding.jsontext import bracketed
from noskew.http.decoding.number_rows import NumberRows, picture_rows, table_rows
from noskew.preprocessing.batch import Batch, Values
from noskew.preprocessing.columns.base import UnusualCell
from noskew.preprocessing.columns.record_ids import ID, JSON_ID
from noskew.preprocessing.columns.records import Records
from noskew.tables.arrays import Shape, count_byte, numbers_or_gaps

Column = Any  # an array of numbers, or a sequence of cells
Row = tuple[Any, ...]

_NOT_PLAIN = (ValueError, TypeError, RuntimeError, RecursionError, msgspec.MsgspecError)
_SHORT_TEXT = 600  # bytes, below which Python objects cost less than simdjson's set-up
_FEW_ROWS = 32  # up to which reading cell by cell costs less than reading whole columns
_PIXELS_KEY = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"pixels"[ \t\r\n]*:')
_UNUSABLE_IN_NAMES = re.compile(r'["\\\x00-\x1f]')  # by msgspec
_LONGEST_NAME = 200
_COST_OF_A_CELL = 30
MOST_READING_COST = 1 << 15  # between two turns of the event loop
_ANY_CELL = float | str | bool | None
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw]).decode


class Decoded(msgspec.Struct):
    """The rows of one or more texts, in a batch without errors or warnings."""

    batch: Batch
    row_counts: list[int]  # of each text

    @classmethod
    def joined(cls, batches: Sequence[Batch]) -> "Decoded":
        """Of one batch for each text."""
        return cls(Batch.joined(batches), [len(batch.values) for batch in batches])


def reading_cost(cells: Iterable[object]) -> int:
    """Of cells with a unit, a date or a text, in characters."""
    return sum([len(cell) + _COST_OF_A_CELL for cell in cells if type(cell) is str])


def _holds_objects(array: bytes) -> bool:
    return array.find(b"{", 0, 64) >= 0


class FastDecoder:
    """What the decoders of pictures and of tables share."""

    def __init__(self, records: Records) -> None:
        self._records = records

    def objects(self, texts: Sequence[bytes]) -> Decoded | None:
        """Each text is one object."""
        raise NotImplementedError

    def arrays(self, texts: Sequence[bytes]) -> Decoded | None:
        """Each text is an array of objects, or of lists of values."""
        raise NotImplementedError

    def column(self, index: int, text: bytes) -> tuple[Column, Shape] | None:
        """One feature's values, and how they are nested."""
        return None

    def named_columns(self, text: bytes) -> Batch | None:
        """An object with a list for each field."""
        return None

    def from_columns(self, columns: list[Column]) -> Batch | None:
        """One column per feature, in order."""
        if len(set(map(len, columns))) > 1 or not len(columns[0]):
            return None
        batch = self._records.columns(columns)
        return None if batch.errors or batch.warnings else batch

    def _from_numbers(self, found: NumberRows | None) -> Decoded | None:
        if found is None:
            return None
        values, row_counts = found
        return Decoded(Batch(values.reshape(-1, self._records.row_width)), row_counts)


class _Picture(msgspec.Struct, forbid_unknown_fields=True):
    pixels: msgspec.Raw


class FastPictures(FastDecoder):
    _pictures = msgspec.json.Decoder(list[_Picture])

    def objects(self, texts: Sequence[bytes]) -> Decoded | None:
        arrays = []
        for text in texts:
            key, text = _PIXELS_KEY.match(text), text.rstrip(b" \t\r\n")
            if not key or not text.endswith(b"}"):
                return None
            arrays.append(bracketed(text[key.end() : -1]))
        decoded = self._pixels(arrays)
        return decoded if decoded and len(decoded.batch.values) == len(texts) else None

    def arrays(self, texts: Sequence[bytes]) -> Decoded | None:
        if not _holds_objects(texts[0]):
            return self._pixels(texts)
        arrays = []
        for text in texts:
            try:
                pictures = self._pictures.decode(text)
            except _NOT_PLAIN:
                return None
            if count_byte(text, b":") != len(pictures):  # some object has its key twice
                return None
            arrays.append(bracketed(b",".join([picture.pixels for picture in pictures])))
        return self._pixels(arrays)

    def _pixels(self, texts: Sequence[bytes]) -> Decoded | None:
        return self._from_numbers(picture_rows(texts, self._records.schema.layouts))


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

    def decode(self, texts: Sequence[bytes], many: bool) -> tuple[list[Row], list[int]] | None:
        """The rows of all texts, and how many each has."""
        try:
            if many:
                arrays = list(map(self._many, texts))
                records, row_counts = list(chain.from_iterable(arrays)), list(map(len, arrays))
            else:
                records, row_counts = list(map(self._one, texts)), [1] * len(texts)
        except _NOT_PLAIN:
            return None
        rows, text = list(map(astuple, records)), b"".join(texts)
        # msgspec keeps the last of two equal keys. Each key has a colon, so a count finds them.
        other_colons = count_byte(text, b":") - self._key_count * len(rows)
        if other_colons:
            in_values = sum([cell.count(":") for row in rows for cell in row if type(cell) is str])
            if other_colons != in_values or b"\\u003" in text:  # an escaped colon would hide a key
                return None
        return rows, row_counts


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
        self._costly_fields = [at for at, field in enumerate(records.types) if field.is_costly]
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

    def _from_objects(self, texts: Sequence[bytes], many: bool) -> Decoded | None:
        """By the layout that last fitted, or else by that of the first record."""
        layout = self._last_layout
        found = layout.decode(texts, many) if layout else None
        if found is None:
            layout = self._new_layout(texts[0], many)
            found = layout.decode(texts, many) if layout else None
        if found is None or layout is None:
            return None
        rows, row_counts = found
        decoded = self._from_rows([row[: self._width] for row in rows], row_counts)
        if decoded and layout.id_place is not None:
            decoded.batch.ids = [row[layout.id_place] for row in rows]
        return decoded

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

    def objects(self, texts: Sequence[bytes]) -> Decoded | None:
        return self._from_objects(texts, many=False)

    def arrays(self, texts: Sequence[bytes]) -> Decoded | None:
        if _holds_objects(texts[0]):
            return self._from_objects(texts, many=True)
        if max(map(len, texts)) > _SHORT_TEXT and not self._text_fields:
            return self._from_numbers(table_rows(texts, self._width))
        try:
            arrays = list(map(self._lists, texts))
        except _NOT_PLAIN:
            return None
        return self._from_rows(list(chain.from_iterable(arrays)), list(map(len, arrays)))

    def _from_rows(self, rows: list[Row], row_counts: list[int]) -> Decoded | None:
        if not all(row_counts):
            return None
        if not self._text_fields:  # msgspec has proved the numbers finite or null
            batch: Batch | None = Batch(self._as_values(rows))
        elif len(rows) <= _FEW_ROWS:
            batch = self._cell_by_cell(rows)
        else:
            columns = zip(self._records.types, zip(*rows, strict=True), strict=True)
            batch = self.from_columns(
                [
                    np.fromiter(cells, np.float64, len(rows)) if field.is_plain_number else cells
                    for field, cells in columns
                ]
            )
        return Decoded(batch, row_counts) if batch else None

    def _as_values(self, rows: Sequence[Sequence[float | None]]) -> Values:
        """None becomes NaN, which is a missing value."""
        width = self._records.row_width
        values = np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * width)
        return values.reshape(-1, width)

    def _cell_by_cell(self, rows: list[Row]) -> Batch | None:
        columns = list(zip(*rows, strict=True))
        if len(rows) > 1 and self._takes_too_long(columns):
            return None
        read_rows = list(map(list, rows))
        try:
            for index, read_cell in self._text_fields:
                for row in read_rows:
                    value = read_cell(row[index])
                    if type(value) is list:  # the value, and the parts that it carries
                        row[index] = value[0]
                        row += value[1:]
                    else:
                        row[index] = value
        except UnusualCell:
            return None
        cells: dict[int, Sequence[Any]] = {index: columns[index] for index, _ in self._text_fields}
        return Batch(self._as_values(read_rows), cells=cells)

    def from_columns(self, columns: list[Column]) -> Batch | None:
        return None if self._takes_too_long(columns) else super().from_columns(columns)

    def _takes_too_long(self, columns: Sequence[Column]) -> bool:
        return sum([reading_cost(columns[at]) for at in self._costly_fields]) > MOST_READING_COST

    def column(self, index: int, text: bytes) -> tuple[Column, Shape] | None:
        array = numbers_or_gaps(text) if self._records.types[index].takes_numbers else None
        if array:
            return np.frombuffer(array[0]), array[1]
        try:
            cells = self._cells[index](text)
        except _NOT_PLAIN:
            return None
        return cells, (len(cells),)

    def named_columns(self, text: bytes) -> Batch | None:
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
        return self.from_columns(columns)


def fast_decoder(records: Records) -> FastDecoder:
    return FastPictures(records) if records.schema.image else FastRecords(records)
