"""The sizes of a Parquet column's pages, which pyarrow allocates but does not tell.

The footer states sizes too, but nothing holds it to the truth. A page's header is a struct in
Thrift's compact protocol.
"""

from collections.abc import Iterator
from typing import IO, Any, NamedTuple

_TRUE, _FALSE, _I16, _I32, _I64, _BINARY, _STRUCT = 1, 2, 4, 5, 6, 8, 12
_INFLATED_SIZE, _STORED_SIZE, _DATA_PAGE, _DATA_PAGE_V2 = 2, 3, 5, 8
_VALUE_COUNT = 1


class Page(NamedTuple):
    size: int  # in bytes, once it is inflated
    values: int


def pages(file: IO[bytes], chunk: Any) -> Iterator[Page]:
    """The pages of one column in one row group. A damaged header raises ValueError."""
    start = chunk.data_page_offset
    if chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < start:
        start = chunk.dictionary_page_offset
    file.seek(start)
    values_left = chunk.num_values
    while values_left > 0:
        header = _struct(file, depth=0)
        data = header.get(_DATA_PAGE) or header.get(_DATA_PAGE_V2) or {}
        size, stored = header.get(_INFLATED_SIZE), header.get(_STORED_SIZE)
        values = data.get(_VALUE_COUNT, 0) if isinstance(data, dict) else None
        if not (isinstance(size, int) and isinstance(stored, int) and isinstance(values, int)):
            raise ValueError("a page's header is damaged")
        yield Page(size, values)
        values_left -= values
        file.seek(stored, 1)


def _struct(file: IO[bytes], depth: int) -> dict[int, Any]:
    """The numbers and structs in a struct, by their field's id."""
    fields: dict[int, Any] = {}
    field_id = 0
    while True:
        step, kind = divmod(_byte(file), 16)
        if not kind:
            return fields
        field_id = field_id + step if step else _count(file)
        if kind in (_I16, _I32, _I64):
            fields[field_id] = _count(file)
        elif kind == _BINARY:
            file.seek(_varint(file), 1)
        elif kind == _STRUCT and depth < 4:
            fields[field_id] = _struct(file, depth + 1)
        elif kind not in (_TRUE, _FALSE):
            raise ValueError("a page's header is damaged")


def _count(file: IO[bytes]) -> int:
    """The lowest bit is a sign. Only a checksum may be negative, and that is not used."""
    return _varint(file) >> 1


def _varint(file: IO[bytes]) -> int:
    number = 0
    for shift in range(0, 70, 7):
        byte = _byte(file)
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number


def _byte(file: IO[bytes]) -> int:
    found = file.read(1)
    if not found:
        raise ValueError("the file is cut short")
    return found[0]
