"""Reads JSON arrays of numbers without a Python object for each. It gives None for other text."""

import math
import threading
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

try:
    import simdjson

    _AVAILABLE = True
except ImportError:  # it has no wheels for the newest Pythons
    _AVAILABLE = False

_NUMBER_BYTES = b"0123456789+-.eE \t\r\n"
_NULL = b"-7e307"


class _ThreadParser(threading.local):
    """A parser keeps its buffers, and serves one thread."""

    def __init__(self) -> None:
        self.parse = simdjson.Parser().parse if _AVAILABLE else None


_PARSER = _ThreadParser()


def numbers(text: bytes) -> tuple[memoryview, tuple[int, ...]] | None:
    """The float64 values and the shape of an evenly nested array of numbers."""
    parse = _PARSER.parse
    if parse is None or text[:1] == b"\xef":  # simdjson would skip a byte order mark
        return None
    try:
        array: Any = parse(text)
        # as_buffer flattens any nesting, so the shape has to be proved apart.
        values = memoryview(array.as_buffer(of_type="d")).cast("B")
        shape = _shape(array, text, len(values) // 8) if values else None
    except (ValueError, TypeError, RuntimeError, AttributeError):
        return None
    return (values, shape) if shape else None


def numbers_or_gaps(text: bytes) -> tuple[memoryview, tuple[int, ...]] | None:
    """Like `numbers`, with NaN for each null."""
    if text.find(b"n") < 0:
        return numbers(text)
    # The stand-in has a sign and a full exponent, so it joins no neighbour into a number.
    marked = text.replace(b"null", _NULL)
    found = numbers(marked)
    if not found:
        return None
    values = np.frombuffer(found[0])
    gaps = values == float(_NULL)
    nulls = (len(marked) - len(text)) // (len(_NULL) - len(b"null"))
    if np.count_nonzero(gaps) != nulls:  # the text has that number too
        return None
    return np.where(gaps, np.nan, values).data.cast("B"), found[1]


def flat_numbers(text: bytes, count: int) -> NDArray[np.float64] | None:
    """The values of an array that should have `count` numbers, in text without other brackets."""
    try:
        if _PARSER.parse is None:
            values = np.array(orjson.loads(text), np.float64)
        else:
            array: Any = _PARSER.parse(text)
            values = np.frombuffer(array.as_buffer(of_type="d"))
    except (ValueError, TypeError, RuntimeError):
        return None
    return values if len(values) == count else None


def as_floats(array: NDArray[np.float32]) -> Any:
    """Nested lists of the numbers that JSON replies show: a float32 0.1 is 0.1, not 0.100000001.

    NumPy's own way to the shortest digits is several times slower than orjson's.
    """
    digits = orjson.dumps(np.ascontiguousarray(array), option=orjson.OPT_SERIALIZE_NUMPY)
    return orjson.loads(digits)


def _shape(array: Any, text: bytes, count: int) -> tuple[int, ...] | None:
    if len(text) < 4096:
        brackets = text.count(b"[")
    else:
        brackets = int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("[")))
    if brackets == 1:
        return (count,)
    rows = len(array)
    if brackets == rows + 1:  # `len` raises on a number, so each row has one bracket: its own
        is_even = rows == 1 or set(map(len, array)) == {count / rows}
        return (rows, count // rows) if is_even else None
    shape: list[int] = []
    while isinstance(array, simdjson.Array) and len(shape) < 5 and len(array):
        shape.append(len(array))
        array = array[0]
    even = math.prod(shape) == count and text.translate(None, _NUMBER_BYTES) == _skeleton(shape)
    return tuple(shape) if even else None


def _skeleton(shape: list[int]) -> bytes:
    text = b""
    for length in reversed(shape):
        text = b"[" + text + (b"," + text) * (length - 1) + b"]"
    return text
