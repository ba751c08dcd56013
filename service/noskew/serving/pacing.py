"""Shares the event loop's time, so that light requests are answered between heavy ones."""

import asyncio
from collections import deque
from collections.abc import Callable, Sized
from time import perf_counter

HEAVY_SECONDS = 0.003  # of heavy work in one turn of the loop
_FREE_TURNS = 4  # after each heavy turn, since a light request may need several
_LONGEST_PAUSE = 0.02  # seconds without heavy work, while connections are being accepted


class Pacer:
    """A first-in, first-out queue of heavy work, such as parsing a large body."""

    def __init__(self, connections: Sized = ()) -> None:
        self._connections = connections
        self._connection_count = 0
        self._waiting: deque[Callable[[], None] | asyncio.Future[None]] = deque()
        self._running = False
        self._last_heavy_turn = 0.0

    def call_in_turn(self, work: Callable[[], None]) -> None:
        self._enqueue(work)

    async def wait_turn(self) -> None:
        turn = asyncio.get_running_loop().create_future()
        self._enqueue(turn)
        await turn

    def _enqueue(self, waiter: Callable[[], None] | asyncio.Future[None]) -> None:
        self._waiting.append(waiter)
        if not self._running:
            self._running = True
            asyncio.get_running_loop().call_soon(self._turn, 0)

    def _turn(self, free_turns: int) -> None:
        """Runs once in each turn of the loop, until the queue is empty."""
        if free_turns and self._is_accepting_connections():
            free_turns = _FREE_TURNS
        if not (free_turns or self._waiting):
            self._running = False
            return
        next_free_turns = free_turns - 1 if free_turns else _FREE_TURNS
        try:
            if not free_turns:
                self._run_heavy_work()
        finally:
            asyncio.get_running_loop().call_soon(self._turn, next_free_turns)

    def _is_accepting_connections(self) -> bool:
        """The loop accepts one connection a turn, so after one, more may be waiting."""
        count_before, self._connection_count = self._connection_count, len(self._connections)
        paused_long_enough = perf_counter() > self._last_heavy_turn + _LONGEST_PAUSE
        return count_before != self._connection_count and not paused_long_enough

    def _run_heavy_work(self) -> None:
        end = perf_counter() + HEAVY_SECONDS
        while self._waiting and perf_counter() < end:
            waiter = self._waiting.popleft()
            if not isinstance(waiter, asyncio.Future):
                waiter()
            elif not waiter.cancelled():
                waiter.set_result(None)
                break  # the task runs in the next turn, for a time that cannot be measured here
        self._last_heavy_turn = perf_counter()
