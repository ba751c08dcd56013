"""One version of one model, as one worker serves it."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from msgspec.structs import replace

from noskew.errors import InvalidInput
from noskew.predictor import explain
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.records import EMPTY
from noskew.serving.batcher import Batcher
from noskew.serving.budget import Reservation
from noskew.serving.drift_window import DriftWindow
from noskew.serving.limits import Limits
from noskew.serving.pictures import PictureDecoder, hash_files
from noskew.serving.runner import Runner
from noskew.serving.scored import ScoredRows
from noskew.serving.threads import in_thread

_SMALL_REQUEST_VALUES = 1024
_CELL_BYTES = 64  # of a Python string, besides its characters, which the body has paid for


class ServedModel:
    def __init__(self, predictor: Predictor, limits: Limits) -> None:
        self.predictor, self.name = predictor, predictor.name
        self.version = str(predictor.version)  # as a label of the metrics
        self.width = predictor.reader.row_width
        # One record must fit. However it is nested, it has under four commas and brackets a value.
        self.limits = replace(
            limits, max_json_elements=max(limits.max_json_elements, 4 * self.width)
        )
        self.runner = Runner(predictor)
        self.drift_window = DriftWindow(len(predictor.manifest.features))
        self._small_rows = max(1, _SMALL_REQUEST_VALUES // self.width)
        self._small_requests, self._large_requests = Batcher(self.runner), Batcher(self.runner)
        self._explaining = asyncio.Lock()
        self._explain_thread = ThreadPoolExecutor(1, f"noskew-explain-{self.name}")

    def batcher_for(self, row_count: int) -> Batcher:
        """Small requests have a queue of their own, so that they do not wait behind large ones."""
        return self._small_requests if row_count <= self._small_rows else self._large_requests

    async def score(
        self,
        batches: AsyncIterator[Batch],
        reservation: Reservation,
        lenient: bool,
        keeps_rows: bool,
    ) -> AsyncIterator[ScoredRows]:
        """Score a request's rows, in order and in slices that each take a short time."""
        rows_done = 0
        async for batch in self._with_pictures(batches, reservation, keeps_rows):
            batch.lenient = lenient
            start = 0
            while start < len(batch.values):
                if rows_done:
                    await reservation.pace()
                section = batch.section(start, self.runner.slice_rows)
                scored = await self._score_slice(section)
                scored.ids = section.ids
                if keeps_rows:
                    scored.sent = section
                    reservation.take(
                        section.values.nbytes + _CELL_BYTES * len(section.cells) * scored.count
                    )
                # The rows are kept until the request ends, and only then are they counted.
                reservation.take(scored.count * scored.answers.bytes_per_row)
                yield scored
                start += scored.count
                rows_done += scored.count

    async def _score_slice(self, batch: Batch) -> ScoredRows:
        row_count = len(batch.values)
        # The batcher merges bare values, so a batch that carries anything else runs by itself.
        if batch.errors or batch.warnings or batch.lenient or batch.refused is not None:
            return ScoredRows(await self.runner.predict(batch), 0, row_count)
        return await self.batcher_for(row_count).submit_and_wait(batch.values)

    async def _with_pictures(
        self, batches: AsyncIterator[Batch], reservation: Reservation, with_hashes: bool = False
    ) -> AsyncIterator[Batch]:
        """The batches, within the limit on rows, and with their image files decoded."""
        pictures = PictureDecoder(self.predictor, reservation)
        row_count = 0
        async for batch in batches:
            self.limits.check_rows(row_count + len(batch.values))
            if batch.files and with_hashes:
                await in_thread(hash_files, batch)
            if batch.files:
                await pictures.decode(batch, rows_before=row_count)
            row_count += len(batch.values)
            yield batch
        if not row_count:
            raise InvalidInput(EMPTY, "empty")

    async def explain(
        self, batches: AsyncIterator[Batch], reservation: Reservation, lenient: bool
    ) -> bytes:
        """One explanation runs at a time. A cancelled one stops before its next call."""
        decoded = self._with_pictures(batches, reservation)
        record = await anext(decoded)
        if len(record.values) > 1 or await anext(decoded, None) is not None:
            raise InvalidInput("explain takes one record at a time", "too_many")
        record.lenient = lenient
        async with self._explaining:
            reservation.take(explain.memory_needed(self.predictor))
            cancelled = threading.Event()
            arguments = self.predictor, record, self.runner.slice_rows, cancelled
            try:
                return await asyncio.get_running_loop().run_in_executor(
                    self._explain_thread, explain.explain, *arguments
                )
            finally:
                cancelled.set()
