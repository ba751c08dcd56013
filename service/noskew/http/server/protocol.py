"""One connection: uvicorn's httptools protocol, with the fast lane before it and limits around it.

This extends a class that is internal to uvicorn, which is therefore pinned to one minor version.
"""

import asyncio
import socket
from typing import Any

import httptools
from fastapi import FastAPI
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import (
    STATUS_LINE,
    HttpToolsProtocol,
    RequestResponseCycle,
)

from noskew.http.apis import error_reply
from noskew.http.failures import Refusal
from noskew.http.middleware import record_of
from noskew.http.replies import NO_SNIFF, header_lines
from noskew.http.server.deadlines import PROGRESS_BYTES, Deadline, Phase
from noskew.http.server.fast_lane import FastLane
from noskew.http.server.lane_request import LaneRequest
from noskew.http.server.settings import Settings

_MOST_HEADERS = 1000


class Connection(HttpToolsProtocol):
    def __init__(self, api: FastAPI, lane: FastLane | None, **uvicorn_arguments: Any) -> None:
        super().__init__(**uvicorn_arguments)
        self._state = api.state
        self._settings: Settings = api.state.settings
        self._lane = lane
        self.lane_request: LaneRequest | None = None
        self._lane_requests = 0
        self._uvicorn_has_request = False  # from its first byte until its reply
        self._answering: RequestResponseCycle | None = None  # self.cycle is the last one parsed
        self._in_head = self._in_body = False  # where uvicorn's parser stands
        self._request_bytes = 0  # of the request being parsed, but for the packet in which it began
        self._refused = self._client_closed_its_side = False
        self._deadline = Deadline(self._settings)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = _FlowControl(transport, self)

    # Bytes go to the fast lane, or else to uvicorn's parser and on to FastAPI.

    def data_received(self, data: bytes) -> None:
        if self._lane is None:
            self.pass_to_app(data)
        elif self.lane_request is not None:
            self._lane.receive_more(self.lane_request, data)
        elif (
            not self._uvicorn_has_request
            and not self.flow.write_paused
            and self._lane.accept(self, data)
        ):
            self._lane_requests += 1
        else:
            self.pass_to_app(data)

    def pass_to_app(self, data: bytes) -> None:
        self._uvicorn_has_request = True
        while data and not self._refused:
            self._request_bytes += len(data)
            try:
                self.parser.feed_data(data)
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserError:
                self._refuse(400, "this is not a valid HTTP request")
            else:
                return self._check_size()

    def _leave_lane(self) -> None:
        if self.lane_request is not None:
            self.lane_request.defer()

    # The parser's callbacks

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._in_head, self._request_bytes = True, 0

    def on_headers_complete(self) -> None:
        self._check_size(whole_head=True)
        if not (self._refused or self.parser.should_upgrade()):
            super().on_headers_complete()
            self._in_head, self._in_body = False, True

    def on_body(self, body: bytes) -> None:
        if not self._refused:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if self._in_body and not self._refused:
            super().on_message_complete()
            self._in_body = False

    def _decline_upgrade(self) -> bytes:
        """The head again without its offer of HTTP/2, which makes httptools skip the body."""
        method, version = self.parser.get_method(), self.parser.get_http_version().encode()
        if method == b"CONNECT":
            self._refuse(400, "this server is no proxy")
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn does
        lines = [b"%b: %b" % header for header in self.headers if header[0] != b"upgrade"]
        return b"\r\n".join([b"%b %b HTTP/%b" % (method, self.url, version), *lines, b"", b""])

    def _start_asgi_task(self, cycle: RequestResponseCycle, app: Any) -> None:
        self._answering = cycle
        super()._start_asgi_task(cycle, app)

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unset_keepalive_if_required()  # check_deadlines closes idle connections
        if not self.transport.is_closing():
            self.flow.resume_reading()
        is_parsing = self._in_head or self._in_body or self._refused
        self._uvicorn_has_request = is_parsing or not self.cycle.response_complete

    # The end of a connection

    def shutdown(self) -> None:
        self._leave_lane()
        super().shutdown()

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may close its own side after its request, and still wait for the reply."""
        self._leave_lane()
        cycle = self.cycle
        if cycle is None or cycle.more_body or cycle.response_complete or self._refused:
            return False
        cycle.keep_alive = False
        is_waiting = cycle is self._answering and not cycle.response_started
        if is_waiting and not self._client_closed_its_side:  # each resumed read finds the end again
            # A client that has left looks the same, but answers any further byte with a reset.
            self._client_closed_its_side = True
            cycle.transport = _FirstByteSent(self.transport)  # type: ignore[assignment]
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        if self._lane is not None and self.lane_request is not None:
            self._lane.client_left(self.lane_request)
        # uvicorn tells only the last of several pipelined requests.
        self._disconnect(self._answering)
        super().connection_lost(exc)

    @staticmethod
    def _disconnect(cycle: RequestResponseCycle | None) -> None:
        if cycle is not None and not cycle.response_complete:
            cycle.disconnected = True
            cycle.message_event.set()

    # Limits

    def _check_size(self, whole_head: bool = False) -> None:
        """The parser hides an unfinished header line, so its size is that of the bytes fed."""
        limit = self._settings.max_header_bytes
        if not (whole_head or self._request_bytes > limit) or not (self._in_head or self._in_body):
            return
        size = len(self.url) + sum([len(name) + len(value) + 4 for name, value in self.headers])
        head_never_ends = self._in_head and not whole_head
        # A chunked body may end in header lines too.
        longest_request = 2 * self._settings.max_body_bytes + limit
        trailer_never_ends = self._in_body and self._request_bytes > longest_request
        is_endless = head_never_ends or (trailer_never_ends and not self.cycle.response_started)
        if size > limit or len(self.headers) > _MOST_HEADERS or is_endless:
            self._refuse(
                431, f"the headers are over the limit of {limit:,} bytes (NOSKEW_MAX_HEADER_BYTES)"
            )

    def check_deadlines(self, now: float) -> None:
        """The server calls this a few times a second, so that no request pays for a timer."""
        if self.lane_request is not None and self.lane_request.missing_bytes:
            self._leave_lane()
        phase = self._phase()
        if self._deadline.has_passed(phase, self._progress(phase), now):
            if phase in ("headers", "body") and (self._in_head or self._in_body):
                self._refuse(
                    408,
                    f"the {phase} took longer than {self._deadline.seconds[phase]:g} s to arrive",
                )
            else:
                self.transport.abort()
        elif self._client_closed_its_side and self._was_reset():
            self.transport.abort()

    def _phase(self) -> Phase:
        is_answering = self.cycle is not None and not self.cycle.response_complete
        if self.flow.write_paused or self.transport.is_closing():
            return "reply"
        if self._refused:
            return "work" if is_answering and not self.cycle.disconnected else "refused"
        if self._in_body and not self.pipeline:
            return "body"
        if is_answering or self.lane_request is not None:
            return "work"
        has_had_request = self.cycle is not None or self._lane_requests > 0
        return "idle" if has_had_request and not self._in_head else "headers"

    def _progress(self, phase: Phase) -> object:
        """A value that changes whenever the phase has earned a new deadline."""
        if phase == "body":
            return self.cycle, self._request_bytes // PROGRESS_BYTES
        unsent_bytes = self._answering and self._answering.expected_content_length
        return self._answering, unsent_bytes, self._lane_requests

    def _was_reset(self) -> bool:
        connection = self.transport.get_extra_info("socket")
        return (
            connection is not None
            and connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) != 0
        )

    def _refuse(self, status: int, message: str) -> None:
        """Answer a request that FastAPI cannot, and read no further request."""
        if self._refused:
            return
        self._refused = True
        if not (self._in_head or self._in_body):
            super().on_message_begin()  # these bytes began no request, so they have no scope yet
        record = record_of(self.scope, self._state.access)  # type: ignore[arg-type]
        if self._in_body and self.pipeline:  # its task has not started, and now never will
            self.pipeline.popleft()
            self.cycle = self.pipeline[0][0] if self.pipeline else self._answering  # type: ignore[assignment]
            self._in_body = False
        has_replied = self._in_body and self.cycle.response_started
        if not has_replied:
            record.status = status
        if self._in_body:
            self._disconnect(self.cycle)  # which ends its task, where it is counted
        else:
            self._state.service.request_finished(record)
            if self.cycle is not None and not self.cycle.response_complete:
                self.cycle.keep_alive = False  # earlier requests are answered, and this one is not
                return
        if not has_replied:
            self._write_refusal(Refusal(status, message), record.request_ids[0])
        # Reading goes on for a moment, so that a client that is still sending sees the reply.
        self.flow.resume_reading()
        self.transport.write_eof()

    def _write_refusal(self, refusal: Refusal, request_id: bytes) -> None:
        reply = error_reply(refusal, self.url[:200].decode("latin-1"))
        headers = (
            *reply.headers,
            NO_SNIFF,
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", request_id),
            (b"connection", b"close"),
        )
        self.transport.write(
            STATUS_LINE[reply.status] + header_lines(headers) + b"\r\n" + reply.body
        )


class _FlowControl(FlowControl):
    """Reads nothing while pipelined requests wait. uvicorn would read on, without bound."""

    def __init__(self, transport: asyncio.Transport, protocol: Connection) -> None:
        super().__init__(transport)
        self._pipeline = protocol.pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class _FirstByteSent:
    """Sends the H of "HTTP/1.1" now, and stands in for the transport that sends the rest."""

    def __init__(self, transport: asyncio.Transport) -> None:
        transport.write(b"H")
        self._transport, self._bytes_to_skip = transport, 1
        self.close, self.is_closing = transport.close, transport.is_closing

    def write(self, data: bytes) -> None:
        self._transport.write(data[self._bytes_to_skip :])
        self._bytes_to_skip = 0
