"""The latest rows that a worker answered, which drift is judged on."""

import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.predictor.drift import WINDOW, Sample


class DriftWindow:
    """A ring of rows, each with its prediction and its time. Nothing is counted until asked for."""

    def __init__(self, feature_count: int) -> None:
        self._rows = np.empty((WINDOW, feature_count), np.float32)
        self._predictions = np.empty(WINDOW, np.float32)
        self._times = np.empty(WINDOW)
        self._row_count = 0  # of all time

    def add(self, rows: NDArray[np.floating], predictions: NDArray[Any]) -> None:
        if len(rows) > WINDOW:
            rows, predictions = rows[-WINDOW:], predictions[-WINDOW:]
        start = self._row_count % WINDOW
        count = min(len(rows), WINDOW - start)
        self._rows[start : start + count] = rows[:count]
        self._predictions[start : start + count] = predictions[:count]
        self._times[start : start + count] = time.monotonic()
        self._row_count += count
        if count < len(rows):
            self.add(rows[count:], predictions[count:])

    def sample(self) -> Sample:
        filled = slice(0, self._row_count)
        rows = np.column_stack([self._rows[filled], self._predictions[filled]])
        return Sample(rows.tobytes(), self._times[filled].tobytes())
