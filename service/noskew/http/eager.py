"""Starts a request's coroutine at once, and gives it an asyncio task only if it has to wait on asyncio.

A task wakes a turn of the loop later each time, which also splits the requests that could share a call of the
network. Python's own eager tasks start at once but wake as late.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from typing import Any

Work = Coroutine[Any, Any, None]
Adopt = Callable[[Work], None]  # makes a task


class Line:
    """Await it to wait until its owner lets the waiters go, in order. It works inside and outside of a task."""

    def __init__(self) -> None:
        self.loop = asyncio.get_running_loop()
        self.waiters: deque[tuple[Work, Adopt] | asyncio.Future[None]] = deque()

    def __await__(self) -> Generator[Any, None, None]:
        if asyncio.current_task(self.loop) is None:
            yield self
        else:
            self.waiters.append(future := self.loop.create_future())
            yield from future

    def release(self) -> bool:
        """Let the first waiter go on, and say if it has run already. Call this from the loop, not from a task."""
        waiter = self.waiters.popleft()
        if isinstance(waiter, tuple):
            run(waiter[0], waiter[1])
            return True
        if not waiter.cancelled():
            waiter.set_result(None)
        return False


def run(work: Work, adopt: Adopt) -> None:
    try:
        awaited = work.send(None)
    except StopIteration:
        return
    except Exception:  # which a task would report, and which must not strand the rest of a line
        logging.getLogger("noskew").exception("a request failed")
        return
    if isinstance(awaited, Line):
        awaited.waiters.append((work, adopt))
    elif awaited is None:  # asyncio.sleep(0)
        adopt(work)
    else:  # a future, whose result the task is then to fetch
        awaited.add_done_callback(lambda _: adopt(work))
