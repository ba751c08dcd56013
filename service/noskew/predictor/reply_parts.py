"""What replies say of each row, such as its prediction or its interval, as text."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import orjson

from noskew.predictor.answers import Answers
from noskew.preprocessing.batch import spans

Selector = Callable[[Answers], Any]  # picks an array with one entry, or one row, for each row


@dataclass(frozen=True)
class Part:
    """`split(answers, row_counts)` gives a text for each request's rows. With `joint` between
    them, those texts are the text of all rows.
    """

    split: Callable[[Answers, list[int]], list[bytes]]
    joint: bytes

    def whole(self, answers: Answers) -> bytes:
        return self.split(answers, [len(answers.outputs)])[0]


def _json(array: Any) -> bytes:
    return orjson.dumps(array, option=orjson.OPT_SERIALIZE_NUMPY)


def flat(select: Selector) -> Part:
    """Numbers with commas between them. A row may have one or several."""

    def split(answers: Answers, row_counts: list[int]) -> list[bytes]:
        array = select(answers)
        if len(row_counts) == 1:
            return [_json(array.ravel())[1:-1]]
        if len(row_counts) == array.size:
            return _json(array.ravel())[1:-1].split(b",")
        if len(row_counts) == len(array):
            return _json(array)[2:-2].split(b"],[")
        return [_json(array[rows].ravel())[1:-1] for rows in spans(row_counts)]

    return Part(split, b",")


def nested(select: Selector) -> Part:
    """Each row's numbers in a list of its own. The first "[" and the last "]" are left out."""
    numbers = flat(select)

    def split(answers: Answers, row_counts: list[int]) -> list[bytes]:
        array = select(answers)
        if len(row_counts) == len(array):
            return numbers.split(answers, row_counts)
        if array.shape[1] == 1:  # orjson takes longer over a list than over a number
            return [text.replace(b",", b"],[") for text in numbers.split(answers, row_counts)]
        return [_json(array[rows])[2:-2] for rows in spans(row_counts)]

    return Part(split, b"],[")


def listed(text_of_each_row: Callable[[Answers], list[bytes]], joint: bytes = b",") -> Part:
    def split(answers: Answers, row_counts: list[int]) -> list[bytes]:
        texts = text_of_each_row(answers)
        if len(row_counts) == len(texts):
            return texts
        return [joint.join(texts[rows]) for rows in spans(row_counts)]

    return Part(split, joint)


VALUE = flat(lambda answers: answers.outputs)
OUTPUTS = nested(lambda answers: answers.outputs)
INTERVAL = nested(lambda answers: answers.intervals)
CONFIDENCE = flat(Answers.confidences)
LABEL = listed(lambda answers: [answers.labels.json[best] for best in answers.best()])
