"""Answered rows as JSON lines, made column by column.

pandas, DuckDB and Spark infer a column's type from its values. So within one version each key has
one JSON type, whatever the clients sent, and the fields have an object of their own, in which a
field named `time` or `version` clashes with nothing.
"""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from noskew.predictor.answers import Answers
from noskew.preprocessing.columns.base import ColumnType
from noskew.preprocessing.columns.number import number_text
from noskew.serving.answered import AnsweredRows

_TEXT_OR_NULL = {str, type(None)}

Column = list[bytes]  # each row's JSON


def encode(batches: Sequence[AnsweredRows]) -> bytes:
    """One line for each row. The batches share their version, role and fields."""
    first = batches[0]
    predictor, counts = first.predictor, [len(batch.request_ids) for batch in batches]
    # By the text that stands before them in a line. A request id needs no escaping.
    columns: list[tuple[bytes, Column]] = [
        (b'{"time":"', _times([batch.time for batch in batches], counts)),
        (b'Z","request_id":"', _joined(batch.request_ids for batch in batches)),
        (b'","_id":', _ids(batches, counts)),
    ]
    source = {"model": predictor.name, "version": predictor.version, "role": first.role}
    before = b"," + orjson.dumps(source)[1:-1] + b',"fields":{'
    types = dict(zip(predictor.reader.names, predictor.reader.types, strict=True))
    for name in first.fields:
        cells = [batch.fields[name] for batch in batches]
        columns.append((before + orjson.dumps(name) + b":", _field(types.get(name), cells)))
        before = b","
    answers = [batch.answers for batch in batches]
    columns.append((b'},"warnings":', _warnings(answers)))
    columns += _classification(answers) if predictor.labels.values else _regression(answers)

    # One flat list of all pieces is the fastest to join.
    line = [piece for before, _ in columns for piece in (before, b"")] + [b"}\n"]
    pieces = line * sum(counts)
    for at, (_, column) in enumerate(columns):
        pieces[2 * at + 1 :: len(line)] = column
    return b"".join(pieces)


def _joined(sequences: Iterable[Iterable[Any]]) -> list[Any]:
    return list(chain.from_iterable(sequences))


def _times(seconds: list[float], counts: list[int]) -> Column:
    moments = (np.array(seconds) * 1e6).astype("datetime64[us]").astype("S26").tolist()
    return _joined([moment] * count for moment, count in zip(moments, counts, strict=True))


def _ids(batches: Sequence[AnsweredRows], counts: list[int]) -> Column:
    if all(batch.ids is None for batch in batches):
        return [b"null"] * sum(counts)
    pairs = zip(batches, counts, strict=True)
    return _strings(as_texts(_joined(batch.ids or [None] * count for batch, count in pairs)))


def _field(field: ColumnType | None, cells_by_batch: list[Any]) -> Column:
    """Numbers for a field of plain numbers, and text for any other."""
    if field and field.is_plain_number:
        if set(map(type, cells_by_batch)) != {np.ndarray}:
            cells_by_batch = [field.read(cells)[0] for cells in cells_by_batch]
        return _numbers(np.concatenate(cells_by_batch))
    cells = _joined(x.tolist() if isinstance(x, np.ndarray) else x for x in cells_by_batch)
    if field and field.feature.units:
        return _strings([_amount_text(x) if type(x) is float else _text(x) for x in cells])
    return _strings(as_texts(cells))


def _numbers(values: NDArray[Any]) -> Column:
    """NaN becomes null."""
    text = orjson.dumps(np.ascontiguousarray(values), option=orjson.OPT_SERIALIZE_NUMPY)
    return text[1:-1].split(b",")


def _strings(texts: Sequence[str | None]) -> Column:
    try:
        return list(map(orjson.dumps, texts))
    except orjson.JSONEncodeError:  # half of a surrogate pair, which UTF-8 cannot hold
        return [orjson.dumps(text and text.encode(errors="replace").decode()) for text in texts]


def as_texts(cells: Sequence[Any]) -> Sequence[str | None]:
    """7, 7.0 and "7" are the same text, and a missing value is None."""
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


def _warnings(answers: list[Answers]) -> Column:
    column: Column = []
    for each in answers:
        start = len(column)
        column += [b"[]"] * len(each.outputs)
        for rows, field, code, message in each.warnings:
            warning = b'{"field":%b,"code":%b,"message":%b}]' % (*_strings([field, code, message]),)
            for row in rows:
                earlier = column[start + row]
                column[start + row] = (b"[" if earlier == b"[]" else earlier[:-1] + b",") + warning
    return column


def _regression(answers: list[Answers]) -> list[tuple[bytes, Column]]:
    predictions = _numbers(np.concatenate([each.outputs for each in answers])[:, 0])
    intervals = [each.intervals for each in answers if each.intervals is not None]
    lower = upper = [b"null"] * len(predictions)
    if intervals:
        lower, upper = map(_numbers, np.concatenate(intervals).T)
    return [(b',"prediction":', predictions), (b',"lower":', lower), (b',"upper":', upper)]


def _classification(answers: list[Answers]) -> list[tuple[bytes, Column]]:
    labels = answers[0].labels
    outputs = np.concatenate([each.outputs for each in answers])
    chosen = np.concatenate([each.predictions() for each in answers])
    has_one_type = len(set(map(type, labels.values))) == 1
    written = labels.json if has_one_type else _strings(labels.text)
    lists = orjson.dumps(outputs, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2].split(b"],[")
    return [
        (b',"prediction":', [written[position] for position in chosen.tolist()]),
        (b',"probabilities":[', lists),
        (b'],"confidence":', _numbers(outputs[np.arange(len(outputs)), chosen])),
    ]
