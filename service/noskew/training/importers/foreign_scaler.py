"""Opens a scaler and encoders from elsewhere, as one scikit-learn transformer of raw fields."""

import json
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.utils.validation import check_is_fitted

from noskew.errors import NoskewError, listing, shown
from noskew.schema import name_key
from noskew.training.translate import translate


def unpickle(path: Path) -> Any:
    path.open("rb").close()
    try:
        with warnings.catch_warnings(action="ignore"):  # of other versions; the parity check judges what they do
            found = joblib.load(path)
    except Exception as error:  # a pickle can raise anything
        raise NoskewError(f"{path} cannot be opened as a joblib or pickle file: {error!r}"[:400]) from None
    try:
        check_is_fitted(found)
    except (TypeError, NotFittedError):
        raise NoskewError(f"{path} holds a {type(found).__name__}, not a fitted scikit-learn transformer") from None
    return found


def _standard(mean: Any, std: Any, names: Sequence[str] | None = None) -> StandardScaler:
    scaler = StandardScaler().fit(pd.DataFrame([np.zeros(len(mean))], columns=names))
    scaler.mean_, scaler.var_, scaler.scale_ = mean, std**2, np.where(std == 0, 1, std)
    return scaler


def open_scaler(given: str, width: int) -> Any:
    if given == "none":
        return _standard(np.zeros(width), np.ones(width))
    if not (path := Path(given)).read_bytes().lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        return unpickle(path)
    try:
        document = json.loads(path.read_bytes())
        mean, std = document["mean"], document["std"]
        names = list(mean) if isinstance(mean, dict) else None
        mean, std = (np.array([each[name] for name in names] if names else each, float).ravel() for each in (mean, std))
        if mean.shape != std.shape or not np.isfinite([mean, std]).all() or (std < 0).any() or not len(mean):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise NoskewError(
            f'{path} must be {{"mean": [...], "std": [...]}}, with as many finite numbers in each'
        ) from None
    return _standard(mean, std, names)


def _own_encoder(column: str, found: Any) -> tuple[Any, list[Any], list[list[str]]]:
    """An unfitted encoder of one column that does as the given one, its categories, and its outputs' usual names."""
    if isinstance(found, LabelEncoder):
        return OrdinalEncoder(categories=[list(found.classes_)]), list(found.classes_), [[column]]
    if not isinstance(found, OneHotEncoder | OrdinalEncoder):
        raise NoskewError(
            f"the encoder of {shown(column)} is a {type(found).__name__}, not a Label-, Ordinal- or OneHotEncoder"
        )
    fitted_on = list(getattr(found, "feature_names_in_", ["x0"]))
    if (len(found.categories_) > 1 and column not in fitted_on) or getattr(found, "infrequent_categories_", None):
        raise NoskewError(
            f"the encoder of {shown(column)} cannot be reproduced: it lacks that column, or buckets rare levels"
        )
    at = fitted_on.index(column) if column in fitted_on else 0
    levels = list(found.categories_[at])
    if isinstance(found, OrdinalEncoder):
        return OrdinalEncoder(categories=[levels]), levels, [[column]]
    drop = None if found.drop_idx_ is None or found.drop_idx_[at] is None else [levels[found.drop_idx_[at]]]
    kept = [level for level in levels if level not in (drop or [])]
    spellings = [[f"{column}_{level}", f"{fitted_on[at]}_{level}", str(level)] for level in kept]
    return OneHotEncoder(categories=[levels], drop=drop, sparse_output=False), levels, spellings


def combine(scaler: Any, features: list[str] | None, encoders: dict[str, Any], width: int) -> tuple[Any, list[str]]:
    """The transformer from raw fields to the network's `width` inputs, and those fields' names."""
    own = [str(name) for name in getattr(scaler, "feature_names_in_", [])]
    parts = {column: _own_encoder(column, found) for column, found in encoders.items()}
    takes = int(getattr(scaler, "n_features_in_", width))
    if own and not (features and parts and takes < width):
        names = _fields(own, parts)
        if features and list(map(name_key, features)) != list(map(name_key, names)):
            raise NoskewError(f"--features differs from the scaler's own names, which are {listing(names, 100)}")
    elif not features:
        raise NoskewError(
            f"the scaler does not name its {takes} columns: name the fields in order with --features A,B,..."
        )
    else:
        names = features
    if len(set(names)) < len(names) or "" in names:
        raise NoskewError(f"the fields need names, each a different one: {listing(names, 100)}")
    if absent := parts.keys() - set(names):
        raise NoskewError(f"--encoder names {shown(min(absent))}, and the fields are {listing(names, 100)}")
    encoded = sum(len(parts[name][2]) if name in parts else 1 for name in names)
    numeric = [name for name in names if name not in parts]
    if encoded != takes and not (parts and encoded == width and takes == len(numeric)):
        raise NoskewError(
            f"the fields make {encoded} columns, the scaler takes {takes} and the model {width}; "
            "--features lists the raw fields in the order of the model's inputs"
        )
    if not parts:
        return scaler, names
    count = max(len(levels) for _, levels, _ in parts.values())
    sample = pd.DataFrame(
        {x: np.resize(np.array(parts[x][1], object), count).tolist() if x in parts else [0.0] * count for x in names}
    )
    steps = [(f"part{at}", parts[x][0] if x in parts else "passthrough", [x]) for at, x in enumerate(names)]
    front = ColumnTransformer(steps, sparse_threshold=0, verbose_feature_names_out=False)
    front = front.set_output(transform="pandas" if isinstance(scaler, ColumnTransformer) else "default").fit(sample)
    return make_pipeline(front, scaler if encoded == takes else _widened(scaler, names, parts, own)), names


def _fields(columns: list[str], parts: dict[str, Any]) -> list[str]:
    """The scaler's columns, with each run of one-hot columns replaced by the field that it comes from."""
    names = list(columns)
    for column, (_, _, spellings) in parts.items():
        runs = (
            at
            for at in range(len(names) - len(spellings) + 1)
            if all(x in y for x, y in zip(names[at:], spellings, strict=False))
        )
        if (start := next(runs, None)) is None:
            raise NoskewError(
                f"the scaler has no columns {listing(each[0] for each in spellings)} side by side; "
                "if the encoded columns "
                "bypass it, list all fields in the order of the model's inputs with --features"
            )
        names[start : start + len(spellings)] = [column]
    return names


def _widened(scaler: Any, names: list[str], parts: dict[str, Any], own: list[str]) -> Any:
    """A scaler that took the numbers alone, made to pass the encoded columns between them as they are."""
    numeric = [name for name in names if name not in parts]
    if own and sorted(own) != sorted(numeric):
        raise NoskewError(f"the scaler's columns are {listing(own, 100)}, which --features must include")
    fields, inputs = translate(scaler, own or numeric)
    if any(each.kind != "value" or each.clip or fields[each.feature].nullable for each in inputs):
        raise NoskewError("a scaler beside encoders can only scale: put them all in one ColumnTransformer")
    scales = {fields[each.feature].name: each for each in inputs}
    columns = [
        (scales[x].center, scales[x].scale) if x in scales else (0, 1)
        for x in names
        for _ in (parts[x][2] if x in parts else [x])
    ]
    return _standard(*np.array(columns, float).T)
