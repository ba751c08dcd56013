"""uvicorn's HTTP protocol, with the size limit on headers and the deadlines that it lacks."""

import asyncio
from typing import Any, ClassVar

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from noskew.http import eager
from noskew.http.failures import Refusal, failure
from noskew.http.server.settings import Settings

_MOST_HEADERS = 1000
_PROGRESS = 1 << 18  # a body gets a new deadline with each such amount
_LINGER = 2.0


class _Corked:
    """A transport that sends a 200's head and body together, which saves a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self.is_closing, self.head = transport, transport.is_closing, b""

    def write(self, data: bytes) -> None:
        if self.head:
            data, self.head = self.head + data, b""
        elif data.startswith(b"HTTP/1.1 200"):
            self.head = data
            return
        if not self.is_closing():  # uvicorn tells only the last of several pipelined requests that the client left
            self._transport.write(data)

    def close(self) -> None:
        if self.head:
            self.write(b"")
        self._transport.close()


class Protocol(HttpToolsProtocol):
    """Deadlines are checked by `patrol` a few times a second, so that a request pays for no timer."""

    settings: ClassVar[Settings]
    _fed = 0  # bytes since the last reply
    _refused = _parsing = False
    _fresh: RequestResponseCycle | None = None  # parsed, and not started yet
    _phase: tuple[Any, ...] = ()
    _since = 0.0

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._corked: Any = _Corked(transport)

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        """While bytes are being parsed, wait for their end: the body may be among them."""
        cycle.transport = self._corked
        if self._parsing:
            self._fresh = cycle
            cycle.body = b""  # type: ignore[assignment]  # unlike a bytearray, this takes on a first chunk uncopied
        else:
            self._adopt(cycle.run_asgi(app))

    def _adopt(self, work: eager.Work) -> None:
        task = self.loop.create_task(work)
        task.add_done_callback(self.tasks.discard)
        self.tasks.add(task)

    def _in_head(self) -> bool:
        return self.scope is not None and (self.cycle is None or self.cycle.scope is not self.scope)

    def data_received(self, data: bytes) -> None:
        if self._refused:
            return
        self._fed += len(data)
        self._parsing = True
        super().data_received(data)
        cycle, self._fresh, self._parsing = self._fresh, None, False
        if self._fed > self.settings.max_header_bytes and self.scope is not None:
            self._check_head()
        if cycle is None:
            return
        if cycle.more_body:
            self._adopt(cycle.run_asgi(self.app))
        else:
            eager.run(cycle.run_asgi(self.app), self._adopt)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has sent its whole request may close its own side, and still wait for the reply."""
        cycle = self.cycle
        if cycle is None or cycle.more_body or cycle.response_complete or self._refused:
            return False
        cycle.keep_alive = False
        return True

    def _check_head(self) -> None:
        """An unfinished header line is inside the parser, so is known only by the bytes that it was fed."""
        limit = self.settings.max_header_bytes
        size = len(self.url) + sum([len(name) + len(value) + 4 for name, value in self.headers])
        unfinished = self._in_head() and (self.cycle is None or self.cycle.response_complete)
        endless = self._fed > 2 * self.settings.max_body_bytes + limit and not self.cycle.response_started
        if size > limit or len(self.headers) > _MOST_HEADERS or unfinished or endless:
            self._refuse(431, f"the headers are over the limit of {limit:,} bytes")

    def on_response_complete(self) -> None:
        self._fed = 0
        if self._corked.head:  # the reply to a HEAD request
            self._corked.write(b"")
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()
            self._unset_keepalive_if_required()
        else:
            self.server_state.total_requests += 1

    def patrol(self, now: float) -> None:
        cycle, settings = self.cycle, self.settings
        answering = cycle is not None and not cycle.response_complete
        if self._refused:
            phase, limit = "refused", _LINGER
        elif self.flow.write_paused or self.transport.is_closing():
            phase, limit = "reply", settings.body_timeout
        elif not answering and (cycle is None or self._in_head()):
            phase, limit = "headers", settings.header_timeout
        elif cycle.more_body and not self.pipeline:
            phase, limit = "body", settings.body_timeout
        else:
            phase, limit = ("work", float("inf")) if answering else ("idle", settings.idle_timeout)
        progress = self._fed // _PROGRESS if phase == "body" else cycle and cycle.expected_content_length
        if (state := (phase, cycle, progress)) != self._phase:
            self._phase, self._since = state, now
        elif now - self._since > limit:
            if phase in ("headers", "body") and self.scope is not None:
                self._refuse(408, f"the {phase} took longer than {limit:g} s to arrive")
            else:
                self.transport.abort()

    def _refuse(self, status: int, message: str) -> None:
        """Reply, and then read on for a moment, so that a client that is still sending gets to see why."""
        self._refused, cycle = True, self.cycle
        if self._in_head() or not cycle.response_started:
            body = failure(Refusal(status, message), self.url[:4].decode("latin-1")).body
            head = b"content-type: application/json\r\ncontent-length: %d\r\nconnection: close\r\n\r\n" % len(body)
            self.transport.write(STATUS_LINE[status] + head + body)
        if cycle is not None:
            cycle.disconnected = True
            cycle.message_event.set()
        self.flow.resume_reading()
        self.transport.write_eof()
