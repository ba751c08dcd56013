"""What `noskew.load` returns."""

from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from noskew.errors import MAX_WARNINGS, Finding, InvalidInput, entries
from noskew.predictor import reply
from noskew.predictor.card import card
from noskew.predictor.explain import explain
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.records import EMPTY, Records

_VALUES_AT_ONCE = 1 << 18


class Model:
    """One version of a model. It can be pickled, and the copy needs no models folder."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self.name, self.version = predictor.name, predictor.version
        self._one, self._many = (reply.layout(predictor, many) for many in (False, True))

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.name, self.version, self._predictor.manifest, self._predictor.onnx)

    def __repr__(self) -> str:
        return f"<noskew model {self.name} version {self.version}>"

    @property
    def card(self) -> dict[str, Any]:
        return card(self._predictor)

    def predict(self, data: Any) -> dict[str, Any]:
        """Answer as the HTTP API does, or raise InvalidInput.

        `data` is one record (a dict, or an image file's bytes or Path), or many: a list, a NumPy array,
        or a pandas or polars frame. A frame's extra columns are ignored and its NaNs are gaps.
        """
        one = isinstance(data, Mapping | bytes | str | PathLike)
        layout = self._one if one else self._many
        pieces: list[list[bytes]] = []
        warnings: list[Finding] = []
        done = 0
        for batch in self._batches([data] if one else data):
            answers = self._predictor.predict(batch).checked(done)
            warnings += [each.moved(done) for each in answers.warnings]
            pieces.append([part.whole(answers) for part in layout.parts])
            done += len(batch.values)
        texts = [part.joint.join(piece[at] for piece in pieces) for at, part in enumerate(layout.parts)]
        result: dict[str, Any] = orjson.loads(layout.join(texts, entries(warnings, MAX_WARNINGS)))
        return result if done else {key: [] if value == [[]] else value for key, value in result.items()}

    def explain(self, record: Any) -> dict[str, Any]:
        """Explain one record's answer as the HTTP API does."""
        result: dict[str, Any] = orjson.loads(explain(self._predictor, next(self._batches([record]))))
        return result

    def _batches(self, data: Any) -> Iterator[Batch]:
        reader, manifest = self._predictor.reader, self._predictor.manifest
        step = max(1, _VALUES_AT_ONCE // manifest.width)
        if hasattr(data, "columns"):  # may be empty, as a partition of a larger frame may
            columns = frame_columns(reader, data)
            for start in range(0, len(data), step):
                yield reader.columns([column[start : start + step] for column in columns])
            return
        if not isinstance(data, Sequence | np.ndarray):
            raise InvalidInput(f"expected a record, a list of records or a data frame, not a {type(data).__name__}")
        if not len(data):
            raise InvalidInput(EMPTY, "empty")
        for start in range(0, len(data), step):
            rows = data[start : start + step]
            if isinstance(rows, np.ndarray):
                yield reader.array(rows)
            elif manifest.image:
                yield reader.records([Path(x).read_bytes() if isinstance(x, PathLike) else x for x in rows])
            else:
                yield reader.records(rows)


def frame_columns(reader: Records, frame: Any) -> list[Any]:
    """A pandas or polars frame's column for each feature."""
    names = list(frame.columns)
    return [_cells(frame[names[place]]) for place in reader.locate(names)]


def _cells(column: Any) -> Any:
    """A pandas or polars column as an array of numbers with NaN for gaps, or else a list with None."""
    array = column.to_numpy()
    if array.dtype.kind in "iuf":
        return array
    gaps = column.isna() if hasattr(column, "isna") else column.is_null()
    cells = array.astype(object)
    cells[gaps.to_numpy()] = None
    return cells.tolist()


def _restore(*arguments: Any) -> Model:
    return Model(Predictor(*arguments))
