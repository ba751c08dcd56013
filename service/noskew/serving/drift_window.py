"""The latest rows that a worker answered, which drift is judged on."""

import time

import numpy as np
from numpy.typing import NDArray

from noskew.predictor.drift import WINDOW, Sample


class DriftWindow:
    """A ring of rows, each with the time at which it came. Nothing is counted until it is asked for."""

    def __init__(self, feature_count: int) -> None:
        self._rows = np.empty((WINDOW, feature_count), np.float32)
        self._times = np.empty(WINDOW)
        self._row_count = 0  # of all time
        # Neighbours in one batch are copied into the ring together, which saves a copy per request.
        self._source: NDArray[np.floating] = self._rows[:0]
        self._start = self._stop = 0
        self._added_at = 0.0

    def add(self, source: NDArray[np.floating], start: int, count: int) -> None:
        """Add some rows of an array that does not change afterwards."""
        if source is not self._source or start != self._stop:
            self._copy_pending()
            self._source, self._start, self._added_at = source, start, time.monotonic()
        self._stop = start + count

    def _copy_pending(self) -> None:
        rows = self._source[max(self._start, self._stop - WINDOW) : self._stop]
        self._start = self._stop
        while len(rows):
            position = self._row_count % WINDOW
            count = min(len(rows), WINDOW - position)
            self._rows[position : position + count] = rows[:count]
            self._times[position : position + count] = self._added_at
            self._row_count += count
            rows = rows[count:]

    def sample(self) -> Sample:
        self._copy_pending()
        return Sample(
            self._rows[: self._row_count].tobytes(), self._times[: self._row_count].tobytes()
        )
