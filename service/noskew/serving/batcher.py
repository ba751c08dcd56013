"""Merges the requests that wait at the same time into one call of the predictor."""

import asyncio
from collections import deque
from functools import partial
from typing import Protocol

import numpy as np

from noskew.predictor.answers import Answers
from noskew.preprocessing.batch import Batch, Values
from noskew.serving.runner import Runner
from noskew.serving.scored import ScoredRows


class Waiter(Protocol):
    """A request whose rows wait for a batch. Neither method may raise."""

    values: Values

    @property
    def cancelled(self) -> bool:
        """Whether it no longer wants an answer."""

    def deliver(self, scored: ScoredRows) -> None: ...

    def fail(self, error: Exception) -> None: ...


class Batcher:
    """It waits on no timer: a batch is what came in one loop turn, or during the last call."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self._loop = asyncio.get_running_loop()
        self._queue: deque[Waiter] = deque()
        self._next_run: asyncio.Handle | None = None
        self._is_in_thread = False

    def submit(self, waiter: Waiter) -> None:
        """The waiter may have up to the runner's `slice_rows`."""
        self._queue.append(waiter)
        self._schedule()

    def flush(self) -> None:
        """Start the next batch now, and not in the loop's next turn."""
        if self._next_run is not None:
            self._next_run.cancel()
            self._run_batch()

    def _schedule(self) -> None:
        if self._queue and self._next_run is None and not self._is_in_thread:
            self._next_run = self._loop.call_soon(self._run_batch)

    async def submit_and_wait(self, values: Values) -> ScoredRows:
        waiter = _WaitingTask(values)
        self.submit(waiter)
        try:
            return await waiter.result
        finally:
            waiter.cancelled = True

    def _take_waiters(self) -> list[Waiter]:
        waiters: list[Waiter] = []
        queue, room = self._queue, self._runner.slice_rows
        while queue and (len(queue[0].values) <= room or not waiters):
            waiter = queue.popleft()
            if not waiter.cancelled:
                waiters.append(waiter)
                room -= len(waiter.values)
        return waiters

    def _run_batch(self) -> None:
        self._next_run = None
        waiters = self._take_waiters()
        if not waiters:
            return
        outcome: Answers | Exception
        try:
            values = [waiter.values for waiter in waiters]
            batch = Batch(values[0] if len(values) == 1 else np.concatenate(values))
            if not self._runner.is_short(len(batch.values)):
                call = self._runner.predict_in_thread(batch)
                call.add_done_callback(partial(self._deliver_from_thread, waiters))
                self._is_in_thread = True
                return
            outcome = self._runner.predict_now(batch)
        except Exception as error:  # each request is to report it, and none to hang
            outcome = error
        self._deliver(waiters, outcome)

    def _deliver_from_thread(self, waiters: list[Waiter], call: asyncio.Future[Answers]) -> None:
        self._is_in_thread = False
        try:
            outcome: Answers | Exception = call.result()
        except Exception as error:
            outcome = error
        self._deliver(waiters, outcome)

    def _deliver(self, waiters: list[Waiter], outcome: Answers | Exception) -> None:
        self._schedule()
        start = 0
        for waiter in waiters:
            if waiter.cancelled:
                pass
            elif isinstance(outcome, Exception):
                waiter.fail(outcome)
            else:
                waiter.deliver(ScoredRows(outcome, start, len(waiter.values)))
            start += len(waiter.values)


class _WaitingTask:
    def __init__(self, values: Values) -> None:
        self.values = values
        self.cancelled = False
        self.result: asyncio.Future[ScoredRows] = asyncio.get_running_loop().create_future()

    def deliver(self, scored: ScoredRows) -> None:
        if not self.result.done():
            self.result.set_result(scored)

    def fail(self, error: Exception) -> None:
        if not self.result.done():
            self.result.set_exception(error)
