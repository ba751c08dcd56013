"""A scored table: the input's columns, and beside each row its answer, warnings and error.

A classifier's ends with the probability of each class.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from noskew.errors import Finding
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.predictor.reply_parts import CONFIDENCE, INTERVAL, OUTPUTS, VALUE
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
    probabilities = {f"probability_{text}": float for text in predictor.labels.text}
    return answer | {"warnings": str, "error": str} | probabilities


def column_names(predictor: Predictor, input_names: Sequence[str]) -> list[str]:
    """An input column gives way to an added one of its name, as when a file is scored again."""
    added = answer_types(predictor)
    taken = {*added, *input_names}
    kept = []
    for name in input_names:
        if name in added:
            while name in taken:
                name = f"input_{name}"
        kept.append(name)
    return [*kept, *added]


def csv_header(predictor: Predictor, input_names: Sequence[str]) -> bytes:
    names = column_names(predictor, input_names)
    return ",".join(map(writer.cell, names)).encode(errors="replace") + b"\n"


def csv_rows(lines: list[str] | None, answers: Answers) -> bytes:
    """The input's lines, if there are any, each followed by the columns of `answer_types`."""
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
    # Each row's warnings and error, and what follows: its probabilities, or else the line's end.
    after = "," if labels else "\n"
    findings = [f",,{after}"] * len(predictions)
    quoted = lru_cache(writer.cell)
    for row, text in _by_row(answers.warnings).items():
        findings[row] = f",{quoted(text)},{after}"
    for row, text in _by_row(answers.errors).items():
        predictions[row] = ""
        details[row] = "" if labels else ","
        findings[row] = f",,{quoted(text)}{after}"
    pieces: list[list[str] | str] = [] if lines is None else [lines, ","]
    pieces += [predictions, ",", details, findings]
    if labels:
        pieces += [_probability_cells(answers), "\n"]
    return _interleaved(pieces, len(predictions)).encode(errors="replace")


def _probability_cells(answers: Answers) -> list[str]:
    cells = OUTPUTS.whole(answers).decode().split("],[")
    for row in answers.refused():
        cells[row] = "," * (len(answers.labels.values) - 1)
    return cells


def _interleaved(pieces: list[list[str] | str], row_count: int) -> str:
    """A piece is a text for each row, or one for all. One flat list is the fastest to join."""
    parts = [piece if isinstance(piece, str) else "" for piece in pieces] * row_count
    for place, piece in enumerate(pieces):
        if not isinstance(piece, str):
            parts[place :: len(pieces)] = piece
    return "".join(parts)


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
    probabilities = as_floats(answers.outputs.T) if answers.labels.values else []
    for column in [*columns, *probabilities]:
        for row in errors:
            column[row] = None
    return [*columns, [errors.get(row) for row in range(count)], *probabilities]


def _by_row(findings: list[Finding]) -> dict[int, str]:
    texts = defaultdict(list)
    for each in findings:
        text = f"{each.code}: {each.field + ' ' if each.field else ''}{each.message}"
        for row in each.rows:
            texts[row].append(text)
    return {row: "; ".join(listed) for row, listed in texts.items()}
