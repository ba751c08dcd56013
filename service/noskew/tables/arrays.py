"""JSON arrays of numbers into float64 values, without a Python object for each. It accepts or defers."""

import math
import threading
from typing import Any

import numpy as np

try:
    import simdjson

    _AVAILABLE = True
except ImportError:  # it has no wheels for the newest Pythons
    _AVAILABLE = False

_NUMBER_BYTES = b"0123456789+-.eE \t\r\n"
_NULL = b"-7e307"


class _Own(threading.local):
    """A parser keeps its buffers, and serves one thread."""

    def __init__(self) -> None:
        self.parse = simdjson.Parser().parse if _AVAILABLE else None


_PARSER = _Own()


def numbers(text: bytes) -> tuple[memoryview, tuple[int, ...]] | None:
    """The values and the shape of an evenly nested array of numbers."""
    if (parse := _PARSER.parse) is None or text[:1] == b"\xef":  # simdjson would skip a byte order mark
        return None
    try:
        array: Any = parse(text)
        values = memoryview(array.as_buffer(of_type="d")).cast("B")  # flattens any nesting, so proves no shape
        shape = _shape(array, text, len(values) // 8) if values else None
    except (ValueError, TypeError, RuntimeError, AttributeError):
        return None
    return (values, shape) if shape else None


def numbers_or_gaps(text: bytes) -> tuple[memoryview, tuple[int, ...]] | None:
    """Like `numbers`, with NaN for each null."""
    if text.find(b"n") < 0:
        return numbers(text)
    marked = text.replace(b"null", _NULL)  # a sign and a full exponent, so it joins no neighbour into a number
    if not (found := numbers(marked)):
        return None
    values = np.frombuffer(found[0])
    gaps = values == float(_NULL)
    if np.count_nonzero(gaps) * (len(_NULL) - 4) != len(marked) - len(text):  # the text has that number too
        return None
    return np.where(gaps, np.nan, values).data.cast("B"), found[1]


def _shape(array: Any, text: bytes, count: int) -> tuple[int, ...] | None:
    brackets = text.count(b"[") if len(text) < 4096 else np.count_nonzero(np.frombuffer(text, np.uint8) == ord("["))
    if brackets == 1:
        return (count,)
    if brackets == (rows := len(array)) + 1:  # `len` raises on a number, so each row has one bracket: its own
        return (rows, count // rows) if rows == 1 or set(map(len, array)) == {count / rows} else None
    shape: list[int] = []
    while isinstance(array, simdjson.Array) and len(shape) < 5 and (length := len(array)):
        shape.append(length)
        array = array[0]
    even = math.prod(shape) == count and text.translate(None, _NUMBER_BYTES) == _skeleton(shape)
    return tuple(shape) if even else None


def _skeleton(shape: list[int]) -> bytes:
    text = b""
    for length in reversed(shape):
        text = b"[" + text + (b"," + text) * (length - 1) + b"]"
    return text
