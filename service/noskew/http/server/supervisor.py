"""Keeps several workers alive, and deals connections to them in turn.

Left to the kernel, 32 keep-alive connections went 32 to 0 between two workers, and 20 to 12 with SO_REUSEPORT.
"""

import logging
import os
import select
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import cycle

from noskew.http.traffic import Board

_STOP = {signal.SIGTERM, signal.SIGINT}
_RESTART_PAUSE = 1.0  # a worker that keeps dying is started no more often than this

log = logging.getLogger("noskew")


def dealt(channel: socket.socket) -> Iterator[socket.socket | None]:
    """What waits on a worker's channel: connections, and None for each request to post its counts."""
    with suppress(BlockingIOError):
        while (message := socket.recv_fds(channel, 1, 1))[0]:
            yield socket.socket(fileno=message[1][0]) if message[1] else None


class Supervisor:
    def __init__(self, listener: socket.socket, count: int, work: Callable[[Board, socket.socket], None]) -> None:
        self._listener, self._work = listener, work
        # Both ends stay open here, so what a killed worker had not taken yet waits for its replacement.
        self._channels = [socket.socketpair() for _ in range(count)]
        for end in (listener, *(end for pair in self._channels for end in pair)):
            end.setblocking(False)
        self._board = Board(count, self._nudge)
        self._turns = cycle(range(count))
        self._running: dict[int, int] = {}  # process -> worker
        self._started = [-_RESTART_PAUSE] * count
        self._stopped_at: float | None = None

    def _nudge(self, worker: int) -> None:
        with suppress(BlockingIOError):
            self._channels[worker][0].send(b"?")

    def run(self, delay: float) -> None:
        """Until told to stop; then deal on for `delay` seconds, and wait for the workers to finish."""
        for each in _STOP:
            signal.signal(each, self._stop)
        while self._stopped_at is None or time.monotonic() < self._stopped_at + delay - 0.1:
            self._replace()
            if select.select([self._listener], [], [], 0.05)[0]:
                self._deal()
        self._listener.close()
        for process in self._running:
            os.waitpid(process, 0)

    def _stop(self, *_: object) -> None:
        self._stopped_at = self._stopped_at or time.monotonic()
        for process in self._running:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGTERM)

    def _replace(self) -> None:
        for process in list(self._running):
            if (ended := os.waitpid(process, os.WNOHANG))[0]:
                del self._running[process]
                if self._stopped_at is None:
                    log.warning("worker %d ended with status %d", process, os.waitstatus_to_exitcode(ended[1]))
        for worker, started in enumerate(self._started):
            if worker not in self._running.values() and time.monotonic() > started + _RESTART_PAUSE:
                signal.pthread_sigmask(signal.SIG_BLOCK, _STOP)
                if self._stopped_at is None:
                    self._started[worker] = time.monotonic()
                    self._running[os.fork() or self._become(worker)] = worker
                signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP)

    def _become(self, worker: int) -> int:
        """The life of a forked worker, from which it does not return."""
        try:
            for each in _STOP:
                signal.signal(each, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP)
            self._listener.close()
            self._board.own = worker
            self._work(self._board, self._channels[worker][1])
        except BaseException:
            log.exception("a worker failed")
            os._exit(1)
        os._exit(0)

    def _deal(self) -> None:
        try:
            connection, _ = self._listener.accept()
        except OSError:
            return
        with connection:
            while True:  # until a worker has room: meanwhile, new connections wait in the listener's backlog
                for _ in self._channels:
                    worker = next(self._turns)
                    if worker in self._running.values():
                        with suppress(OSError):
                            socket.send_fds(self._channels[worker][0], [b"c"], [connection.fileno()])
                            return
                if self._stopped_at is not None:
                    return
                time.sleep(0.005)
                self._replace()
