"""Scores a copy of the live version's traffic with another version, when there is time for it."""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.predictor.answers import Answers
from noskew.predictor.raw_rows import read_again
from noskew.preprocessing.batch import Batch
from noskew.serving.model import ServedModel

_GATHER_SECONDS = 0.02  # rows wait this long for others, since larger batches cost less a row
_SLICE_SECONDS = 0.001  # that one slice should hold the event loop
_REST = 3  # after each slice, in multiples of its time: the shadow gets a quarter of a core at most
_MOST_WAITING_BYTES = 16 << 20
_BYTES_PER_ROW = 200  # besides its values and cells

log = logging.getLogger("noskew")


@dataclass(slots=True)
class CopiedRows:
    """Rows that were answered, and what the live version predicted for them."""

    sent: Batch
    predictions: NDArray[Any]
    request_ids: Sequence[bytes]
    time: float  # of the first

    def section(self, start: int, count: int) -> "CopiedRows":
        rows = slice(start, start + count)
        sent = self.sent.section(start, count)
        return CopiedRows(sent, self.predictions[rows], self.request_ids[rows], self.time)

    def take(self, rows: list[int]) -> "CopiedRows":
        if len(rows) == len(self.predictions):
            return self
        request_ids = [self.request_ids[row] for row in rows]
        return CopiedRows(self.sent.take(rows), self.predictions[rows], request_ids, self.time)


# Gets the rows, and the shadow's answers to them, or None if it failed.
OnScored = Callable[["Shadow", CopiedRows, Answers | None], None]


class Shadow:
    """It gets rows only after their reply is made, and drops those that it has no room for."""

    def __init__(self, live: ServedModel, model: ServedModel, on_scored: OnScored) -> None:
        self.live, self.model = live, model
        self._on_scored = on_scored
        self._waiting: deque[CopiedRows] = deque()
        self._waiting_bytes = 0
        self._slice_rows = 1
        self._task: asyncio.Task[None] | None = None
        self._has_failed = False

    def offer(self, rows: CopiedRows) -> bool:
        """False if the rows are dropped."""
        if self._waiting_bytes > _MOST_WAITING_BYTES:
            return False
        self._put(rows, self._waiting.append)
        if self._task is None:
            self._task = asyncio.get_running_loop().create_task(self._work())
        return True

    async def finish(self) -> None:
        """Wait until no row is waiting."""
        if self._task:
            await self._task

    def _put(self, rows: CopiedRows, add: Callable[[CopiedRows], None]) -> None:
        add(rows)
        self._waiting_bytes += _size(rows)

    async def _work(self) -> None:
        try:
            await asyncio.sleep(_GATHER_SECONDS)
            while self._waiting:
                started = perf_counter()
                await self._score(self._next_slice())
                await asyncio.sleep(_REST * (perf_counter() - started))
        finally:
            self._task = None

    def _next_slice(self) -> CopiedRows:
        room, first = self._slice_rows, self._waiting[0].sent
        taken = []
        while room and self._waiting and _are_alike(first, self._waiting[0].sent):
            rows = self._waiting.popleft()
            self._waiting_bytes -= _size(rows)
            count = len(rows.predictions)
            if count > room:
                self._put(rows.section(room, count - room), self._waiting.appendleft)
                rows = rows.section(0, room)
            taken.append(rows)
            room -= len(rows.predictions)
        return _joined(taken)

    async def _score(self, rows: CopiedRows) -> None:
        runner, count = self.model.runner, len(rows.predictions)
        started = perf_counter()
        answers = None
        try:
            batch = read_again(rows.sent, self.live.predictor.reader, self.model.predictor.reader)
            if runner.expected_seconds(count) <= _SLICE_SECONDS:
                answers = runner.predict_now(batch)
            else:
                in_thread_from = perf_counter()
                answers = await runner.predict_in_thread(batch)
                started += perf_counter() - in_thread_from
        except Exception:
            if not self._has_failed:
                log.exception("the shadow of %s failed", self.live.name)
            self._has_failed = True
        self._on_scored(self, rows, answers)
        self._resize(count, perf_counter() - started)

    def _resize(self, count: int, seconds_on_loop: float) -> None:
        if seconds_on_loop > 2 * _SLICE_SECONDS:
            self._slice_rows = max(1, count // 2)
        elif seconds_on_loop < _SLICE_SECONDS and count == self._slice_rows:
            self._slice_rows = min(2 * count, self.model.runner.slice_rows)


def _are_alike(one: Batch, other: Batch) -> bool:
    return one.lenient == other.lenient and one.cells.keys() == other.cells.keys()


def _size(rows: CopiedRows) -> int:
    cells = chain.from_iterable(rows.sent.cells.values())
    characters = sum([len(cell) for cell in cells if type(cell) is str])
    return rows.sent.values.nbytes + characters + _BYTES_PER_ROW * len(rows.predictions)


def _joined(pieces: list[CopiedRows]) -> CopiedRows:
    if len(pieces) == 1:
        return pieces[0]
    return CopiedRows(
        Batch.joined([each.sent for each in pieces]),
        np.concatenate([each.predictions for each in pieces]),
        list(chain.from_iterable([each.request_ids for each in pieces])),
        pieces[0].time,
    )
