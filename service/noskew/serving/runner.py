"""Runs a predictor: short calls on the event loop, and long ones in the model's own thread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch

_LONGEST_ON_LOOP = 0.004  # seconds; a call that is expected to take longer goes to the thread
_SLICE_SECONDS = 0.05  # how long one call should take at most, if a row is not slower than that
_SLICE_ROWS = 4096
_SLICE_VALUES = 1 << 18
# In a call with fewer rows and less time than these, the fixed cost hides the cost of a row.
_MEASURABLE_ROWS, _MEASURABLE_SECONDS = 16, 0.001


class Runner:
    """Measures each call, and sizes the next ones by it: to at most `slice_rows` rows."""

    def __init__(self, predictor: Predictor) -> None:
        self.predictor = predictor
        # A slow model fills only its own thread, which starts with the first long call.
        self._thread = ThreadPoolExecutor(1, f"noskew-{predictor.name}")
        width = max(predictor.reader.row_width, len(predictor.manifest.inputs))
        self._most_rows = min(_SLICE_ROWS, _SLICE_VALUES // width)
        self._expect(predictor.probe_seconds_per_row)

    def _expect(self, seconds_per_row: float) -> None:
        self._seconds_per_row = seconds_per_row
        self.slice_rows = max(1, min(self._most_rows, int(_SLICE_SECONDS / seconds_per_row)))

    def fits_one_slice(self, rows: int) -> bool:
        """Not even one row does, if it takes longer than a slice should."""
        return rows <= self._most_rows and rows * self._seconds_per_row <= _SLICE_SECONDS

    def expected_seconds(self, rows: int) -> float:
        return rows * self._seconds_per_row

    def is_short(self, rows: int) -> bool:
        return rows * self._seconds_per_row <= _LONGEST_ON_LOOP

    def predict_now(self, batch: Batch) -> Answers:
        started = perf_counter()
        answers = self.predictor.predict(batch)
        seconds, rows = perf_counter() - started, len(batch.values)
        is_measurable = rows >= _MEASURABLE_ROWS or seconds >= _MEASURABLE_SECONDS
        if is_measurable or seconds / rows < self._seconds_per_row:
            # One call may have been held up by another process, so it can only double the estimate.
            self._expect(min(seconds / rows, 2 * self._seconds_per_row))
        return answers

    def predict_in_thread(self, batch: Batch) -> asyncio.Future[Answers]:
        return asyncio.get_running_loop().run_in_executor(self._thread, self.predict_now, batch)

    async def predict(self, batch: Batch) -> Answers:
        if self.is_short(len(batch.values)):
            return self.predict_now(batch)
        return await self.predict_in_thread(batch)
