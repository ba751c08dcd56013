"""What `noskew.load` returns."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from noskew.errors import MAX_WARNINGS, Finding, InvalidInput, entries
from noskew.predictor.answers import Answers
from noskew.predictor.card import card
from noskew.predictor.explain import explain
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch, RecordId
from noskew.preprocessing.columns.number import NumberType
from noskew.preprocessing.columns.parts import RulesWithParts, part_name
from noskew.preprocessing.columns.record_ids import ID
from noskew.preprocessing.columns.records import EMPTY, Records
from noskew.tables.arrays import as_floats
from noskew.tables.frame import column_cells

_VALUES_AT_ONCE = 1 << 18
_SINGULAR = {
    "predictions": "prediction",
    "confidences": "confidence",
    "intervals": "interval",
    "probabilities": "probabilities",
}


class Model:
    """One version of a model. It can be pickled, and the copy needs no models folder."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.name, self.version = predictor.name, predictor.version

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.name, self.version, self._predictor.manifest, self._predictor.onnx)

    def __repr__(self) -> str:
        return f"<noskew model {self.name} version {self.version}>"

    @property
    def card(self) -> dict[str, Any]:
        return card(self._predictor)

    def predict(self, data: Any, *, lenient: bool = False) -> dict[str, Any]:
        """Answer as the HTTP API does, or raise InvalidInput.

        `data` is one record (a dict, a frame's row, or an image file's bytes or Path), or many:
        a list, a NumPy array, or a pandas or polars frame. A frame's extra columns are ignored.
        NaN is a missing value. With `lenient`, a missing value or a category that training never
        saw gets a warning instead of an error.
        """
        data = self._from_series(data)
        is_one = isinstance(data, Mapping | bytes | str | PathLike)
        results = self._empty_results()
        warnings: list[Finding] = []
        ids: list[RecordId] = []
        done = 0
        for batch in self._batches([data] if is_one else data):
            batch.lenient = lenient
            answers = self._predictor.predict(batch).checked(done)
            warnings += [each.moved(done) for each in answers.warnings]
            _add_results(results, answers)
            ids += batch.ids or [None] * len(batch.values)
            done += len(batch.values)
        reply: dict[str, Any] = {"model": self.name, "version": self.version}
        if ids.count(None) < len(ids):
            reply |= {"id": ids[0]} if is_one else {"ids": ids}
        reply |= self._first(results) if is_one else results
        return reply | {"warnings": entries(warnings, MAX_WARNINGS)}

    def explain(self, record: Any) -> dict[str, Any]:
        """Explain one record's answer as the HTTP API does."""
        batch = next(self._batches([self._from_series(record)]))
        result: dict[str, Any] = orjson.loads(explain(self._predictor, batch))
        return result

    def expand(self, frame: Any) -> dict[str, Any]:
        """The columns that the stored scaler takes, for a pandas or polars frame of raw values.

        Units are read, and each date or text is replaced by its columns of numbers.
        """
        reader, rules = self._predictor.reader, self._predictor.rules
        columns = frame_columns(reader, frame)
        batch = reader.columns(columns)
        if batch.errors:
            raise InvalidInput(batch.errors)
        parts = rules.parts_by_field(batch.values) if isinstance(rules, RulesWithParts) else {}
        expanded: dict[str, Any] = {}
        for at, field in enumerate(reader.types):
            if not field.feature.encoding:
                is_number = isinstance(field, NumberType)
                expanded[field.name] = batch.values[:, at] if is_number else columns[at]
            for place, part in enumerate(field.feature.parts):
                expanded[part_name(field.name, part)] = parts[at][:, place]
        return expanded

    def _empty_results(self) -> dict[str, list[Any]]:
        manifest = self._predictor.manifest
        if manifest.classes:
            classes = list(manifest.classes)
            return {"predictions": [], "confidences": [], "classes": classes, "probabilities": []}
        return {"predictions": [], "intervals": []} if manifest.interval else {"predictions": []}

    def _first(self, results: dict[str, list[Any]]) -> dict[str, Any]:
        first = {one: results[many][0] for many, one in _SINGULAR.items() if many in results}
        if "probabilities" in first:
            labels = self._predictor.labels.text
            first["probabilities"] = dict(zip(labels, first["probabilities"], strict=True))
        return first

    def _from_series(self, data: Any) -> Any:
        """A Series is one record if it has names or a value for each field, or else a column."""
        if not hasattr(data, "to_list") or hasattr(data, "columns"):
            return data
        reader, values = self._predictor.reader, column_cells(data)
        if self._predictor.manifest.image:
            return values if isinstance(values, list) else {"pixels": values}
        labels = list(getattr(data, "index", ()))
        has_names = any(isinstance(label, str) for label in labels)
        if len(reader.names) == 1 and (not has_names or reader.match(labels, extras=True)[1]):
            return [[value] for value in values]
        if has_names:
            values = [values[place] for place in reader.locate(labels)]
        if len(values) != len(reader.names):
            raise InvalidInput(f"a Series without names must have {len(reader.names)} values")
        return dict(zip(reader.names, values, strict=True))

    def _batches(self, data: Any) -> Iterator[Batch]:
        reader, manifest = self._predictor.reader, self._predictor.manifest
        step = max(1, _VALUES_AT_ONCE // reader.row_width)
        if hasattr(data, "columns"):  # may be empty, as a partition of a larger frame may
            columns = frame_columns(reader, data)
            has_ids = reader.id_place(list(data.columns)) is not None
            ids: Any = column_cells(data[ID]) if has_ids else None
            for start in range(0, len(data), step):
                some = slice(start, start + step)
                some_ids = ids[some] if has_ids else None
                yield reader.columns([column[some] for column in columns], some_ids)
            return
        if not isinstance(data, Sequence | np.ndarray):
            kind = type(data).__name__
            raise InvalidInput(
                f"expected a record, a list of records or a data frame, not a {kind}"
            )
        if not len(data):
            raise InvalidInput(EMPTY, "empty")
        for start in range(0, len(data), step):
            rows = data[start : start + step]
            if isinstance(rows, np.ndarray):
                batch = reader.array(rows)
                yield self._records(rows.tolist()) if batch.errors and not manifest.image else batch
            elif manifest.image:
                yield reader.records([_picture(each) for each in rows])
            else:
                yield self._records(rows)

    def _records(self, rows: Sequence[Any]) -> Batch:
        """Records that are read without an error hold no NaN, so most need no second look."""
        batch = self._predictor.reader.records(rows)
        if batch.errors:
            batch = self._predictor.reader.records([self._without_nan(each) for each in rows])
        return batch

    def _without_nan(self, record: Any) -> Any:
        if hasattr(record, "to_list") and len(self._predictor.reader.names) > 1:
            record = self._from_series(record)
        if isinstance(record, Mapping):
            return {name: None if _is_nan(value) else value for name, value in record.items()}
        if isinstance(record, list | tuple):
            return [None if _is_nan(value) else value for value in record]
        return record


def _add_results(results: dict[str, list[Any]], answers: Answers) -> None:
    if answers.labels.values:
        results["predictions"] += [answers.labels.values[at] for at in answers.best()]
        results["confidences"] += as_floats(answers.confidences())
        results["probabilities"] += as_floats(answers.outputs)
        return
    results["predictions"] += as_floats(answers.outputs.ravel())
    if answers.intervals is not None:
        results["intervals"] += as_floats(answers.intervals)


def _is_nan(value: object) -> bool:
    """Also the NA and NaT of pandas, which is not imported here."""
    if isinstance(value, float | np.floating):
        return bool(np.isnan(value))
    return type(value).__name__ in ("NAType", "NaTType")


def _picture(record: Any) -> Any:
    return Path(record).read_bytes() if isinstance(record, PathLike) else record


def frame_columns(reader: Records, frame: Any) -> list[Any]:
    """A pandas or polars frame's column for each feature."""
    names = list(frame.columns)
    columns = []
    for place, field in zip(reader.locate(names), reader.types, strict=True):
        column = frame[names[place]]
        values = column_cells(column)
        if field.is_plain_number and str(column.dtype).lower().startswith("bool"):
            values = np.array(values, np.float64)
        columns.append(values)
    return columns


def _restore(*arguments: Any) -> Model:
    return Model(Predictor(*arguments))
