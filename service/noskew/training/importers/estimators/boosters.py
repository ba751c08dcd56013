"""What XGBoost, LightGBM and CatBoost have in common."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from noskew.errors import NoskewError
from noskew.training.importers.estimators.columns import Column
from noskew.training.importers.estimators.conversion import raw_field

LIBRARIES = ("xgboost", "lightgbm", "catboost")


def importer(library: str) -> ModuleType:
    """Imported only when needed, since the user has only the library of their own model."""
    try:
        return import_module(f"{__package__}.{library}_model")
    except ModuleNotFoundError as error:
        if error.name != library:
            raise
        raise NoskewError(f"this model needs the library that made it: install {library}") from None


@dataclass
class Booster:
    """A library's own regression model, with as much of scikit-learn's interface as is needed."""

    native: Any
    run: Callable[[Any], np.ndarray]
    feature_names_in_: Sequence[str]
    n_features_in_: int

    @staticmethod
    def of(
        native: Any,
        run: Callable[[Any], np.ndarray],
        names: Sequence[str] | None,
        width: int,
        class_count: int,
    ) -> "Booster":
        if class_count < 2:
            return Booster(native, run, names or [], width)
        return ClassifyingBooster(native, run, names or [], width, np.arange(class_count))

    def predict(self, rows: Any) -> np.ndarray:
        return self.run(rows)


@dataclass
class ClassifyingBooster(Booster):
    classes_: np.ndarray

    def predict_proba(self, rows: Any) -> np.ndarray:
        found = self.run(rows)
        return np.column_stack([1 - found, found]) if found.ndim == 1 else found

    def predict(self, rows: Any) -> np.ndarray:
        return np.asarray(self.classes_[self.predict_proba(rows).argmax(axis=1)])


def frame_levels(column: Column) -> np.ndarray | None:
    """The levels of a column that is a pandas category in the user's own rows."""
    field = raw_field(column)
    if field and isinstance(field.dtype, pd.CategoricalDtype):
        return np.asarray(field.dtype.categories)
    return None
