"""The parity check: the serving path must answer as the stored scaler and Keras do."""

import warnings
from importlib.metadata import version
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from noskew.errors import NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.model import frame_columns
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch, Tensor

TOLERANCE = 1e-4  # of the target's standard deviation, or of a probability

RawRows: TypeAlias = pd.DataFrame | np.ndarray  # a table's fields, or pixels from 0 to 255


def serve(predictor: Predictor, rows: RawRows) -> Answers:
    """The answers that the server would give."""
    if isinstance(rows, pd.DataFrame):
        return predictor.predict(predictor.reader.columns(frame_columns(predictor.reader, rows)))
    return predictor.predict(_pixel_batch(rows))


def keras_inputs(predictor: Predictor, scaler: Any, rows: RawRows) -> Any:
    """The rows as a notebook would hand them to Keras: a table goes through scikit-learn."""
    if not isinstance(rows, pd.DataFrame):
        return predictor.rules.prepare(_pixel_batch(rows)).inputs
    try:
        with warnings.catch_warnings(action="ignore"):
            return scaler.transform(rows)
    except (ValueError, TypeError, AttributeError) as error:
        raise NoskewError(
            f"the parity check failed: the scaler raised {repr(error)[:300]}; if a scikit-learn "
            f"other than {version('scikit-learn')} saved it, fit and save it with this one"
        ) from None


def require_equal(served: Tensor, expected: Tensor, tolerance: float) -> None:
    float32_rounding = 4 * np.spacing(np.abs(expected))
    difference = np.abs(served - expected) - float32_rounding
    if not (difference <= tolerance).all():
        raise NoskewError(
            "the parity check failed: the served model differs from the scaler and Keras by "
            f"{difference.max():.3g}, and {tolerance:.3g} is allowed; nothing was published"
        )


def _pixel_batch(pictures: np.ndarray) -> Batch:
    return Batch(pictures.reshape(len(pictures), -1).astype(np.float64))
