"""A reply as bytes, and how scored rows become one."""

import json
from collections.abc import Callable, Sequence

from fastapi import Response
from msgspec import Struct

from noskew.errors import MAX_ERRORS, MAX_WARNINGS, Entry, entries
from noskew.predictor.answers import Part, ScoredRows

Header = tuple[bytes, bytes]
JSON: Header = (b"content-type", b"application/json")
NO_SNIFF: Header = (b"x-content-type-options", b"nosniff")  # on every reply

_HEADER_ROOM = 3000  # proxies refuse replies whose headers pass 4 KiB
_SMALL_BATCH = 256  # rows


class Reply(Struct, gc=False):
    status: int
    headers: tuple[Header, ...]
    body: bytes

    def as_response(self) -> Response:
        response = Response(self.body, self.status)
        response.raw_headers += self.headers
        return response


class ReplyEncoder(Struct, gc=False):
    """The parts that a reply has for each row, such as a prediction and an interval, and the
    function that assembles a reply from their texts, the number of rows and the warnings.
    """

    parts: tuple[Part, ...]
    assemble: Callable[[Sequence[bytes], int, list[Entry]], Reply]

    def texts(self, scored: ScoredRows) -> Sequence[bytes]:
        """The text of each part, for rows that have no errors."""
        answers = scored.answers
        if scored.count == 1 and len(answers.outputs) <= _SMALL_BATCH:
            # The other rows are probably single requests too, so all are encoded in one call.
            return answers.texts_by_row(self.parts)[scored.start]
        own = scored.alone()
        return [part.whole(own) for part in self.parts]

    def encode(self, scored: ScoredRows) -> Reply:
        """The reply to a request that was scored in one slice."""
        warnings = entries(scored.warnings(), MAX_WARNINGS) if scored.answers.warnings else []
        return self.assemble(self.texts(scored), scored.count, warnings)


def short_warnings(warnings: list[Entry]) -> str:
    """As many whole warnings as a header has room for, in ASCII JSON."""
    more = Entry(row=None, field=None, code="more", message="more are not listed")
    for kept in range(min(len(warnings), MAX_ERRORS), -1, -1):
        listed = warnings if kept == len(warnings) else [*warnings[:kept], more]
        text = json.dumps(listed, separators=(",", ":"))
        if len(text) <= _HEADER_ROOM:
            break
    return text
