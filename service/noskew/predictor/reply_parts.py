"""What replies say of each row, such as its prediction or its interval, as text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from noskew.predictor.answers import Answers

Selector = Callable[[Answers], Any]  # picks an array with one entry, or one row, for each row


@dataclass(frozen=True)
class Part:
    """`split(answers, n)` gives a text for every n rows. With `joint` between them, those texts
    are the text of all rows.
    """

    split: Callable[[Answers, int], list[bytes]]
    joint: bytes

    def whole(self, answers: Answers) -> bytes:
        return self.split(answers, len(answers.outputs))[0]


def _json(array: Any) -> bytes:
    return orjson.dumps(array, option=orjson.OPT_SERIALIZE_NUMPY)


def flat(select: Selector) -> Part:
    """Numbers with commas between them. A row may have one or several."""

    def split(answers: Answers, rows_each: int) -> list[bytes]:
        array = select(answers)
        text_count = len(array) // rows_each
        if text_count == 1:
            return [_json(array.ravel())[1:-1]]
        if text_count == array.size:
            return _json(array.ravel())[1:-1].split(b",")
        return _json(array.reshape(text_count, -1))[2:-2].split(b"],[")

    return Part(split, b",")


def nested(select: Selector) -> Part:
    """Each row's numbers in a list of its own. The first "[" and the last "]" are left out."""
    numbers = flat(select)

    def split(answers: Answers, rows_each: int) -> list[bytes]:
        array = select(answers)
        if rows_each == 1:
            return _json(array)[2:-2].split(b"],[")
        if array.shape[1] == 1:  # orjson takes longer over a list than over a number
            return [text.replace(b",", b"],[") for text in numbers.split(answers, rows_each)]
        return [_json(rows)[2:-2] for rows in array.reshape(-1, rows_each, array.shape[1])]

    return Part(split, b"],[")


def listed(text_of_each_row: Callable[[Answers], list[bytes]], joint: bytes = b",") -> Part:
    def split(answers: Answers, rows_each: int) -> list[bytes]:
        texts = text_of_each_row(answers)
        if rows_each == 1:
            return texts
        starts = range(0, len(texts), rows_each)
        return [joint.join(texts[start : start + rows_each]) for start in starts]

    return Part(split, joint)


VALUE = flat(lambda answers: answers.outputs)
OUTPUTS = nested(lambda answers: answers.outputs)
INTERVAL = nested(lambda answers: answers.intervals)
CONFIDENCE = flat(Answers.confidences)
LABEL = listed(lambda answers: [answers.labels.json[best] for best in answers.best()])
