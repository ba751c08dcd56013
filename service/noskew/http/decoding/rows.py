"""JSON arrays and tensors of any size, as batches of a bounded size, for all three APIs."""

from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from noskew.errors import InvalidInput, shown
from noskew.http.decoding import jsontext
from noskew.http.decoding.body import LIGHT_BODY_BYTES
from noskew.http.decoding.fast import MOST_READING_COST, fast_decoder, reading_cost
from noskew.preprocessing.batch import Batch, Values
from noskew.preprocessing.columns.records import Records, Repeated
from noskew.serving.budget import Reservation
from noskew.tables import arrays

Flat = Values | list[Any]  # a tensor's elements, row-major

_VALUES_AT_ONCE = 1 << 15
_ROWS_AT_ONCE = 2048
_FAST_BYTES = 1 << 18
_BUNDLE_BYTES = 1 << 19
_BYTES_PER_PIXEL = 8  # as in "[255.0],"
_BYTES_PER_OBJECT = 40


def members(value: Any, what: str) -> dict[str, Any]:
    """An object of a protocol's own, in which a repeated key is ambiguous."""
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a JSON object")
    if isinstance(value, Repeated):
        raise InvalidInput(f"{what} has a key twice")
    return value


async def flatten(
    data: Any, reservation: Reservation, exact: bool = False
) -> tuple[Flat, tuple[int, ...]]:
    """The elements and the shape of an evenly nested array from `jsontext.outline`.

    Numbers may come as float64, which rounds the largest integers, unless they must be `exact`.
    """
    if not isinstance(data, memoryview):
        return _flatten(data)
    chunks: list[Flat] = []
    shapes = []
    async for piece in jsontext.pieces(data, reservation):
        text = jsontext.bracketed(piece)
        array = None if exact or len(text) > jsontext.WHOLE_BYTES else arrays.numbers(text)
        chunk: Flat
        if array:
            reservation.take(2 * array[0].nbytes)
            chunk, shape = np.frombuffer(array[0]), array[1]
        else:
            chunk, shape = _flatten(jsontext.parse_and_hold(text, reservation))
        chunks.append(chunk)
        shapes.append(shape)
    if len({shape[1:] for shape in shapes}) > 1:
        raise _uneven()
    inner_shape = shapes[0][1:] if shapes else ()
    shape = (sum(shape[0] for shape in shapes), *inner_shape)
    if chunks and all(isinstance(chunk, np.ndarray) for chunk in chunks):
        return np.concatenate(chunks), shape
    reservation.take(_BYTES_PER_OBJECT * sum(map(len, chunks)))
    lists = (chunk.tolist() if isinstance(chunk, np.ndarray) else chunk for chunk in chunks)
    return list(chain.from_iterable(lists)), shape


def _flatten(data: Any) -> tuple[list[Any], tuple[int, ...]]:
    if not isinstance(data, list):
        raise InvalidInput(f"expected an array, not {shown(data)}")
    shape = [len(data)]
    while list in map(type, data):
        if set(map(type, data)) != {list} or len(set(map(len, data))) > 1:
            raise _uneven()
        shape.append(len(data[0]))
        data = list(chain.from_iterable(data))
    return data, tuple(shape)


def _uneven() -> InvalidInput:
    return InvalidInput("the nested lists are of uneven length", "wrong_length")


class RowDecoder:
    """Decodes for one model.

    `fast` may be given one text of up to `fast_bytes`, or several of `bundle_bytes` in all.
    """

    def __init__(self, records: Records) -> None:
        self.records, self.width = records, records.schema.width
        self.fast = fast_decoder(records)
        self.fast_bytes = max(_FAST_BYTES, _BYTES_PER_PIXEL * self.width)
        self._is_costly = any(field.is_costly for field in records.types)
        self.bundle_bytes = LIGHT_BODY_BYTES if self._is_costly else _BUNDLE_BYTES
        self._rows_at_once = min(_ROWS_AT_ONCE, max(1, _VALUES_AT_ONCE // records.row_width))

    def _slices(self, row_count: int, rows: Iterable[Any]) -> Iterator[slice]:
        """`rows` has each row's cells, and is read only if some field is costly to read."""
        step = self._rows_at_once
        if not self._is_costly:
            return (slice(start, start + step) for start in range(0, row_count, step))
        return _slices_by_cost(rows, step)

    async def array(
        self,
        data: list[Any] | memoryview,
        reservation: Reservation,
        adapt: Callable[[Any], Any] | None = None,
        try_fast: bool = True,
    ) -> AsyncIterator[Batch]:
        """An array from `jsontext.outline`. `adapt` turns a protocol's record into a native one."""
        if isinstance(data, list):
            reservation.limits.check_rows(len(data))
            for rows in self._slices(len(data), data):
                yield self.records.records(list(map(adapt, data[rows])) if adapt else data[rows])
            return
        start = 1
        while try_fast and data[-1] == ord("]") and len(data) - start > jsontext.WHOLE_BYTES:
            # Guessing where a record ends saves following the brackets. Only a right guess parses.
            await reservation.pace()
            chunk = bytes(data[start : start + jsontext.WHOLE_BYTES])
            cut = chunk.rfind(b"}," if jsontext.first_byte(chunk) == b"{" else b"],") + 1
            decoded = self.fast.arrays([jsontext.bracketed(chunk[:cut])]) if cut else None
            if not decoded:
                break
            yield decoded.batch
            start += cut + 1
        async for piece in jsontext.pieces(data, reservation, start):
            text = jsontext.bracketed(piece)
            is_short = len(text) <= self.fast_bytes
            decoded = self.fast.arrays([text]) if try_fast and is_short else None
            if decoded:
                yield decoded.batch
                continue
            jsontext.check_room(text, reservation)
            async for batch in self.array(
                jsontext.parse(text, reservation.limits), reservation, adapt
            ):
                yield batch

    async def matrix(self, flat: Flat) -> AsyncIterator[Batch]:
        """Whole rows, one after another."""
        width = self.width
        whole_rows = (flat[at : at + width] for at in range(0, len(flat), width))
        for rows in self._slices(len(flat) // width, whole_rows):
            chunk = flat[rows.start * width : rows.stop * width]
            if isinstance(chunk, np.ndarray):
                yield self.records.array(chunk.reshape(-1, width))
            else:
                yield self.records.records(
                    [chunk[at : at + width] for at in range(0, len(chunk), width)]
                )

    async def columns(
        self, columns: Sequence[Flat], ids: Flat | None = None
    ) -> AsyncIterator[Batch]:
        """One column per feature, in order."""
        lengths = set(map(len, columns if ids is None else [*columns, ids]))
        if len(lengths) > 1:
            message = f"the inputs differ in length, from {min(lengths)} to {max(lengths)}"
            raise InvalidInput(message, "wrong_length")
        for rows in self._slices(len(columns[0]), zip(*columns, strict=True)):
            some_ids: Any = None if ids is None else ids[rows]
            yield self.records.columns([_cells(column[rows]) for column in columns], some_ids)


def _slices_by_cost(rows: Iterable[Any], most_rows: int) -> Iterator[slice]:
    start = end = cost = 0
    for end, row in enumerate(rows, 1):
        if isinstance(row, dict):
            cost += reading_cost(row.values())
        else:
            cost += reading_cost(row if isinstance(row, list | tuple) else [row])
        if cost >= MOST_READING_COST or end - start == most_rows:
            yield slice(start, end)
            start, cost = end, 0
    if start < end:
        yield slice(start, end)


def _cells(column: Flat) -> Any:
    """A tensor's NaN must be refused. It would count as missing in an array, but not in a list."""
    if isinstance(column, np.ndarray) and np.isnan(column).any():
        return column.tolist()
    return column
