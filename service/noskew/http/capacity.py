"""Shares a worker's memory and time among requests."""

import asyncio
from time import perf_counter

from noskew.http.eager import Line
from noskew.http.settings import Settings

_TURN = 0.006  # the seconds of heavy work after which the loop turns
_IDLE_TURNS = 8  # after a heavy one: the loop accepts one connection a turn, and a light request may need several


class Capacity:
    """What one worker has to give."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.free = settings.max_inflight_bytes
        self.owed = 0.0  # the seconds of work that this turn's requests have left for the network
        self._line: Line | None = None  # while there is heavy work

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
        if after:
            line.loop.call_soon(self._admit, line, after - 1)
        elif not line.waiters:
            self._line = None
        else:
            end, self.owed = perf_counter() + _TURN, 0.0
            # A task runs later, at a cost that is unknown here, so it is the last of its turn.
            while line.release() and line.waiters and perf_counter() + self.owed < end:
                pass
            line.loop.call_soon(self._admit, line, _IDLE_TURNS)
