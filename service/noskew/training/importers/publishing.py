"""`noskew.publish`: imports a fitted model that is in memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from noskew.errors import NoskewError, listing, shown
from noskew.progress import say
from noskew.tables.frame import FrameTable
from noskew.training import report
from noskew.training.importers import labelled
from noskew.training.importers.checking import check
from noskew.training.importers.estimators.drafting import as_estimator, estimator_draft
from noskew.training.importers.estimators.original import column_names
from noskew.training.importers.options import ImportOptions
from noskew.training.job import Job


def publish_model(
    job: Job,
    model: Any,
    rows: Any,
    truth: Any,
    features: Sequence[str] | None,
    classes: Sequence[Any] | None,
) -> int:
    """Returns the published version."""
    if rows is None and truth is not None:
        raise NoskewError("truth needs the rows that it belongs to")
    kind = type(model).__name__
    model = as_estimator(model)
    names = column_names(model) if features is None else list(map(str, features))
    frame = None if rows is None else _frame(rows, names)
    target = truth if isinstance(truth, str) else getattr(truth, "name", None)
    target = target if isinstance(target, str) and target else None
    if frame is not None and not names:
        names = [name for name in frame.columns if name != target]
    options = ImportOptions(
        kind,
        features=names or None,
        classes=None if classes is None else list(map(str, classes)),
        target=None if target in names else target,
    )
    draft = estimator_draft(job, model, options, None if frame is None else dict(frame.dtypes))
    if frame is None:
        return draft.publish(report.page(job.name, draft.manifest))

    target = None if truth is None else draft.manifest.target
    if truth is not None:
        frame[target] = _truth(truth, frame)
        _name_classes(frame, draft.manifest.target, model, draft.manifest.classes)
    table = FrameTable(frame, options.reading)
    data = labelled.read(table, draft.manifest, target, options.reading, truth is not None)
    return draft.publish(check(draft, data, "the frame"))


def _frame(rows: Any, names: list[str]) -> pd.DataFrame:
    """A copy of a pandas or polars frame, or of an array, with names for its columns."""
    if hasattr(rows, "to_pandas"):
        rows = rows.to_pandas()
    if not isinstance(rows, pd.DataFrame) and np.ndim(rows) != 2:
        raise NoskewError("rows must be a frame, or an array with a row for each record")
    frame = pd.DataFrame(rows).infer_objects().reset_index(drop=True)
    if frame.empty:
        raise NoskewError("rows is empty")
    if any(isinstance(name, str) for name in frame.columns):
        return frame.rename(columns=str)
    if not names:
        names = [f"x{place}" for place in range(frame.shape[1])]
        say(f"the fields are named {listing(names, 3)}: give better names with features=[...]")
    if len(names) != frame.shape[1]:
        raise NoskewError(f"the rows have {frame.shape[1]} columns, and the model {len(names)}")
    return frame.set_axis(names, axis=1)


def _truth(truth: Any, frame: pd.DataFrame) -> Any:
    """By position, as scikit-learn takes it, whatever a Series' index is."""
    if isinstance(truth, str):
        if truth not in frame:
            raise NoskewError(f"the rows have no column {shown(truth)}")
        return frame[truth]
    values = np.asarray(truth)
    if values.size != len(frame):
        raise NoskewError(f"there are {len(frame):,} rows, and truth has {values.size:,} values")
    return values.ravel()


def _name_classes(frame: pd.DataFrame, target: str, model: Any, classes: list[Any]) -> None:
    """The truth may be in the model's own codes, where `classes` has given them names."""
    codes = np.asarray(getattr(model, "classes_", [])).tolist()
    labels = frame[target].dropna()
    if codes and labels.isin(codes).all() and not labels.isin(classes).all():
        frame[target] = frame[target].map(dict(zip(codes, classes, strict=True)))
