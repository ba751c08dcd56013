"""The parity check: the serving path must answer as the original model does."""

from typing import TypeAlias

import numpy as np
import pandas as pd

from noskew.errors import NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.model import frame_columns
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch, Mask, Tensor

TOLERANCE = 1e-4  # of the target's standard deviation, or of a probability
ROUNDING = 1e-6  # two probabilities this close are a tie, which rounding decides

RawRows: TypeAlias = pd.DataFrame | np.ndarray  # a table's fields, or pixels from 0 to 255


def serve(predictor: Predictor, rows: RawRows) -> Answers:
    """The answers that the server would give."""
    return predictor.predict(batch_of(predictor, rows))


def batch_of(predictor: Predictor, rows: RawRows) -> Batch:
    if isinstance(rows, pd.DataFrame):
        return predictor.reader.columns(frame_columns(predictor.reader, rows))
    return pixel_batch(rows)


def is_equal(served: Tensor, expected: Tensor, tolerance: float) -> Mask:
    """Of each row."""
    float32_rounding = 4 * np.spacing(np.abs(expected).astype(np.float32))
    equal: Mask = (np.abs(served - expected) - float32_rounding <= tolerance).all(axis=1)
    return equal


def require_equal(served: Tensor, expected: Tensor, tolerance: float) -> None:
    differs = ~is_equal(served, expected, tolerance)
    if differs.any():
        largest = np.abs(served - expected)[differs].max()
        raise NoskewError(
            f"the parity check failed: the served model differs from the original by {largest:.3g}"
            f" ({differs.sum():,} of {len(differs):,} rows), and {tolerance:.3g} is allowed; "
            "nothing was published"
        )


def pixel_batch(pictures: np.ndarray) -> Batch:
    return Batch(pictures.reshape(len(pictures), -1).astype(np.float64))
