"""A scored table: the input's columns, and beside each row its answer, warnings and error."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from noskew.errors import Finding
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.predictor.reply_parts import CONFIDENCE, INTERVAL, VALUE
from noskew.tables import writer
from noskew.tables.arrays import as_floats


def answer_types(predictor: Predictor) -> dict[str, type]:
    """The added columns, and the type of their values."""
    classes = predictor.manifest.classes
    if classes:
        kinds = set(map(type, classes))
        label = kinds.pop() if len(kinds) == 1 else float if kinds == {int, float} else str
        answer = {"prediction": label, "confidence": float}
    else:
        answer = {"prediction": float, "lower": float, "upper": float}
    return answer | {"warnings": str, "error": str}


def column_names(predictor: Predictor, input_names: Sequence[str]) -> list[str]:
    added = answer_types(predictor)
    kept = [f"input_{name}" if name in added else name for name in input_names]
    return [*kept, *added]


def csv_header(predictor: Predictor, input_names: Sequence[str]) -> bytes:
    names = column_names(predictor, input_names)
    return ",".join(map(writer.cell, names)).encode(errors="replace") + b"\n"


def csv_rows(lines: list[str] | None, answers: Answers) -> bytes:
    """The input's lines, if there are any, each followed by its answer, warnings and error."""
    labels = [writer.cell(text) for text in answers.labels.text]
    if labels:
        predictions = [labels[at] for at in answers.best()]
        details = CONFIDENCE.whole(answers).decode().split(",")
    else:
        predictions = VALUE.whole(answers).decode().split(",")
        if answers.intervals is None:
            details = [","] * len(predictions)
        else:
            details = INTERVAL.whole(answers).decode().split("],[")
    ends = [",,\n"] * len(predictions)
    quoted = lru_cache(writer.cell)
    for row, text in _by_row(answers.warnings).items():
        ends[row] = f",{quoted(text)},\n"
    for row, text in _by_row(answers.errors).items():
        predictions[row] = ""
        details[row] = "" if labels else ","
        ends[row] = f",,{quoted(text)}\n"
    # One flat list of [line, comma,] prediction, comma, details, end is the fastest to join.
    step = 4 if lines is None else 6
    parts = [","] * (step * len(predictions))
    if lines is not None:
        parts[::step] = lines
    parts[step - 4 :: step] = predictions
    parts[step - 2 :: step] = details
    parts[step - 1 :: step] = ends
    return "".join(parts).encode(errors="replace")


def answer_columns(answers: Answers) -> list[list[Any]]:
    """The columns of `answer_types` as values, with None where a row has none."""
    count = len(answers.outputs)
    columns: list[list[Any]]
    if answers.labels.values:
        labels = [answers.labels.values[at] for at in answers.best()]
        columns = [labels, as_floats(answers.confidences())]
    elif answers.intervals is None:
        columns = [as_floats(answers.outputs[:, 0]), [None] * count, [None] * count]
    else:
        columns = [as_floats(answers.outputs[:, 0]), *as_floats(answers.intervals.T)]
    warnings, errors = _by_row(answers.warnings), _by_row(answers.errors)
    columns.append([warnings.get(row) for row in range(count)])
    for column in columns:
        for row in errors:
            column[row] = None
    return [*columns, [errors.get(row) for row in range(count)]]


def _by_row(findings: list[Finding]) -> dict[int, str]:
    texts = defaultdict(list)
    for each in findings:
        text = f"{each.code}: {each.field + ' ' if each.field else ''}{each.message}"
        for row in each.rows:
            texts[row].append(text)
    return {row: "; ".join(listed) for row, listed in texts.items()}
