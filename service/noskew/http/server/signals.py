"""Turns signals into a request to stop, and ends a process that does not stop in time."""

import logging
import os
import signal
from collections.abc import Callable, Iterable
from types import FrameType
from typing import NoReturn

from noskew.http.server import logs

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_INTERRUPTED = 130  # the exit status that shells give for Ctrl-C

log = logging.getLogger("noskew")


def exit_now(status: int) -> NoReturn:
    """End the process without waiting for its threads."""
    logs.flush()
    os._exit(status)


class Shutdown:
    """Calls `drain` at the first stop signal, and `abort` before the process is ended by force.

    It is ended by force after `deadline` seconds, or by a Ctrl-C that comes while it drains.
    """

    def __init__(
        self, deadline: float, drain: Callable[[], None], abort: Callable[[], None] = lambda: None
    ) -> None:
        self._deadline = deadline
        self._drain = drain
        self._abort = abort
        self._has_begun = False

    def listen(self, numbers: Iterable[int] = STOP_SIGNALS) -> None:
        for number in numbers:
            is_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not is_nohup:
                signal.signal(number, self._on_signal)

    def begin(self) -> None:
        if not self._has_begun:
            self._has_begun = True
            signal.signal(signal.SIGALRM, self._on_deadline)
            signal.setitimer(signal.ITIMER_REAL, self._deadline)
            self._drain()

    def _on_signal(self, number: int, _frame: FrameType | None) -> None:
        if self._has_begun and number == signal.SIGINT:
            self._abort()
            exit_now(_INTERRUPTED)
        self.begin()

    def _on_deadline(self, _number: int, _frame: FrameType | None) -> None:
        log.warning("work is still running %g s after the signal to stop: exiting", self._deadline)
        self._abort()
        exit_now(0)
