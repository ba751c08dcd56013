"""Answered rows as JSON lines.

pandas, DuckDB and Spark infer a column's type from its values. So within one version each key has
one JSON type, whatever the clients sent, and the fields have an object of their own, in which a
field named `time` or `version` clashes with nothing.
"""

import json
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from noskew.predictor.answers import Answers, ScoredRows
from noskew.preprocessing.columns.base import ColumnType
from noskew.preprocessing.columns.number import number_text
from noskew.serving.answered import AnsweredRows
from noskew.tables.arrays import as_floats

_TEXT_OR_NULL = {str, type(None)}
_ENCODER = msgspec.json.Encoder()


class _Line(msgspec.Struct, gc=False):
    time: str
    request_id: str
    id: str | None = msgspec.field(name="_id")
    model: str
    version: int
    role: str
    fields: dict[str, Any]
    warnings: Sequence[dict[str, str | None]]
    prediction: Any


class _RegressionLine(_Line, gc=False):
    lower: float | None
    upper: float | None


class _ClassificationLine(_Line, gc=False):
    confidence: float
    probabilities: list[float]


def encode(rows: AnsweredRows, start: int, count: int) -> bytes:
    """One line for each of `count` rows."""
    predictor, section = rows.predictor, slice(start, start + count)
    answers = ScoredRows(rows.answers, start, count).alone()
    names = list(rows.fields)
    types = dict(zip(predictor.reader.names, predictor.reader.types, strict=True))
    columns = [_field_values(types.get(name), rows.fields[name][section]) for name in names]
    line = _ClassificationLine if answers.labels.values else _RegressionLine
    time = datetime.fromtimestamp(rows.time, UTC).isoformat(timespec="microseconds")
    lines = list(
        map(
            line,
            repeat(time.replace("+00:00", "Z")),
            map(bytes.decode, rows.request_ids[section]),
            repeat(None) if rows.ids is None else as_texts(rows.ids[section]),
            repeat(predictor.name),
            repeat(predictor.version),
            repeat(rows.role),
            map(dict, map(zip, repeat(names), zip(*columns, strict=True))),
            _warnings(answers),
            *_answer_columns(answers),
        )
    )
    try:
        return _ENCODER.encode_lines(lines)
    except UnicodeEncodeError:
        # A text holds half of a surrogate pair, which UTF-8 cannot, and which DuckDB would refuse.
        escaped = json.dumps(msgspec.to_builtins(lines), ensure_ascii=False)
        return _ENCODER.encode_lines(json.loads(escaped.encode(errors="replace")))


def _field_values(field: ColumnType | None, cells: Any) -> Sequence[Any]:
    """Numbers for a field of plain numbers, and text for any other. NaN is written as null."""
    if field and field.is_plain_number:
        values = cells if isinstance(cells, np.ndarray) else field.read(cells)[0]
        numbers: list[float] = values.tolist()
        return numbers
    if isinstance(cells, np.ndarray):
        cells = cells.tolist()
    if field and field.feature.units:
        return [_amount_text(cell) if type(cell) is float else _text(cell) for cell in cells]
    return as_texts(cells)


def as_texts(cells: Sequence[Any]) -> Sequence[str | None]:
    return cells if _TEXT_OR_NULL.issuperset(map(type, cells)) else list(map(_text, cells))


def _text(cell: Any) -> str | None:
    if cell is None or cell != cell:
        return None
    if isinstance(cell, bool):
        return "true" if cell else "false"
    return number_text(cell) if isinstance(cell, float) else str(cell)


def _amount_text(amount: float) -> str | None:
    """Among cells such as `1.234 km`, the text 1.234 could be read as thousands. 1.2340 cannot."""
    text = _text(amount)
    return text + "0" if text and text[-4:-3] == "." else text


def _warnings(answers: Answers) -> list[tuple[dict[str, str | None], ...]]:
    by_row: list[tuple[dict[str, str | None], ...]] = [()] * len(answers.outputs)
    for rows, field, code, message in answers.warnings:
        warning = {"field": field, "code": code, "message": message}
        for row in rows:
            by_row[row] += (warning,)
    return by_row


def _answer_columns(answers: Answers) -> list[Any]:
    labels = answers.labels
    if labels.values:
        has_one_type = len(set(map(type, labels.values))) == 1
        written = labels.values if has_one_type else labels.text
        predictions = [written[position] for position in answers.best()]
        return [predictions, as_floats(answers.confidences()), as_floats(answers.outputs)]
    if answers.intervals is None:
        return [as_floats(answers.outputs[:, 0]), repeat(None), repeat(None)]
    return [as_floats(answers.outputs[:, 0]), *as_floats(answers.intervals.T)]
