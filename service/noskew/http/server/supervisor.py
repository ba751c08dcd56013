"""Keeps several workers alive, and deals connections in turn to those that respond.

Left to the kernel, 32 keep-alive connections went 32 to 0 between two workers, and 20 to 12 with
SO_REUSEPORT.
"""

import logging
import mmap
import os
import select
import signal
import socket
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NoReturn

from noskew.http.server import logs
from noskew.http.server.signals import STOP_SIGNALS, Shutdown, exit_now
from noskew.serving.shared_stats import SharedStats

# All in seconds.
_TICK = 0.05
_RESTART_PAUSE = 1.0  # a worker that keeps dying is started no more often than this
_UNRESPONSIVE_AFTER = 1.0  # without a heartbeat for this long, a worker is dealt no connections
_HUNG_AFTER = 15.0  # and after this long, it is replaced
_LONGEST_START = 600.0  # the first heartbeat comes only once all models are loaded
# Connections wait this long for a worker that is starting. Without that, clients that connect at
# the start, or reconnect after a crash, would all stay with the other workers.
_USUAL_START = 3.0

log = logging.getLogger("noskew")


class Channel:
    """Joins the supervisor and one worker. It outlives the worker, and serves its replacement."""

    def __init__(self) -> None:
        self._sender, self.receiver = socket.socketpair()
        self._sender.setblocking(False)
        self.receiver.setblocking(False)
        self._heartbeat = mmap.mmap(-1, 1)

    def send_connection(self, connection: socket.socket) -> bool:
        """False if the channel is full."""
        try:
            socket.send_fds(self._sender, [b"c"], [connection.fileno()])
        except OSError:
            return False
        return True

    def ask_for_counts(self) -> None:
        with suppress(BlockingIOError):
            self._sender.send(b"?")

    def receive(self) -> Iterator[socket.socket | None]:
        """The connections that wait, and None for each request for the worker's counts."""
        while True:
            try:
                _, descriptors, _, _ = socket.recv_fds(self.receiver, 1, 1)
            except BlockingIOError:
                return
            yield socket.socket(fileno=descriptors[0]) if descriptors else None

    def beat(self) -> None:
        """The worker's event loop calls this a few times a second."""
        self._heartbeat[0] = 1

    def take_heartbeat(self) -> bool:
        """Whether there was one since the last call."""
        if not self._heartbeat[0]:
            return False
        self._heartbeat[0] = 0
        return True


class _Worker:
    """What the supervisor knows of one worker's process."""

    def __init__(self, index: int) -> None:
        self.index = index
        self.channel = Channel()
        self.pid: int | None = None
        self.forked_at = float("-inf")
        self.has_started = False
        self.silent_seconds = 0.0
        self._was_killed = False

    @property
    def is_responsive(self) -> bool:
        limit = _UNRESPONSIVE_AFTER if self.has_started else _USUAL_START
        return self.pid is not None and self.silent_seconds < limit

    def send_signal(self, number: int) -> None:
        if self.pid is not None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def check_heartbeat(self, elapsed: float) -> None:
        if self.channel.take_heartbeat():
            self.has_started = True
            self.silent_seconds = 0.0
            return
        self.silent_seconds += elapsed
        limit = _HUNG_AFTER if self.has_started else _LONGEST_START
        if self.silent_seconds > limit and not self._was_killed:
            log.warning("worker %d has not responded for %g s, and is killed", self.pid, limit)
            self.send_signal(signal.SIGKILL)
            self._was_killed = True

    def reap(self, is_expected: bool) -> None:
        """Take note if the process has ended."""
        if self.pid is None:
            return
        ended, status = os.waitpid(self.pid, os.WNOHANG)
        if ended:
            self.pid = None
            self.has_started = self._was_killed = False
            self.silent_seconds = 0.0
            self.channel.take_heartbeat()
            if not is_expected:
                code = os.waitstatus_to_exitcode(status)
                log.warning("worker %d ended with status %d", ended, code)


class Supervisor:
    def __init__(
        self, listener: socket.socket, count: int, work: Callable[[SharedStats, Channel], None]
    ) -> None:
        listener.setblocking(False)
        self._listener = listener
        self._work = work
        self._workers = [_Worker(index) for index in range(count)]
        self._turns = deque(self._workers)
        self._shared_stats = SharedStats(
            count, lambda index: self._workers[index].channel.ask_for_counts()
        )
        self._undealt: deque[socket.socket] = deque()
        self._checked_at = time.monotonic()
        self._stopped_at = float("inf")

    def run(self, delay: float, deadline: float) -> None:
        """After a stop signal, deal on for `delay` seconds, and kill workers at `deadline`."""
        Shutdown(deadline, self._drain_workers, self._kill_workers).listen()
        # Dealing ends a little early, since the workers stop taking connections after `delay`.
        while time.monotonic() < self._stopped_at + delay - 2 * _TICK:
            self._check_workers()
            self._deal()
        self._listener.close()
        while any(worker.pid for worker in self._workers):
            time.sleep(_TICK / 5)
            self._check_workers()

    @property
    def _is_stopping(self) -> bool:
        return self._stopped_at != float("inf")

    def _drain_workers(self) -> None:
        self._stopped_at = time.monotonic()
        for worker in self._workers:
            worker.send_signal(signal.SIGTERM)
            worker.send_signal(signal.SIGCONT)  # a stopped process would not see the other signal

    def _kill_workers(self) -> None:
        for worker in self._workers:
            worker.send_signal(signal.SIGKILL)

    def _check_workers(self) -> None:
        now = time.monotonic()
        # Time in which the supervisor itself stood still, as after Ctrl-Z, counts against nobody.
        elapsed = min(now - self._checked_at, 4 * _TICK)
        self._checked_at = now
        for worker in self._workers:
            worker.reap(is_expected=self._is_stopping)
            if worker.pid is not None:
                worker.check_heartbeat(elapsed)
            elif now > worker.forked_at + _RESTART_PAUSE:
                self._fork(worker)
            if not worker.is_responsive:
                self._take_back_connections(worker.channel)

    def _take_back_connections(self, channel: Channel) -> None:
        messages = list(channel.receive())
        self._undealt.extend(each for each in messages if each is not None)
        if None in messages:
            channel.ask_for_counts()

    def _fork(self, worker: _Worker) -> None:
        # A stop signal waits until the new process is known, so that it is passed on to it too.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            if not self._is_stopping:
                worker.forked_at = time.monotonic()
                worker.pid = os.fork() or self._run_worker(worker)
        except OSError as error:
            log.warning("a worker cannot be started: %s", error.strerror)
        finally:
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _run_worker(self, worker: _Worker) -> NoReturn:
        try:
            logs.configure()
            # A terminal signals the whole process group, and the supervisor acts for all.
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
            for inherited in (self._listener, *self._undealt):
                inherited.close()
            self._shared_stats.worker = worker.index
            self._work(self._shared_stats, worker.channel)
        except BaseException:
            log.exception("a worker failed")
            exit_now(1)
        exit_now(0)

    def _deal(self) -> None:
        """Pass on one connection. While no worker takes it, others wait in the listen backlog."""
        if not self._undealt:
            readable, _, _ = select.select([self._listener], [], [], _TICK)
            if not readable:
                return
            with suppress(OSError):
                connection, _ = self._listener.accept()
                self._undealt.append(connection)
        if self._undealt and self._send_to_next_worker(self._undealt[0]):
            self._undealt.popleft().close()
        else:
            time.sleep(_TICK / 10)

    def _send_to_next_worker(self, connection: socket.socket) -> bool:
        for _ in self._workers:
            worker = self._turns[0]
            self._turns.rotate(-1)
            if worker.is_responsive and worker.channel.send_connection(connection):
                return True
        return False
