"""The answers to a batch, and the parts that replies are put together from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import orjson
from msgspec import Struct
from numpy.typing import NDArray

from noskew.errors import Finding, InvalidInput, findings_within
from noskew.preprocessing.batch import Tensor
from noskew.schema import Label


class Labels:
    """A classifier's labels, in the forms that replies need."""

    def __init__(self, classes: Sequence[Label]) -> None:
        self.values = list(classes)
        self.json = [orjson.dumps(label) for label in classes]
        self.text = [
            x if isinstance(x, str) else json.decode()
            for x, json in zip(classes, self.json, strict=True)
        ]
        self.keys = [
            orjson.dumps(text).replace(b"%", b"%%") for text in self.text
        ]  # for % templates


@dataclass(slots=True)
class Answers:
    outputs: Tensor  # [rows, 1] in the target's units, or [rows, classes] probabilities
    intervals: Tensor | None
    labels: Labels
    observed: NDArray[np.floating]
    errors: list[Finding]
    warnings: list[Finding]
    _texts_by_row: dict[Any, list[tuple[bytes, ...]]] = field(default_factory=dict)

    def checked(self, rows_before: int = 0) -> "Answers":
        if self.errors:
            raise InvalidInput([error.moved(rows_before) for error in self.errors])
        return self

    @property
    def bytes_per_row(self) -> int:
        """Of memory, with room for an interval."""
        return 8 * int(self.observed.shape[1] + self.outputs.shape[1] + 1)

    def refused(self) -> set[int]:
        return {row for error in self.errors for row in error.rows}

    def best(self) -> list[int]:
        chosen: list[int] = self.outputs.argmax(axis=1).tolist()
        return chosen

    def texts_by_row(self, parts: tuple["Part", ...]) -> list[tuple[bytes, ...]]:
        """Each row's share of the parts. Requests that were merged into one batch split it once."""
        texts = self._texts_by_row.get(parts)
        if texts is None:
            by_part = [part.each(self) for part in parts]
            texts = self._texts_by_row[parts] = list(zip(*by_part, strict=True))
        return texts


class ScoredRows(Struct, gc=False):
    """One request's rows among the answers to a batch, which other requests may share."""

    answers: Answers
    start: int
    count: int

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
        )


@dataclass(frozen=True, eq=False)
class Part:
    """Something that a reply says of every row: `whole` equals `joint.join(each)`."""

    each: Callable[[Answers], list[bytes]]
    whole: Callable[[Answers], bytes]
    joint: bytes


def listed(each: Callable[[Answers], list[bytes]], joint: bytes = b",") -> Part:
    return Part(each, lambda answers: joint.join(each(answers)), joint)


def _json(array: Any) -> bytes:
    return orjson.dumps(array, option=orjson.OPT_SERIALIZE_NUMPY)


def flat(select: Callable[[Answers], Any]) -> Part:
    """Numbers with commas between them. A row may have one or several."""

    def each(answers: Answers) -> list[bytes]:
        array = select(answers)
        if array.size == len(array):
            return _json(array.ravel())[1:-1].split(b",")
        return _json(array)[2:-2].split(b"],[")

    return Part(each, lambda answers: _json(select(answers).ravel())[1:-1], b",")


def nested(select: Callable[[Answers], Any]) -> Part:
    """Like `flat`, with each row in a list of its own; the first "[" and the last "]" are left to the reply."""
    return Part(flat(select).each, lambda answers: _json(select(answers))[2:-2], b"],[")


VALUE = flat(lambda answers: answers.outputs)
OUTPUTS = nested(lambda answers: answers.outputs)
INTERVAL = nested(lambda answers: answers.intervals)
CONFIDENCE = flat(lambda answers: answers.outputs.max(axis=1))
LABEL = listed(lambda answers: [answers.labels.json[at] for at in answers.best()])
