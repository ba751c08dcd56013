"""Reads JSON arrays of numbers without a Python object for each. It gives None for other text."""

import math
import re
import struct
import threading
from functools import cache
from itertools import chain, starmap
from typing import Any

import msgspec
import numpy as np
import orjson
from numpy.typing import NDArray

try:
    import simdjson

    HAS_SIMDJSON = True
except ImportError:  # it has no wheels for the newest Pythons, where msgspec stands in
    HAS_SIMDJSON = False

Shape = tuple[int, ...]
Text = bytes | bytearray

_NUMBER_BYTES = b"0123456789+-.eE \t\r\n"
_NULL = b"-7e307"
_DEEPEST = 5
_OPENING = re.compile(rb"[\[ \t\r\n]{0,1000}")


class _ThreadParser(threading.local):
    """A parser keeps its buffers, and serves one thread."""

    def __init__(self) -> None:
        if HAS_SIMDJSON:
            self.parse = simdjson.Parser().parse


_PARSER = _ThreadParser()


def numbers(text: Text) -> tuple[memoryview, Shape] | None:
    """The float64 values and the shape of an evenly nested array of numbers."""
    if not HAS_SIMDJSON:
        return _numbers_by_msgspec(text)
    if text[:1] == b"\xef":  # simdjson would skip a byte order mark
        return None
    try:
        array: Any = _PARSER.parse(text)
        # as_buffer flattens any nesting, so the shape has to be proved apart.
        values = memoryview(array.as_buffer(of_type="d")).cast("B")
        shape = _shape(array, text, len(values) // 8) if values else None
    except (ValueError, TypeError, RuntimeError, AttributeError):
        return None
    return (values, shape) if shape else None


def _numbers_by_msgspec(text: Text) -> tuple[memoryview, Shape] | None:
    opening = _OPENING.match(text)
    depth = opening[0].count(b"[") if opening else 0
    if not 0 < depth <= _DEEPEST:
        return None
    try:
        lists = [_nested_decoder(depth).decode(text)]
    except msgspec.MsgspecError:
        return None
    shape: list[int] = []
    while True:
        lengths = set(map(len, lists))
        if len(lengths) > 1 or lengths == {0}:
            return None
        shape.append(lengths.pop())
        if len(shape) == depth:
            pack = struct.Struct(f"{shape[-1]}d").pack
            return memoryview(b"".join(starmap(pack, lists))), tuple(shape)
        lists = list(chain.from_iterable(lists))


@cache
def _nested_decoder(depth: int) -> msgspec.json.Decoder[Any]:
    kind: Any = float
    for _ in range(depth):
        kind = list[kind]
    return msgspec.json.Decoder(kind)


def numbers_or_gaps(text: Text) -> tuple[memoryview, Shape] | None:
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
        if not HAS_SIMDJSON:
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


def count_byte(text: Text, byte: bytes) -> int:
    """In a long text, NumPy counts ten times as fast as `bytes.count`."""
    end = text.rfind(byte) + 1  # searching is faster still
    if end < 4096:
        return text.count(byte, 0, end)
    return int(np.count_nonzero(np.frombuffer(text, np.uint8, end) == ord(byte)))


def _shape(array: Any, text: Text, count: int) -> Shape | None:
    brackets = count_byte(text, b"[")
    if brackets == 1:
        return (count,)
    rows = len(array)
    if brackets == rows + 1:  # `len` raises on a number, so each row has one bracket: its own
        is_even = rows == 1 or set(map(len, array)) == {count / rows}
        return (rows, count // rows) if is_even else None
    shape: list[int] = []
    while isinstance(array, simdjson.Array) and len(shape) < _DEEPEST and len(array):
        shape.append(len(array))
        array = array[0]
    if math.prod(shape) != count or text.translate(None, _NUMBER_BYTES) != _punctuation(shape):
        return None
    return tuple(shape)


def _punctuation(shape: list[int]) -> bytes:
    """The brackets and commas of an array: "[[,],[,]]" for the shape (2, 2)."""
    text = b""
    for length in reversed(shape):
        text = b"[" + text + (b"," + text) * (length - 1) + b"]"
    return text
