"""Shares a worker's memory and time among requests."""

from collections.abc import Sized
from time import perf_counter

from noskew.http.eager import Line
from noskew.http.settings import Settings

_TURN = 0.006  # the seconds of heavy work that a turn of the loop aims at
_MOST_AT_ONCE = 8
_IDLE_TURNS = 8


class Capacity:
    """What one worker has to give."""

    def __init__(self, settings: Settings, connections: Sized = ()) -> None:
        self.settings, self._connections, self._known = settings, connections, 0
        self.free = settings.max_inflight_bytes
        self._line: Line | None = None  # while there is heavy work
        self._admitted, self._began = 1, 0.0  # in the last turn

    def pace(self) -> Line:
        """Await before each slice of heavy work. A turn of the loop has few, and so light requests get answered."""
        if self._line is None:
            self._line = Line()
            self._schedule(self._line)
        return self._line

    def _schedule(self, line: Line) -> None:
        # The loop accepts one connection a turn, so while clients come and go it gets several.
        known, self._known = self._known, len(self._connections)
        line.loop.call_soon(self._admit, line, 0 if known == self._known else _IDLE_TURNS)

    def _admit(self, line: Line, after: int) -> None:
        if after:
            line.loop.call_soon(self._admit, line, after - 1)
            return
        # Slices leave work behind for the network, which only the length of the whole last turn shows.
        now = perf_counter()
        room = min(_MOST_AT_ONCE, self._admitted * _TURN / (now - self._began))
        self._admitted, self._began = 0, now
        while line.waiters and (not self._admitted or (self._admitted < room and perf_counter() < now + _TURN)):
            self._admitted += 1
            line.release()
        if line.waiters:
            self._schedule(line)
        else:
            self._line = None
