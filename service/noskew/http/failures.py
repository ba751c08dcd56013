"""How errors become a status and a body, and warnings a header."""

import json

import orjson
from msgspec import Struct

from noskew.errors import MAX_ERRORS, Entry, InvalidInput, NoskewError, NotFound, TooLarge, UnknownLabel

Headers = list[tuple[bytes, bytes]]
JSON = (b"content-type", b"application/json")
_BRIEF = 3000  # proxies refuse replies whose headers pass 4 KiB


class Reply(Struct, gc=False):
    status: int
    headers: Headers
    body: bytes


class Refusal(NoskewError):
    """A request that is turned away for a reason that only HTTP has."""

    def __init__(self, status: int, message: str, *headers: tuple[bytes, bytes]) -> None:
        super().__init__(message)
        self.status, self.headers = status, headers


def busy() -> Refusal:
    return Refusal(503, "the server is busy with large requests: try again", (b"retry-after", b"1"))


def failure(error: NoskewError, path: str, one_record: bool = False) -> Reply:
    """The reply in the manner of the API that the path belongs to."""
    foreign = path.startswith(("/v1/", "/v2/")) or path in ("/v1", "/v2")
    headers: Headers = [JSON]
    detail: object = str(error).encode(errors="replace").decode()
    if isinstance(error, Refusal):
        status = error.status
        headers += error.headers
    elif isinstance(error, NotFound):
        status = 400 if path.startswith("/v1/") and isinstance(error, UnknownLabel) else 404
    elif isinstance(error, TooLarge):
        status = 413
    elif isinstance(error, InvalidInput) and not foreign:
        status = 422
        detail = [
            {
                "type": each["code"],
                "loc": ["body", *(x for x in (None if one_record else each["row"], each["field"]) if x is not None)],
                "msg": each["message"],
                "row": each["row"],
                "field": each["field"],
            }
            for each in error.entries
        ]
    else:
        status = 400
    return Reply(status, headers, orjson.dumps({"error" if foreign else "detail": detail}))


def brief(warnings: list[Entry]) -> str:
    """As many whole warnings as a header has room for, in ASCII JSON."""
    more = Entry(row=None, field=None, code="more", message="more are not listed")
    for kept in range(min(len(warnings), MAX_ERRORS), -1, -1):
        text = json.dumps(warnings[:kept] + [more] * (kept < len(warnings)), separators=(",", ":"))
        if len(text) <= _BRIEF:
            break
    return text
