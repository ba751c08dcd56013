"""Reads JSON arrays of rows of numbers. It gives None for any other text."""

from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from noskew.preprocessing.batch import Values
from noskew.tables.arrays import Shape, numbers, numbers_or_gaps

NumberRows = tuple[Values, list[int]]  # the values of all texts, and each text's row count

# With longer rows or less text than this, asking the parser for each row's length is faster.
_WIDEST_SHORT_ROW = 32
_LEAST_BYTES = 1 << 14


def picture_rows(texts: Sequence[bytes], layouts: Sequence[Shape]) -> NumberRows | None:
    """Each picture is nested as in one of the `layouts`."""
    return _joined(map(numbers, texts), layouts)


def table_rows(texts: Sequence[bytes], width: int) -> NumberRows | None:
    """A null becomes NaN."""
    has_many_short_rows = width <= _WIDEST_SHORT_ROW and sum(map(len, texts)) >= _LEAST_BYTES
    rows = _as_one_flat_array(texts, width) if has_many_short_rows else None
    return rows or _joined(map(numbers_or_gaps, texts), [(width,)])


def _joined(
    arrays: Iterable[tuple[memoryview, Shape] | None], layouts: Sequence[Shape]
) -> NumberRows | None:
    buffers, row_counts = [], []
    for array in arrays:
        if array is None or array[1][1:] not in layouts:
            return None
        buffers.append(array[0])
        row_counts.append(array[1][0])
    return np.frombuffer(b"".join(buffers)), row_counts


def _as_one_flat_array(texts: Sequence[bytes], width: int) -> NumberRows | None:
    """Blank the brackets that must stand between rows, and parse what is left in one call.

    With a width of 2, `[[1,2],[3,4]]` and `[[5,6]]` become `[1,2 , 3,4 , 5,6]`. That is a flat
    array only if no other bracket is left: if each row has that width, and lies within one text.
    """
    texts = [text.strip(b" \t\r\n") for text in texts]
    if not all(text.startswith(b"[[") and text.endswith(b"]]") for text in texts):
        return None
    rows_of_each = [memoryview(text)[1:-1] for text in texts]
    joined = bytearray(b",").join(rows_of_each)
    joined += b" " * (2 + len(joined) % 2)  # an even length, with room to look past any comma
    characters = np.frombuffer(joined, np.uint8)

    between_rows = _every_nth_comma(characters, width)
    closing, opening = between_rows - 1, between_rows + 1
    opening += characters[opening] == ord(" ")
    if (characters[closing] != ord("]")).any() or (characters[opening] != ord("[")).any():
        return None
    characters[closing] = characters[opening] = ord(" ")
    flat = numbers_or_gaps(joined)
    if flat is None or flat[1] != ((len(between_rows) + 1) * width,):
        return None
    starts = list(accumulate((len(rows) + len(b",") for rows in rows_of_each), initial=0))
    rows_before = between_rows.searchsorted(starts)
    rows_before[-1] += 1  # no comma follows the last row
    return np.frombuffer(flat[0]), np.diff(rows_before).tolist()


def _every_nth_comma(characters: NDArray[np.uint8], n: int) -> NDArray[np.intp]:
    """Valid JSON has no two commas in a row, so a search among pairs of characters finds all."""
    is_comma = characters == ord(",")
    pair_has_comma = is_comma.view(np.uint16) != 0
    first_of_pair = 2 * pair_has_comma.nonzero()[0][n - 1 :: n]
    places: NDArray[np.intp] = first_of_pair + is_comma[first_of_pair + 1]
    return places
