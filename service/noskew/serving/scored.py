"""One request's rows among the answers to a batch."""

from collections.abc import Sequence

from msgspec import Struct

from noskew.errors import Finding, findings_within
from noskew.predictor.answers import Answers
from noskew.preprocessing.batch import Batch, RecordId


class ScoredRows(Struct, gc=False):
    """Other requests may share the `answers`. The lists have one entry for each of these rows."""

    answers: Answers
    start: int
    count: int
    ids: list[RecordId] | None = None
    sent: Batch | None = None  # kept only for the log, a canary or a shadow
    canary: "CanaryRows | None" = None
    versions: list[int] | None = None  # where a canary took part

    def errors(self) -> list[Finding]:
        return findings_within(self.answers.errors, self.start, self.count)

    def warnings(self) -> list[Finding]:
        return findings_within(self.answers.warnings, self.start, self.count)

    def alone(self) -> Answers:
        """The answers that these rows would have got in a batch of their own."""
        whole = self.answers
        if self.count == len(whole.outputs):
            return whole
        rows = slice(self.start, self.start + self.count)
        intervals = None if whole.intervals is None else whole.intervals[rows]
        return Answers(
            whole.outputs[rows],
            intervals,
            whole.labels,
            whole.observed[rows],
            self.errors(),
            self.warnings(),
            None if whole.chosen is None else whole.chosen[rows],
        )

    def section(self, start: int, count: int) -> "ScoredRows":
        """One of several requests that were scored together."""
        rows = slice(start, start + count)
        return ScoredRows(
            self.answers,
            self.start + start,
            count,
            self.ids and self.ids[rows],
            self.sent and self.sent.section(start, count),
            self.canary and self.canary.section(start, count),
            self.versions and self.versions[rows],
        )


class CanaryRows(Struct, gc=False):
    """The rows that a canary answered, and what the live version would have said."""

    rows: list[int]
    answers: Answers
    of_live: ScoredRows  # all rows
    failed: list[int]  # the rows of its share that it could not answer

    def section(self, start: int, count: int) -> "CanaryRows":
        within = range(start, start + count)
        places = [place for place, row in enumerate(self.rows) if row in within]
        rows = [self.rows[place] - start for place in places]
        failed = [row - start for row in self.failed if row in within]
        of_live = self.of_live.section(start, count)
        return CanaryRows(rows, self.answers.take(places), of_live, failed)


def common_version(versions: Sequence[int]) -> int | None:
    return versions[0] if versions.count(versions[0]) == len(versions) else None
