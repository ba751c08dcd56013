"""Shares a worker's memory among the requests in flight."""

from noskew.errors import NoskewError
from noskew.serving.limits import Limits, over_limit
from noskew.serving.pacing import Pacer

_ALLOWANCE = 1 << 16  # bytes that a request gets however busy the worker is


class Busy(NoskewError):
    """The request would fit, but other requests hold the memory."""

    def __init__(self) -> None:
        super().__init__("the server is busy with large requests: try again")


class WorkerBudget:
    """What one worker has to give: bytes of memory, and turns of its event loop."""

    def __init__(self, limits: Limits, pacer: Pacer) -> None:
        self.free_bytes = limits.max_inflight_bytes
        self.pacer = pacer


class Reservation:
    """One request's share of the budget, and the limits that it is held to. Use it on the loop."""

    __slots__ = ("_budget", "held_bytes", "limits")

    def __init__(self, budget: WorkerBudget, limits: Limits) -> None:
        self._budget = budget
        self.limits = limits
        self.held_bytes = 0

    def check(self, size: int) -> None:
        """Refuse the request unless this many bytes are free."""
        if size <= self._budget.free_bytes or self.held_bytes + size <= _ALLOWANCE:
            return
        limit = self.limits.max_inflight_bytes
        if self.held_bytes + size > limit:
            message = f"the request needs more than the {limit:,} bytes of memory that a worker has"
            raise over_limit(message, "max_inflight_bytes")
        raise Busy

    def take(self, size: int) -> None:
        self.check(size)
        self._budget.free_bytes -= size
        self.held_bytes += size

    def give_back(self, size: int) -> None:
        self._budget.free_bytes += size
        self.held_bytes -= size

    def release(self, keep: int = 0) -> None:
        """Give back all but `keep` bytes."""
        self.give_back(max(0, self.held_bytes - keep))

    async def pace(self) -> None:
        """Await this before each slice of heavy work on the loop."""
        await self._budget.pacer.wait_turn()
