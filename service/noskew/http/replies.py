"""A reply as bytes, and how scored rows become one."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fastapi import Response
from msgspec import Struct

from noskew.errors import MAX_ERRORS, MAX_WARNINGS, Entry, entries, findings_within
from noskew.predictor.answers import Answers
from noskew.predictor.reply_parts import Part

Header = tuple[bytes, bytes]
JSON: Header = (b"content-type", b"application/json")
NO_SNIFF: Header = (b"x-content-type-options", b"nosniff")  # on every reply

_HEADER_ROOM = 3000  # proxies refuse replies whose headers pass 4 KiB


class Reply(Struct, gc=False):
    status: int
    headers: tuple[Header, ...]
    body: bytes

    def as_response(self) -> Response:
        response = Response(self.body, self.status)
        response.raw_headers += self.headers
        return response


@dataclass(frozen=True, eq=False)
class ReplyEncoder:
    """The parts that a reply has for each row, such as a prediction and an interval, and the
    function that assembles a reply from their texts, the number of rows and the warnings.
    """

    parts: tuple[Part, ...]
    assemble: Callable[[Sequence[bytes], int, list[Entry]], Reply]

    def encode_each(self, answers: Answers, rows_each: int) -> list[Reply]:
        """The replies to requests of equal size that were scored together."""
        assemble = self.assemble
        texts = list(zip(*[part.split(answers, rows_each) for part in self.parts], strict=True))
        replies = [assemble(request_texts, rows_each, []) for request_texts in texts]
        for request in {row // rows_each for warning in answers.warnings for row in warning.rows}:
            warnings = findings_within(answers.warnings, request * rows_each, rows_each)
            replies[request] = assemble(texts[request], rows_each, entries(warnings, MAX_WARNINGS))
        return replies


def header_lines(headers: Sequence[Header]) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers])


def short_warnings(warnings: list[Entry]) -> str:
    """As many whole warnings as a header has room for, in ASCII JSON."""
    more = Entry(row=None, field=None, code="more", message="more are not listed")
    for kept in range(min(len(warnings), MAX_ERRORS), -1, -1):
        listed = warnings if kept == len(warnings) else [*warnings[:kept], more]
        text = json.dumps(listed, separators=(",", ":"))
        if len(text) <= _HEADER_ROOM:
            break
    return text
