"""What can be wrong, in terms that know nothing of HTTP."""

import reprlib
from bisect import bisect_left
from collections.abc import Container, Iterable, Sequence
from operator import itemgetter
from typing import NamedTuple, TypedDict

MAX_ERRORS = 20
MAX_WARNINGS = 1000
MAX_JPEG_MEGAPIXELS = 64
MAX_IMAGE_MEGAPIXELS = 16


class Finding(NamedTuple):
    """An error or a warning for some rows (ascending), or for the whole input if it has none."""

    rows: Sequence[int]
    field: str | None
    code: str
    message: str

    def moved(self, offset: int) -> "Finding":
        return self._replace(rows=[row + offset for row in self.rows])


def findings_within(findings: Sequence[Finding], start: int, count: int) -> list[Finding]:
    """The findings of some rows, numbered as if those rows had come alone."""
    found = []
    for rows, name, code, message in findings:
        first = bisect_left(rows, start)
        last = bisect_left(rows, start + count, first)
        if first < last:
            found.append(Finding([row - start for row in rows[first:last]], name, code, message))
    return found


def findings_among(findings: Sequence[Finding], rows: Sequence[int]) -> list[Finding]:
    """Like `findings_within`, for any rows in ascending order."""
    places = {row: place for place, row in enumerate(rows)} if findings else {}
    moved = [x._replace(rows=[places[row] for row in x.rows if row in places]) for x in findings]
    return [finding for finding in moved if finding.rows]


def findings_without(findings: Sequence[Finding], left_out: Container[int]) -> list[Finding]:
    """The other rows keep their numbers."""
    kept = [x._replace(rows=[row for row in x.rows if row not in left_out]) for x in findings]
    return [finding for finding in kept if finding.rows]


class Entry(TypedDict):
    row: int | None
    field: str | None
    code: str
    message: str


def entries(findings: Sequence[Finding], limit: int, omitted: int = 0) -> list[Entry]:
    """One entry per row and finding, in row order. A last entry counts those past the limit."""
    pairs = [(row, each) for each in findings for row in each.rows[:limit] or [-1]]
    pairs.sort(key=itemgetter(0))
    listed: list[Entry] = [
        {"row": None if row < 0 else row, "field": name, "code": code, "message": message}
        for row, (_, name, code, message) in pairs[:limit]
    ]
    more = sum([len(each.rows) or 1 for each in findings]) - len(listed) + omitted
    if more:
        listed.append(
            Entry(row=None, field=None, code="more", message=f"{more} more are not listed")
        )
    return listed


def describe(entry: Entry) -> str:
    row = "" if entry["row"] is None else f"row {entry['row']}: "
    return row + (f"{entry['field']}: " if entry["field"] else "") + entry["message"]


_SHORT = reprlib.Repr()
_SHORT.maxstring = _SHORT.maxother = 60
_SHORT.maxlevel = 1


def shown(value: object) -> str:
    """A user's value, short and with control characters escaped, for a message."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return _SHORT.repr(value)


def listing(values: Iterable[object], limit: int = 30) -> str:
    items = list(values)
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return ", ".join(map(shown, items[:limit])) + more if items else "none"


class NoskewError(Exception):
    """A mistake that the user can mend; its message names the cause."""


class InvalidInput(NoskewError):
    """Input that the model cannot answer. `entries` names each row and field."""

    def __init__(self, cause: str | Sequence[Finding], code: str = "invalid") -> None:
        super().__init__(cause, code)
        self.entries = entries(
            [Finding((), None, code, cause)] if isinstance(cause, str) else cause, MAX_ERRORS
        )

    def __str__(self) -> str:
        return "; ".join(map(describe, self.entries))


class TooLarge(NoskewError):
    """Input past a stated limit."""


class NotFound(NoskewError):
    """No such model or version."""


class UnknownLabel(NotFound):
    """No such version label."""


class BadArtifact(NoskewError):
    """A stored version that is incomplete, damaged, or of a newer format."""
