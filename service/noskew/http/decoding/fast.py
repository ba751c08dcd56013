"""The fast decoder: JSON rows into packed float64 values. It accepts or defers, and never writes an error."""

import re
import struct
from collections.abc import Callable
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from noskew.http.decoding.jsontext import bracketed
from noskew.preprocessing.batch import GAP
from noskew.preprocessing.columns.records import Records
from noskew.tables.arrays import numbers, numbers_or_gaps

Packed = bytes | memoryview  # float64 values, row after row
Column = Any  # an array of numbers, or a sequence of cells
_DEFER = (ValueError, TypeError, RuntimeError, RecursionError, msgspec.MsgspecError)
_FEW = 600  # bytes, below which Python objects cost less than simdjson's set-up
_PIXELS = re.compile(rb'[ \t\r\n]*\{[ \t\r\n]*"pixels"[ \t\r\n]*:')


class QuickRows:
    """Rows of numbers for any model; `pixels` objects for an image model."""

    def __init__(self, records: Records) -> None:
        self._records = records
        self._pictures = msgspec.json.Decoder(list[_Picture]).decode

    def one(self, text: bytes) -> Packed | None:
        if (start := _PIXELS.match(text)) and (end := text.rstrip(b" \t\r\n")).endswith(b"}"):
            found = numbers(end[start.end() : -1])
            if found and self._records.takes_numbers(found[1]):
                return found[0]
        return None

    def many(self, text: bytes) -> Packed | None:
        if text.find(b"{", 0, 64) >= 0:
            try:
                pictures = self._pictures(text)
            except _DEFER:
                return None
            if text.count(b":") != len(pictures):
                return None
            text = bracketed(b",".join([picture.pixels for picture in pictures]))
        return self._rows(numbers(text))

    def column(self, at: int, text: bytes) -> tuple[Column, tuple[int, ...]] | None:
        """One feature's values, and how they are nested."""
        return None

    def named_columns(self, text: bytes) -> Packed | None:
        """An object with a list for each field."""
        return None

    def columns(self, columns: list[Column]) -> Packed | None:
        """One column per feature, in order."""
        if len(set(map(len, columns))) > 1 or not len(columns[0]):
            return None
        batch = self._records.columns(columns)
        return None if batch.errors else batch.values.data.cast("B")

    def _rows(self, found: tuple[memoryview, tuple[int, ...]] | None) -> Packed | None:
        return found[0] if found and self._records.takes_numbers(found[1][1:]) else None


class _Picture(msgspec.Struct, forbid_unknown_fields=True):
    pixels: msgspec.Raw


class QuickRecords(QuickRows):
    """A table's records, with the fields spelled as on the card."""

    def __init__(self, records: Records) -> None:
        super().__init__(records)
        kinds: list[Any] = [(str if cells.is_text else float) | None for cells in records.cells]
        self._width = len(kinds)
        self._texts = [(at, cells.position) for at, cells in enumerate(records.cells) if cells.is_text]
        self._pack = struct.Struct(f"{self._width}d").pack
        self._tuples: Callable[[bytes], Any] = msgspec.json.Decoder(list[tuple[*kinds]]).decode  # type: ignore[valid-type]
        fields = [f"f{at}" for at in range(self._width)]
        self._named = not re.search(r'["\\\x00-\x1f]', "".join(records.names))  # msgspec takes no such names
        names = dict(zip(fields, records.names, strict=True)) if self._named else None

        def struct_of(types: list[Any]) -> Any:
            typed = list(zip(fields, types, strict=True))
            return msgspec.defstruct("Record", typed, rename=names, forbid_unknown_fields=True, gc=False)

        record: Any = struct_of(kinds)
        self._lists = msgspec.json.Decoder(struct_of([msgspec.Raw] * self._width)).decode
        self._cells = [msgspec.json.Decoder(list[kind]).decode for kind in kinds]  # type: ignore[valid-type]
        self._record = msgspec.json.Decoder(record).decode
        self._list = msgspec.json.Decoder(list[record]).decode

    def one(self, text: bytes) -> Packed | None:
        # msgspec keeps the last of two equal keys; each key has a colon, so counting those finds them.
        if not self._named or text.count(b":") != self._width:
            return None
        try:
            return self._row(astuple(self._record(text)))
        except _DEFER:
            return None

    def many(self, text: bytes) -> Packed | None:
        try:
            if text.find(b"{", 0, 64) >= 0:
                rows = list(map(astuple, self._list(text)))
                if not self._named or text.count(b":") != self._width * len(rows):
                    return None
            elif len(text) > _FEW and not self._texts and (packed := self._rows(numbers_or_gaps(text))):
                return packed
            else:
                rows = self._tuples(text)
        except _DEFER:
            return None
        if len(rows) <= 1:
            return self._row(rows[0]) if rows else None
        if self._texts:
            return self.columns(list(zip(*rows, strict=True)))
        return np.fromiter(chain.from_iterable(rows), np.float64, len(rows) * self._width).tobytes()

    def column(self, at: int, text: bytes) -> tuple[Column, tuple[int, ...]] | None:
        if not self._records.cells[at].is_text and (found := numbers_or_gaps(text)):
            return np.frombuffer(found[0]), found[1]
        try:
            return (cells := self._cells[at](text)), (len(cells),)
        except _DEFER:
            return None

    def named_columns(self, text: bytes) -> Packed | None:
        if not self._named or text.count(b":") != self._width:
            return None
        try:
            found = [self.column(at, bytes(raw)) for at, raw in enumerate(astuple(self._lists(text)))]
        except _DEFER:
            return None
        columns = [each[0] for each in found if each and each[1][1:] in ((), (1,))]
        return self.columns(columns) if len(columns) == self._width else None

    def _row(self, row: Any) -> bytes:
        if self._texts:
            row = list(row)
            for at, position in self._texts:
                row[at] = position(row[at])
        try:
            return self._pack(*row)
        except struct.error:
            return self._pack(*(GAP if value is None else value for value in row))
