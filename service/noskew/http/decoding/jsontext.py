"""The general JSON parser, and the cutting of large texts into pieces for it.

Parsers hold the GIL and build every value at once, so a large body is never given to one whole.
Cutting looks at brackets and quotes only. Each piece is still parsed, so a wrong cut can only
cause a refusal.
"""

import json
import re
from collections.abc import AsyncIterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.errors import InvalidInput, TooLarge, shown
from noskew.http.decoding.body import LIGHT_BODY_BYTES
from noskew.preprocessing.columns.records import Repeated
from noskew.serving.budget import Reservation
from noskew.serving.limits import Limits, over_limit

PIECE_BYTES = 1 << 16
WHOLE_BYTES = 3 * PIECE_BYTES  # a text up to this size is not cut
_LONGEST_RUN = 2 * PIECE_BYTES  # a longer piece is always a single element
_BYTES_PER_VALUE = 80
_MOST_MEMBERS = 20_000
_KEY = re.compile(rb'\s*+("(?:[^"\\]|\\.){0,1000}+")\s*+:')
_SPACE = re.compile(rb"[ \t\r\n]*+")
_BOM_AND_SPACE = re.compile(rb"(?:\xef\xbb\xbf)?" + _SPACE.pattern)

Text = bytes | bytearray | memoryview


def malformed(reason: str) -> InvalidInput:
    return InvalidInput(f"JSON Parse error: {reason}", "json_invalid")


def trim(text: Text, leading: re.Pattern[bytes] = _BOM_AND_SPACE) -> memoryview:
    """The text without white space around it, and without a copy of it."""
    view, end = memoryview(text), len(text)
    while end:
        tail_start = max(0, end - PIECE_BYTES)
        end = tail_start + len(bytes(view[tail_start:end]).rstrip(b" \t\r\n"))
        if end > tail_start:
            break
    space = leading.match(view)
    return view[space.end() if space else 0 : end]


def first_byte(text: Text) -> bytes:
    """The first byte that is not white space."""
    space = _BOM_AND_SPACE.match(text)
    return bytes(text[space.end() : space.end() + 1]) if space else b""


def bracketed(piece: Text) -> bytes:
    return b"".join([b"[", piece, b"]"])


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    return members if len(members) == len(pairs) else Repeated(pairs)


class _Scanner:
    """Follows the depth of brackets, and strings, from one chunk of a text to the next."""

    def __init__(self, limits: Limits, depth: int = 0) -> None:
        self._max_depth = limits.max_json_depth
        self._depth, self._in_string, self._in_escape = depth, 0, False

    def top_level_spans(self, chunk: bytes) -> NDArray[np.int64]:
        """[start, end) of the parts that are directly inside the outer brackets, in no string."""
        if self._in_escape or b"\\" in chunk:  # escaped quotes and backslashes are blanked out
            chunk = b"_" + chunk[1:] if self._in_escape else chunk
            chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            self._in_escape = chunk.endswith(b"\\")
        codes = np.frombuffer(chunk, np.uint8)
        curly = codes | 32  # makes square brackets curly
        positions = np.flatnonzero((curly == ord("{")) | (curly == ord("}")) | (codes == ord('"')))
        marks = curly[positions]
        in_string = np.concatenate([[self._in_string], marks == ord('"')]).cumsum() & 1
        steps = (marks == ord("{")).view(np.int8) - (marks == ord("}")).view(np.int8)
        depth = np.concatenate([[self._depth], steps * (in_string[1:] == 0)]).cumsum()
        if depth.max() > self._max_depth:
            raise InvalidInput(f"the JSON is nested more than {self._max_depth} deep", "too_deep")
        self._depth, self._in_string = int(depth[-1]), int(in_string[-1])
        top_level = np.flatnonzero((depth == 1) & (in_string == 0))
        bounds = np.concatenate([[0], positions, [len(chunk)]])
        return np.stack([bounds[top_level], bounds[top_level + 1]], axis=1)


def _count_elements(text: Text) -> int:
    """At least as many as there are values, counted without building any."""
    codes, count = np.frombuffer(text, np.uint8), 0
    for start in range(0, len(codes), WHOLE_BYTES):
        chunk = codes[start : start + WHOLE_BYTES]
        count += int(np.count_nonzero((chunk == ord(",")) | (chunk | 32 == ord("{"))))
    return count


def parse(text: Text, limits: Limits) -> Any:
    """Python values. NaN is kept and repeated keys are marked, so that errors can locate them."""
    most = limits.max_json_elements
    if len(text) > most and _count_elements(text) > most:
        raise over_limit(
            f"one record or value has more than {most:,} JSON elements", "max_json_elements"
        )
    data = bytes(text)
    if len(data) <= WHOLE_BYTES and data.count(b"[") + data.count(b"{") > limits.max_json_depth:
        _Scanner(limits).top_level_spans(data)  # which refuses a text that is too deep
    try:
        return json.loads(data, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        context = shown(error.doc[max(0, error.pos - 20) : error.pos + 20])
        raise malformed(
            f"{error.msg} near {context}" if data else f"{error.msg} (the body is empty)"
        ) from None
    except (ValueError, RecursionError) as error:
        raise malformed(str(error)[:100]) from None


async def pieces(
    text: memoryview, reservation: Reservation, start: int = 1
) -> AsyncIterator[memoryview]:
    """Runs of whole elements of a trimmed array or object. `start` is where an element starts."""
    if bytes(text[:1]) + bytes(text[-1:]) not in (b"[]", b"{}"):
        raise malformed("the closing bracket is missing")
    scanner = _Scanner(reservation.limits, depth=1)
    for offset in range(start, len(text), PIECE_BYTES):
        await reservation.pace()
        chunk = bytes(text[offset : offset + PIECE_BYTES])
        spans = scanner.top_level_spans(chunk)
        commas_forwards = (chunk.find(b",", *span) for span in spans)
        commas_backwards = (chunk.rfind(b",", *span) for span in spans[::-1])
        cuts = {next((comma for comma in commas_backwards if comma >= 0), -1)}
        if offset - start > PIECE_BYTES:  # the element that began chunks ago is a piece of its own
            cuts.add(next((comma for comma in commas_forwards if comma >= 0), -1))
        for cut in sorted(cuts - {-1}):
            yield _not_empty(text[start : offset + cut])
            start = offset + cut + 1
    if start > 1 or len(trim(text[1:-1], _SPACE)):
        yield _not_empty(text[start:-1])


def _not_empty(piece: memoryview) -> memoryview:
    piece = trim(piece, _SPACE)
    if not len(piece):
        raise malformed("a value is missing beside a comma")
    return piece


def check_room(text: Text, reservation: Reservation) -> None:
    """One wide character makes a text, and the string parsed from it, take 4 bytes a character."""
    reservation.check(9 * len(text))


def parse_and_hold(text: Text, reservation: Reservation) -> Any:
    """`parse`, for values that stay in memory until the request ends."""
    if len(text) > LIGHT_BODY_BYTES:
        check_room(text, reservation)
        element_count = min(_count_elements(text), reservation.limits.max_json_elements)
        reservation.take(_BYTES_PER_VALUE * element_count)
    return parse(text, reservation.limits)


async def outline(text: Text, reservation: Reservation) -> Any:
    """Parse a text, but leave each large array in it as a memoryview of its text."""
    if len(text) <= WHOLE_BYTES or first_byte(text) not in (b"[", b"{"):
        return parse_and_hold(text, reservation)
    if first_byte(text) == b"[":
        return trim(text)
    pairs: list[tuple[str, Any]] = []
    async for piece in pieces(trim(text), reservation):
        key = _KEY.match(piece) if len(piece) > _LONGEST_RUN else None
        if key:
            value = await outline(piece[key.end() :], reservation)
            pairs.append((parse(key[1], reservation.limits), value))
        else:
            members = parse_and_hold(b"".join([b"{", piece, b"}"]), reservation)
            names = members.names if isinstance(members, Repeated) else members
            pairs += [(name, members[name]) for name in names]
        if len(pairs) > _MOST_MEMBERS:
            raise TooLarge(
                f"a JSON object has more than {_MOST_MEMBERS:,} members, which is a fixed limit"
            )
    return _object(pairs)


async def outline_elements(array: memoryview, reservation: Reservation) -> list[Any]:
    """The outlines of the few elements of an array that `outline` has left as text."""
    elements: list[Any] = []
    async for piece in pieces(array, reservation):
        if len(piece) > _LONGEST_RUN:
            elements.append(await outline(piece, reservation))
        else:
            elements += parse_and_hold(bracketed(piece), reservation)
        if len(elements) > _MOST_MEMBERS:
            raise TooLarge(
                f"a JSON array has more than {_MOST_MEMBERS:,} objects, which is a fixed limit"
            )
    return elements
