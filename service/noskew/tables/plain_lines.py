"""A shortcut for scoring: reads the numbers of regular lines without a Python object for each.

The cells that are not wanted as numbers are painted over with spaces. What is left is one JSON
array. At anything unusual the shortcut gives None, and the csv module reads the block.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray

from noskew.tables import arrays, notation
from noskew.tables.notation import Mark
from noskew.tables.separators import parser

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.intp]

_QUOTE, _NEWLINE, _SPACE, _ZERO = b'"\n 0'


@dataclass(frozen=True)
class Selection:
    """The columns that a model needs, by position."""

    numbers: list[int]  # ascending
    texts: list[int]
    mark: Mark | None


@dataclass
class PlainBlock:
    """Lines that each are one row, with bare numbers or missing values where numbers belong."""

    numbers: NDArray[np.float64]  # one column for each of the selection's
    texts: list[list[str]]
    text: str
    separator: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")[:-1]

    @property
    def columns(self) -> Sequence[Sequence[str]]:
        return list(zip(*parser(self.lines, self.separator), strict=True))


def read_plain(text: str, separator: str, width: int, selection: Selection) -> PlainBlock | None:
    """Each line of the text must end in a line feed."""
    data = np.frombuffer(bytearray(text, "utf-8", "replace"), np.uint8)
    has_quotes = '"' in text
    ends = _cell_ends(data, ord(separator), has_quotes)
    count = int(np.count_nonzero(data == _NEWLINE))  # of lines
    if ends is None or len(ends) != count * width:
        return None
    if (data[ends[width - 1 :: width]] != _NEWLINE).any():
        return None
    if len(selection.numbers) == width and not has_quotes:  # most often, nothing is to paint over
        values = _numbers(data, separator, selection.mark, len(ends))
        if values is not None:
            return PlainBlock(values.reshape(-1, width), [], text, separator)

    last_bytes = data.take(ends - 1)
    if has_quotes:
        last_bytes = np.where(last_bytes == _QUOTE, data[ends - 2], last_bytes)
    is_wanted = np.zeros(width, np.bool_)
    is_wanted[selection.numbers] = True
    ends_in_digit = (last_bytes - np.uint8(_ZERO) < 10).reshape(count, width)
    is_number = ends_in_digit & is_wanted

    is_missing = None
    if np.count_nonzero(is_number) < count * len(selection.numbers):
        is_missing = is_wanted & ~ends_in_digit
        words = _texts(data, ends, np.flatnonzero(is_missing), separator)
        # A row without any number may be a blank row, which is no row.
        if not all(map(notation.is_gap, set(words))) or not is_number.any(axis=1).all():
            return None
    rows = np.arange(count) * width
    texts = [_texts(data, ends, rows + place, separator) for place in selection.texts]
    if is_missing is not None or len(selection.numbers) < width:
        data[_bytes_of(ends, np.flatnonzero(~is_number))[0]] = _SPACE
    if has_quotes and b'""' in data.tobytes():  # a quote within a number
        return None

    values = _numbers(data, separator, selection.mark, int(np.count_nonzero(is_number)))
    if values is None:
        return None
    if is_missing is None:
        return PlainBlock(values.reshape(count, -1), texts, text, separator)
    numbers = np.full((count, len(selection.numbers)), np.nan)
    numbers[is_number[:, selection.numbers]] = values
    return PlainBlock(numbers, texts, text, separator)


def _numbers(
    data: Bytes, separator: str, mark: Mark | None, count: int
) -> NDArray[np.float64] | None:
    json = data.tobytes().translate(_to_json(separator, mark)).rstrip(b" ")
    return arrays.flat_numbers(b"[%b]" % json[:-1], count)


def _cell_ends(data: Bytes, separator: int, has_quotes: bool) -> Offsets | None:
    """Where each cell's separator or line feed stands, if all quotes enclose whole cells."""
    is_end = (data == separator) | (data == _NEWLINE)
    if not has_quotes:
        return np.flatnonzero(is_end)
    is_quote = data == _QUOTE
    quotes = np.flatnonzero(is_quote)
    opening, closing = quotes[::2], quotes[1::2]
    beside = np.concatenate([opening - 1, closing + 1])  # -1 is the last line feed
    if len(quotes) % 2 or not (is_end[beside] | is_quote[beside]).all():
        return None
    is_end[_ranges(opening, closing - opening)] = False
    return np.flatnonzero(is_end)


def _ranges(starts: Offsets, lengths: Offsets) -> Offsets:
    """All offsets in the given ranges."""
    before = np.cumsum(lengths) - lengths
    offsets: Offsets = np.repeat(starts - before, lengths) + np.arange(lengths.sum())
    return offsets


def _bytes_of(ends: Offsets, cells: Offsets) -> tuple[Offsets, Offsets]:
    """The offsets of these cells' bytes, with the separator after each, and their lengths."""
    starts = np.where(cells, ends[cells - 1] + 1, 0)
    lengths = ends[cells] + 1 - starts
    return _ranges(starts, lengths), lengths


def _texts(data: Bytes, ends: Offsets, cells: Offsets, separator: str) -> list[str]:
    offsets, lengths = _bytes_of(ends, cells)
    picked = data[offsets]
    picked[np.cumsum(lengths) - 1] = _NEWLINE
    text = picked.tobytes().decode()
    written = text[:-1].split("\n")
    if '"' not in text:
        return written
    unquoted = {cell: "".join(next(parser([cell], separator))) for cell in set(written)}
    return list(map(unquoted.__getitem__, written))


@cache
def _to_json(separator: str, mark: Mark | None) -> bytes:
    """A translation in which any byte that is no part of a number makes the JSON invalid."""
    table = bytearray(b"x" * 256)
    for byte in b"0123456789+-eE ":
        table[byte] = byte
    table[_QUOTE] = _SPACE
    table[_NEWLINE] = table[ord(separator)] = ord(",")
    if mark:
        table[ord(mark)] = ord(".")
    return bytes(table)
