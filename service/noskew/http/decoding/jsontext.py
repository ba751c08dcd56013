"""The careful JSON parser, and the cutting of large texts into pieces that it can parse without stalling.

Parsers hold the GIL and build every value at once, so a large body is never given to one whole. Cutting
looks at brackets and quotes only; each piece is still parsed, so a wrong cut can only cause a refusal.
"""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.errors import InvalidInput, TooLarge, shown
from noskew.http.capacity import Capacity
from noskew.http.decoding.body import SMALL, Bytes, Lease
from noskew.http.server.settings import Settings
from noskew.preprocessing.columns.records import Repeated

PIECE = 1 << 16
WHOLE = 3 * PIECE  # a text up to this size is not cut
_SEVERAL = 2 * PIECE  # a longer piece is a single element
_BYTES_PER_VALUE = 80
_MOST_MEMBERS = 20_000
_KEY = re.compile(rb'\s*+("(?:[^"\\]|\\.){0,1000}+")\s*+:')
_SPACE = re.compile(rb"[ \t\r\n]*+")
_START = re.compile(rb"(?:\xef\xbb\xbf)?" + _SPACE.pattern)

Text = Bytes | memoryview


def malformed(reason: str) -> InvalidInput:
    return InvalidInput(f"JSON Parse error: {reason}", "json_invalid")


def trim(text: Text, leading: re.Pattern[bytes] = _START) -> memoryview:
    view, end = memoryview(text), len(text)
    while end and not (tail := bytes(view[max(0, end - PIECE) : end]).rstrip(b" \t\r\n")):
        end = max(0, end - PIECE)
    start = leading.match(view)
    return view[start.end() if start else 0 : max(0, end - PIECE) + len(tail) if end else 0]


def first(text: Text) -> bytes:
    """The first byte that is not white space."""
    start = _START.match(text)
    return bytes(text[start.end() : start.end() + 1]) if start else b""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    return found if len(found) == len(pairs) else Repeated(pairs)


class _Scanner:
    """Follows depth and strings from one chunk to the next."""

    def __init__(self, settings: Settings, depth: int = 0) -> None:
        self._limit = settings.max_json_depth
        self._depth, self._quoted, self._escaping = depth, 0, False

    def stretches(self, chunk: bytes) -> NDArray[np.int64]:
        """[start, end) of the parts that are directly inside the outermost brackets, and in no string."""
        if self._escaping or b"\\" in chunk:
            chunk = (b"_" + chunk[1:] if self._escaping else chunk).replace(b"\\\\", b"__").replace(b'\\"', b"__")
            self._escaping = chunk.endswith(b"\\")
        codes = np.frombuffer(chunk, np.uint8)
        folded = codes | 32  # makes square brackets curly
        at = np.flatnonzero((folded == ord("{")) | (folded == ord("}")) | (codes == ord('"')))
        marks = folded[at]
        quoted = np.concatenate([[self._quoted], marks == ord('"')]).cumsum() & 1
        steps = ((marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)) * (quoted[1:] == 0)
        depth = np.concatenate([[self._depth], steps]).cumsum()
        if depth.max() > self._limit:
            raise InvalidInput(f"the JSON is nested more than {self._limit} deep", "too_deep")
        self._depth, self._quoted = int(depth[-1]), int(quoted[-1])
        top = np.flatnonzero((depth == 1) & (quoted == 0))
        bounds = np.concatenate([[0], at, [len(chunk)]])
        return np.stack([bounds[top], bounds[top + 1]], axis=1)


def _elements(text: Text) -> int:
    """At least as many as there are values, counted without building any."""
    codes = np.frombuffer(text, np.uint8)
    slices = (codes[start : start + WHOLE] for start in range(0, len(codes), WHOLE))
    return sum(int(np.count_nonzero((each == ord(",")) | (each | 32 == ord("{")))) for each in slices)


def parse(text: Text, settings: Settings) -> Any:
    """Python values. NaN is kept and repeated keys are marked, so that errors can name their row and field."""
    if len(text) > settings.max_json_elements and _elements(text) > settings.max_json_elements:
        raise TooLarge(f"one record or value has more than {settings.max_json_elements:,} JSON elements")
    data = bytes(text)
    if len(data) <= WHOLE and data.count(b"[") + data.count(b"{") > settings.max_json_depth:
        _Scanner(settings).stretches(data)
    try:
        return json.loads(data, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        near = f" near {shown(error.doc[max(0, error.pos - 20) : error.pos + 20])}" if data else " (the body is empty)"
        raise malformed(error.msg + near) from None
    except (ValueError, RecursionError) as error:
        raise malformed(str(error)[:100]) from None


async def pieces(text: memoryview, capacity: Capacity, start: int = 1) -> AsyncIterator[memoryview]:
    """Runs of whole elements of a trimmed array or object, without the brackets, from an element's start on."""
    if bytes(text[:1]) + bytes(text[-1:]) not in (b"[]", b"{}"):
        raise malformed("the closing bracket is missing")
    scanner = _Scanner(capacity.settings, depth=1)
    for offset in range(start, len(text), PIECE):
        await capacity.pace()
        chunk = bytes(text[offset : offset + PIECE])
        stretches = scanner.stretches(chunk)
        long = offset - start > PIECE  # the element that began chunks ago is to be a piece of its own
        firsts = (at for a, b in stretches if (at := chunk.find(b",", a, b)) >= 0)
        lasts = (at for a, b in stretches[::-1] if (at := chunk.rfind(b",", a, b)) >= 0)
        for cut in sorted({next(firsts, -1) if long else -1, next(lasts, -1)} - {-1}):
            yield _filled(text[start : offset + cut])
            start = offset + cut + 1
    if start > 1 or len(trim(text[1:-1], _SPACE)):
        yield _filled(text[start:-1])


def _filled(piece: memoryview) -> memoryview:
    if not len(piece := trim(piece, _SPACE)):
        raise malformed("a value is missing beside a comma")
    return piece


def bracketed(piece: Text) -> bytes:
    return b"".join([b"[", piece, b"]"])


def make_room(text: Text, lease: Lease) -> None:
    """One wide character makes a text, and the string in it, take four bytes a character while it is parsed."""
    lease.check(9 * len(text))


def parse_and_hold(text: Text, lease: Lease) -> Any:
    """`parse`, for values that stay in memory until the request ends."""
    if len(text) > SMALL:
        make_room(text, lease)
        lease.take(_BYTES_PER_VALUE * min(_elements(text), lease.settings.max_json_elements))
    return parse(text, lease.settings)


async def outline(text: Text, lease: Lease) -> Any:
    """Parse a text, but leave each large array in it as a memoryview of its text."""
    if len(text) <= WHOLE or (opening := first(text)) not in (b"[", b"{"):
        return parse_and_hold(text, lease)
    if opening == b"[":
        return trim(text)
    pairs: list[tuple[str, Any]] = []
    async for piece in pieces(trim(text), lease.capacity):
        if len(piece) > _SEVERAL and (key := _KEY.match(piece)):
            pairs.append((parse(key[1], lease.settings), await outline(piece[key.end() :], lease)))
        else:
            found = parse_and_hold(b"".join([b"{", piece, b"}"]), lease)
            pairs += [(name, found[name]) for name in (found.names if isinstance(found, Repeated) else found)]
        if len(pairs) > _MOST_MEMBERS:
            raise TooLarge(f"a JSON object has more than {_MOST_MEMBERS:,} members")
    return _object(pairs)


async def elements(array: Any, lease: Lease) -> list[Any]:
    """The outlines of the few elements of an array that `outline` may have left as text."""
    if not isinstance(array, memoryview):
        return list(array)
    found: list[Any] = []
    async for piece in pieces(array, lease.capacity):
        found += [await outline(piece, lease)] if len(piece) > _SEVERAL else parse_and_hold(bracketed(piece), lease)
        if len(found) > _MOST_MEMBERS:
            raise TooLarge(f"a JSON array has more than {_MOST_MEMBERS:,} objects")
    return found
