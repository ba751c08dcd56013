"""How long a connection may stay in one phase without progress."""

import math
from typing import Literal

from noskew.http.server.settings import Settings

Phase = Literal["headers", "body", "work", "reply", "idle", "refused"]

PROGRESS_BYTES = 1 << 18  # a body gets a new deadline with each such amount
_LINGER_SECONDS = 2.0  # for a refused client to finish sending, and to read why


class Deadline:
    def __init__(self, settings: Settings) -> None:
        self.seconds: dict[Phase, float] = {
            "headers": settings.header_timeout,
            "body": settings.body_timeout,
            "work": math.inf,
            "reply": settings.body_timeout,
            "idle": settings.idle_timeout,
            "refused": _LINGER_SECONDS,
        }
        self._state: tuple[Phase, object] | None = None
        self._since = 0.0

    def has_passed(self, phase: Phase, progress: object, now: float) -> bool:
        """The time starts anew whenever the phase or the progress differs from the last call's."""
        if (phase, progress) != self._state:
            self._state, self._since = (phase, progress), now
        return now - self._since > self.seconds[phase]
