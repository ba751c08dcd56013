"""Loads a scaler or an encoder that was saved elsewhere."""

import codecs
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import check_is_fitted

from noskew.errors import NoskewError
from noskew.training.importers import pickles


def load_scaler(option: str, width: int) -> Any:
    """The transformer that --scaler names: a pickle, a JSON file, or `none`."""
    if option == "none":
        return standard_scaler(np.zeros(width), np.ones(width))
    path = Path(option)
    content = path.read_bytes()
    if not content.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{"):
        return unpickle(path)
    try:
        return _from_json(json.loads(content))
    except (ValueError, KeyError, TypeError):
        raise NoskewError(
            f'{path} must be {{"mean": [...], "std": [...]}}, with as many finite numbers in each'
        ) from None


def unpickle(path: Path) -> Any:
    """A fitted scikit-learn transformer."""
    transformer = pickles.load(path)
    try:
        check_is_fitted(transformer)
    except (TypeError, NotFittedError):
        raise NoskewError(
            f"{path} holds a {type(transformer).__name__}, not a fitted scikit-learn transformer"
        ) from None
    return transformer


def standard_scaler(mean: Any, std: Any, names: Sequence[str] | None = None) -> StandardScaler:
    """A fitted StandardScaler that has these statistics."""
    scaler = StandardScaler().fit(pd.DataFrame([np.zeros(len(mean))], columns=names))
    scaler.mean_ = mean
    scaler.var_ = std**2
    scaler.scale_ = np.where(std == 0, 1, std)
    return scaler


def _from_json(document: dict[str, Any]) -> StandardScaler:
    mean, std = document["mean"], document["std"]
    names = list(mean) if isinstance(mean, dict) else None
    if names:
        mean = [mean[name] for name in names]
        std = [std[name] for name in names]
    mean = np.array(mean, float).ravel()
    std = np.array(std, float).ravel()
    if mean.shape != std.shape or not len(mean):
        raise ValueError("the lengths are wrong")
    if not np.isfinite([mean, std]).all() or (std < 0).any():
        raise ValueError("the values are wrong")
    return standard_scaler(mean, std, names)
