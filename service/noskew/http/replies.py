"""A reply as bytes, and how scored rows become one."""

import json
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import orjson
from fastapi import Response
from msgspec import Struct

from noskew.errors import MAX_ERRORS, MAX_WARNINGS, Entry, entries, findings_within
from noskew.predictor.answers import Answers
from noskew.predictor.reply_parts import Part
from noskew.preprocessing.batch import RecordId, spans
from noskew.serving.scored import ScoredRows, common_version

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


class RowTags(Struct, gc=False):
    """What a reply says of its rows besides their answers."""

    ids: Sequence[RecordId] | None
    versions: Sequence[int] | None  # that answered them, where a canary took part

    @property
    def version(self) -> int | None:
        """The one version that answered all rows, if a canary took part."""
        return common_version(self.versions) if self.versions else None

    def lists(self) -> dict[str, Sequence[Any]]:
        found: dict[str, Sequence[Any]] = {}
        if self.ids and self.ids.count(None) < len(self.ids):
            found["ids"] = self.ids
        if self.versions and self.version is None:
            found["versions"] = self.versions
        return found

    def members(self) -> bytes:
        """For a JSON object, each with a comma before it."""
        lists = self.lists()
        return b"," + orjson.dumps(lists)[1:-1] if lists else b""

    def member_of_one(self) -> bytes:
        record_id = self.ids[0] if self.ids else None
        return b"" if record_id is None else b',"id":' + orjson.dumps(record_id)

    def of_rows(self, rows: slice) -> "RowTags":
        return RowTags(self.ids and self.ids[rows], self.versions and self.versions[rows])


def tags_of(slices: Sequence[ScoredRows], live_version: int) -> RowTags | None:
    """Of consecutive slices of rows, or None if there is nothing to say of them."""
    ids: list[RecordId] = []
    versions: list[int] = []
    has_ids = any(each.ids for each in slices)
    has_versions = any(each.versions for each in slices)
    if not (has_ids or has_versions):
        return None
    for each in slices:
        if has_ids:
            ids += each.ids or [None] * each.count
        if has_versions:
            versions += each.versions or [live_version] * each.count
    return RowTags(ids or None, versions or None)


@dataclass(frozen=True, eq=False)
class ReplyEncoder:
    """The parts that a reply has for each row, such as a prediction and an interval, and the
    function that assembles a reply from their texts, the number of rows, warnings and tags.
    """

    parts: tuple[Part, ...]
    assemble: Callable[[Sequence[bytes], int, list[Entry], RowTags | None], Reply]

    def encode_each(
        self, answers: Answers, row_counts: list[int], tags: RowTags | None
    ) -> list[Reply]:
        """The replies to consecutive requests that were scored together."""
        texts = list(zip(*[part.split(answers, row_counts) for part in self.parts], strict=True))
        own_tags: Sequence[RowTags | None] = [None] * len(texts)
        if tags:
            own_tags = list(map(tags.of_rows, spans(row_counts)))
        warnings: list[list[Entry]] = [[]] * len(texts)
        if answers.warnings:
            starts = list(accumulate(row_counts, initial=0))
            warned_rows = [row for warning in answers.warnings for row in warning.rows]
            for request in {bisect(starts, row) - 1 for row in warned_rows}:
                found = findings_within(answers.warnings, starts[request], row_counts[request])
                warnings[request] = entries(found, MAX_WARNINGS)
        return list(map(self.assemble, texts, row_counts, warnings, own_tags))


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
