"""JSON arrays and tensors of any size, as batches of a bounded size. All three APIs decode through these."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np

from noskew.errors import InvalidInput, TooLarge, shown
from noskew.http.decoding import fast, jsontext
from noskew.http.decoding.body import Lease
from noskew.http.decoding.fast import Packed
from noskew.http.decoding.jsontext import Text
from noskew.preprocessing.batch import Batch, Values
from noskew.preprocessing.columns.records import Records, Repeated
from noskew.tables import arrays

Flat = Values | list[Any]  # a tensor's elements, row-major
_VALUES_AT_ONCE = 1 << 15
ROWS_AT_ONCE = 2048


def check_rows(count: int, lease: Lease) -> None:
    if count > lease.settings.max_rows:
        raise TooLarge(f"the request has more than {lease.settings.max_rows:,} rows")


def members(value: Any, what: str) -> dict[str, Any]:
    """An object of a protocol's own, in which a repeated key is ambiguous."""
    if not isinstance(value, dict):
        raise InvalidInput(f"{what} must be a JSON object")
    if isinstance(value, Repeated):
        raise InvalidInput(f"{what} has a key twice")
    return value


async def flatten(data: Any, lease: Lease) -> tuple[Flat, tuple[int, ...]]:
    """The elements and the shape of an evenly nested array from `jsontext.outline`."""
    if not isinstance(data, memoryview):
        return _flatten(data)
    chunks: list[Flat] = []
    shapes = []
    async for piece in jsontext.pieces(data, lease.capacity):
        text = jsontext.bracketed(piece)
        if len(text) <= jsontext.WHOLE and (found := arrays.numbers(text)):
            lease.take(2 * found[0].nbytes)
            chunk, shape = np.frombuffer(found[0]), found[1]
        else:
            chunk, shape = _flatten(jsontext.parse_and_hold(text, lease))  # type: ignore[assignment]
        chunks.append(chunk)
        shapes.append(shape)
    if len({shape[1:] for shape in shapes}) > 1:
        raise InvalidInput("the nested lists are of uneven length", "wrong_length")
    shape = (sum(shape[0] for shape in shapes), *(shapes[0][1:] if shapes else ()))
    if chunks and all(isinstance(chunk, np.ndarray) for chunk in chunks):
        return np.concatenate(chunks), shape
    lease.take(40 * sum(map(len, chunks)))
    return list(chain.from_iterable(x.tolist() if isinstance(x, np.ndarray) else x for x in chunks)), shape


def _flatten(data: Any) -> tuple[list[Any], tuple[int, ...]]:
    if not isinstance(data, list):
        raise InvalidInput(f"expected an array, not {shown(data)}")
    shape = [len(data)]
    while list in (kinds := set(map(type, data))):
        if len(kinds) > 1 or len(set(map(len, data))) > 1:
            raise InvalidInput("the nested lists are of uneven length", "wrong_length")
        shape.append(len(data[0]))
        data = list(chain.from_iterable(data))
    return data, tuple(shape)


class Rows:
    """Decodes for one model."""

    def __init__(self, records: Records) -> None:
        self.records, self.width = records, records.schema.width
        self.quick = (fast.QuickRows if records.schema.image else fast.QuickRecords)(records)
        self._step = min(ROWS_AT_ONCE, max(1, _VALUES_AT_ONCE // self.width))

    def unpack(self, packed: Packed) -> Batch:
        return Batch(np.frombuffer(packed).reshape(-1, self.width))

    def _slices(self, count: int) -> Iterator[slice]:
        return (slice(start, start + self._step) for start in range(0, count, self._step))

    async def sliced(self, batch: Batch) -> AsyncIterator[Batch]:
        for start in range(0, len(batch.values), ROWS_AT_ONCE):
            yield Batch(batch.values[start : start + ROWS_AT_ONCE])

    async def array(
        self, data: list[Any] | Text, lease: Lease, adapt: Callable[[Any], Any] | None = None, quickly: bool = True
    ) -> AsyncIterator[Batch]:
        """An array of records from `jsontext.outline`. `adapt` turns a protocol's record into a native one."""
        if isinstance(data, list):
            check_rows(len(data), lease)
            for part in self._slices(len(data)):
                yield self.records.records(list(map(adapt, data[part])) if adapt else data[part])
            return
        view, start = memoryview(data), 1
        while quickly and view[-1] == ord("]") and len(view) - start > jsontext.WHOLE:
            # Guess where a record ends, which saves following the brackets. Only a right guess parses.
            await lease.capacity.pace()
            chunk = bytes(view[start : start + jsontext.WHOLE])
            cut = chunk.rfind(b"}," if jsontext.first(chunk) == b"{" else b"],") + 1
            if not cut or not (packed := self.quick.many(jsontext.bracketed(chunk[:cut]))):
                break
            async for batch in self.sliced(self.unpack(packed)):
                yield batch
            start += cut + 1
        async for piece in jsontext.pieces(view, lease.capacity, start):
            text = jsontext.bracketed(piece)
            if quickly and len(text) <= jsontext.WHOLE and (packed := self.quick.many(text)):
                async for batch in self.sliced(self.unpack(packed)):
                    yield batch
            else:
                jsontext.make_room(text, lease)
                async for batch in self.array(jsontext.parse(text, lease.settings), lease, adapt):
                    yield batch

    async def matrix(self, flat: Flat) -> AsyncIterator[Batch]:
        """Whole rows, one after another."""
        for part in self._slices(len(flat) // self.width):
            chunk = flat[part.start * self.width : part.stop * self.width]
            if isinstance(chunk, np.ndarray):
                yield self.records.array(chunk.reshape(-1, self.width))
            else:
                yield self.records.records([chunk[at : at + self.width] for at in range(0, len(chunk), self.width)])

    async def columns(self, columns: Sequence[Flat]) -> AsyncIterator[Batch]:
        """One column per feature, in order."""
        if len(lengths := set(map(len, columns))) > 1:
            raise InvalidInput(f"the inputs differ in length, from {min(lengths)} to {max(lengths)}", "wrong_length")
        for part in self._slices(len(columns[0])):
            parts: list[Any] = [_cells(column[part]) for column in columns]
            yield self.records.columns(parts)


def _cells(column: Flat) -> Flat:
    """A tensor has no null. Its NaN would count as missing in an array, and is refused in a list."""
    has_nan = isinstance(column, np.ndarray) and np.isnan(column).any()
    return column.tolist() if has_nan else column  # type: ignore[union-attr]
