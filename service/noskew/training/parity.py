"""The parity check: the serving path must answer as the original model does."""

from typing import TypeAlias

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
    return predictor.predict(pixel_batch(rows))


def require_equal(served: Tensor, expected: Tensor, tolerance: float) -> None:
    float32_rounding = 4 * np.spacing(np.abs(expected))
    difference = np.abs(served - expected) - float32_rounding
    if not (difference <= tolerance).all():
        raise NoskewError(
            "the parity check failed: the served model differs from the original by "
            f"{difference.max():.3g}, and {tolerance:.3g} is allowed; nothing was published"
        )


def pixel_batch(pictures: np.ndarray) -> Batch:
    return Batch(pictures.reshape(len(pictures), -1).astype(np.float64))
