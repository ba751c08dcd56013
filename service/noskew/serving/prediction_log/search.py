"""Finds the lines of one id. A search of the bytes is faster than parsing them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec

_KEYS = ("_id", "request_id")


def find(paths: Sequence[str], wanted: str) -> list[dict[str, Any]]:
    """The rows with this `_id` or request id, the earliest first."""
    quoted = msgspec.json.encode(wanted)
    found = []
    for path in paths:
        with suppress(FileNotFoundError):  # a server has just made room
            # Both keys end in these bytes.
            for line in _lines_with(b'_id":' + quoted, Path(path).read_bytes()):
                with suppress(msgspec.DecodeError):  # the half line of a killed writer
                    row = msgspec.json.decode(line)
                    if any(row.get(key) == wanted for key in _KEYS):
                        found.append(row)
    return sorted(found, key=itemgetter("time"))


def _lines_with(needle: bytes, content: bytes) -> Iterator[bytes]:
    at = content.find(needle)
    while at >= 0:
        start = content.rfind(b"\n", 0, at) + 1
        end = content.find(b"\n", at) + 1 or len(content)
        yield content[start:end]
        at = content.find(needle, end)
