"""The user's model with its separate scalers, called as a notebook would call it."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import sklearn
from threadpoolctl import threadpool_limits

from noskew.errors import NoskewError
from noskew.training.importers.estimators.columns import Field

_PLACEHOLDER = re.compile(r"(Column_|f)?\d+")  # what boosters call an array's columns


class Unanswered(NoskewError):
    """The original model raised an error."""


def column_names(model: Any) -> list[str]:
    """Of the frame that it was fitted on, if it was."""
    names = getattr(model, "feature_names_in_", None)
    names = [] if names is None else list(map(str, names))
    return [] if all(map(_PLACEHOLDER.fullmatch, names)) and _is_counting(names) else names


def _is_counting(names: list[str]) -> bool:
    return all(name.endswith(str(place)) for place, name in enumerate(names))


@dataclass(frozen=True)
class Original:
    model: Any
    fields: list[Field]
    transformer: Any = None  # from --scaler and --encoder
    target_scaler: Any = None

    @property
    def classes(self) -> list[Any]:
        return list(np.asarray(getattr(self.model, "classes_", [])).tolist())

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.model, "predict_proba")

    def outputs(self, rows: pd.DataFrame) -> np.ndarray:
        """[rows, 1] values, or probabilities. Without those, the predicted class has 1."""
        if self.classes and not self.has_probabilities:
            return np.eye(len(self.classes)).take(self.chosen(rows), axis=0)
        with _calling():
            if self.classes:
                return np.asarray(self.model.predict_proba(self._inputs(rows)))
            values = np.asarray(self.model.predict(self._inputs(rows))).reshape(len(rows), -1)
            if self.target_scaler is not None:
                values = np.asarray(self.target_scaler.inverse_transform(values))
            return values

    def chosen(self, rows: pd.DataFrame) -> np.ndarray:
        """The position of each row's predicted class."""
        with _calling():
            labels = np.ravel(self.model.predict(self._inputs(rows)))
        return np.asarray(pd.Index(self.classes).get_indexer(labels))

    def answers(self, rows: pd.DataFrame) -> bool:
        try:
            return bool(np.isfinite(self.outputs(rows)).all())
        except Unanswered:
            return False

    def _inputs(self, rows: pd.DataFrame) -> Any:
        rows = rows.reset_index(drop=True)
        frame = pd.DataFrame({field.name: _column(field, rows) for field in self.fields})
        names = column_names(self.model)
        if self.transformer is None:
            has_categories = any(field.category for field in self.fields)
            return frame if names or has_categories else frame.to_numpy()
        inputs = self.transformer.transform(frame)
        is_array = isinstance(inputs, np.ndarray)
        return pd.DataFrame(inputs, columns=names) if names and is_array else inputs


def _column(field: Field, rows: pd.DataFrame) -> pd.Series:
    """With the type that it had in training. A column that the model drops may hold anything."""
    if field.name not in rows:
        return pd.Series(np.zeros(len(rows)))
    values = rows[field.name].astype(object)
    if field.category:
        code_of = {level: code for code, level in enumerate(field.category.categories)}
        codes = [code_of.get(value, -1) for value in values]
        return pd.Series(pd.Categorical.from_codes(codes, dtype=field.category))
    if any(isinstance(level, str) for level in field.levels or ()):
        return values.where(values.notna(), field.missing)
    return values.astype(np.float32 if field.is_float32 else np.float64)


@contextmanager
def _calling() -> Iterator[None]:
    """On one thread, since OpenMP's threads spin for minutes on a busy machine."""
    try:
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1, "openmp"):
            yield
    except Exception as error:  # each library has errors of its own
        reason = str(error).partition("\n")[0][:300]
        raise Unanswered(
            f"the parity check failed: the model itself raised {type(error).__name__}: {reason}. "
            f"If a scikit-learn other than {sklearn.__version__} saved it, import it with that one"
        ) from None
