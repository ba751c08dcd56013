"""Shares a worker's memory and time among requests."""

import asyncio
from collections.abc import Sized
from time import perf_counter

from noskew.http.eager import Line
from noskew.http.server.settings import Settings

_TURN = 0.006  # the seconds of heavy work after which the loop turns
_IDLE_TURNS = 4  # after a heavy one, since a light request may need several
_LONGEST_PAUSE = 0.02


class Capacity:
    """What one worker has to give."""

    def __init__(self, settings: Settings, connections: Sized = ()) -> None:
        self.settings, self._connections, self._known = settings, connections, 0
        self.free = settings.max_inflight_bytes
        self.owed = 0.0  # the seconds of work that this turn's requests have left for the network
        self._line: Line | None = None  # while there is heavy work
        self._ended = 0.0  # of the last heavy turn

    def admission(self) -> Line:
        """Await before heavy work. A turn of the loop gets little of that, and so light requests are answered."""
        if self._line is None:
            self._line = Line()
            self._line.loop.call_soon(self._admit, self._line, 0)
        return self._line

    async def pace(self) -> None:
        """Await before each slice of long work, which gets a task, so that a shutdown waits for it."""
        if asyncio.current_task() is None:
            await asyncio.sleep(0)
        await self.admission()

    def _admit(self, line: Line, after: int) -> None:
        known, self._known = self._known, len(self._connections)
        if after and known != self._known and perf_counter() < self._ended + _LONGEST_PAUSE:
            after = _IDLE_TURNS  # the loop accepts one connection a turn, and more may be waiting
        if after:
            line.loop.call_soon(self._admit, line, after - 1)
        elif not line.waiters:
            self._line = None
        else:
            end, self.owed = perf_counter() + _TURN, 0.0
            # A task runs later, at a cost that is unknown here, so it is the last of its turn.
            while line.release() and line.waiters and perf_counter() + self.owed < end:
                pass
            self._ended = perf_counter()
            line.loop.call_soon(self._admit, line, _IDLE_TURNS)
