"""Answers plain predict requests straight from the socket, without ASGI, a task or FastAPI.

Like a fast decoder, the lane accepts or defers. It keeps a request's bytes until it has written the
reply, and to defer is to feed those bytes to uvicorn as if they had just arrived. So the lane writes
no error, and has no rules of its own for pipelining, deadlines or shutdown: it defers.
"""

from collections.abc import Callable
from functools import lru_cache
from time import perf_counter
from typing import Protocol

import httptools
from msgspec import Struct

from noskew.errors import NoskewError
from noskew.http.access import Access, client_request_id
from noskew.http.apis.endpoint import Endpoint, Endpoints
from noskew.http.decoding.body import BODY_COPIES, LIGHT_BODY_BYTES
from noskew.http.replies import NO_SNIFF, Header, ReplyEncoder
from noskew.http.server.settings import Settings
from noskew.predictor.answers import ScoredRows
from noskew.serving.batcher import Packed
from noskew.serving.budget import Reservation
from noskew.serving.record import RequestRecord
from noskew.serving.service import Service

_LONGEST_HEAD = 4096
_LONGEST_BODY = 1 << 18
_CACHED_HEADS = 1024
_DEFERRED_HEADERS = frozenset([b"transfer-encoding", b"content-encoding", b"expect", b"upgrade"])


class Connection(Protocol):
    """What the lane needs of a connection. Each of these calls ends the lane's part in a request."""

    def write_lane_reply(
        self, headers: bytes, request_id: bytes, body: bytes, keep_alive: bool
    ) -> None: ...

    def pass_to_app(self, data: bytes) -> None: ...


class Head(Struct, gc=False):
    """The head of a request that the lane may take."""

    url: bytes
    path: str
    headers: dict[bytes, bytes]
    length: int  # of the head
    body_length: int
    keep_alive: bool
    request_id: bytes | None


class _HeadParser:
    """Gathers what httptools finds in one head."""

    def __init__(self, head: bytes) -> None:
        self.url = b""
        self.headers: dict[bytes, bytes] = {}
        self.is_complete = self.keep_alive = False
        self._parser = httptools.HttpRequestParser(self)
        try:
            self._parser.feed_data(head)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.is_complete = False
        del self._parser  # which refers back to this object

    def on_url(self, url: bytes) -> None:
        self.url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.lower()] = value.rstrip(b" \t")

    def on_headers_complete(self) -> None:
        self.is_complete = True
        self.keep_alive = (
            self._parser.should_keep_alive() and self._parser.get_http_version() == "1.1"
        )


class FastLane:
    """One for each worker."""

    def __init__(
        self, service: Service, settings: Settings, access: Access, endpoints: Endpoints
    ) -> None:
        self.service, self.new_request_id = service, access.new_request_id
        self._access, self._endpoints = access, endpoints
        self._longest_head = min(_LONGEST_HEAD, settings.max_header_bytes // 2)
        self._longest_body = min(_LONGEST_BODY, settings.max_body_bytes)
        self._deferred_headers = _DEFERRED_HEADERS
        self._common_headers: tuple[Header, ...] = (NO_SNIFF,)
        if (
            settings.cors_origins
        ):  # the CORS middleware answers browsers, and marks all other replies
            self._deferred_headers |= {b"origin"}
            self._common_headers += ((b"vary", b"Origin"),)
        # Most clients send the same head again and again, and most replies have the same headers.
        self._read_head: Callable[[bytes], Head | None] = lru_cache(_CACHED_HEADS)(self._parse_head)
        self.header_lines = lru_cache(64)(self._render_headers)

    def accept(self, connection: Connection, data: bytes) -> "LaneRequest | None":
        """Take the request that these bytes begin, if it is a plain POST to a known predict route."""
        head_end = data.find(b"\r\n\r\n", 0, self._longest_head)
        head = self._read_head(data[: head_end + 4]) if head_end > 0 else None
        if head is None:
            return None
        endpoint = self._endpoints.by_url.get(head.url)
        return None if endpoint is None else LaneRequest(self, connection, head, endpoint)

    def _parse_head(self, head: bytes) -> Head | None:
        if not head.startswith(b"POST "):
            return None
        parsed = _HeadParser(head)
        headers = parsed.headers
        if not parsed.is_complete or not self._deferred_headers.isdisjoint(headers):
            return None
        body_length = int(headers.get(b"content-length", 0))
        if not 0 < body_length <= self._longest_body or not self._access.allows(headers):
            return None
        path = parsed.url.partition(b"?")[0].decode("latin-1")
        request_id = client_request_id(headers)
        return Head(
            parsed.url, path, headers, len(head), body_length, parsed.keep_alive, request_id
        )

    def _render_headers(self, headers: tuple[Header, ...]) -> bytes:
        return b"".join([b"%b: %b\r\n" % header for header in (*headers, *self._common_headers)])


class LaneRequest:
    """One request in the lane: `receive`, then `_decode`, then the batcher calls `deliver`."""

    __slots__ = (
        "_connection", "_data", "_encoder", "_endpoint", "_head", "_lane", "_reservation", "_started",
        "cancelled", "is_receiving", "row_count", "values",
    )  # fmt: skip
    values: Packed
    row_count: int
    _encoder: ReplyEncoder

    def __init__(
        self, lane: FastLane, connection: Connection, head: Head, endpoint: Endpoint
    ) -> None:
        self._lane, self._connection, self._head, self._endpoint = lane, connection, head, endpoint
        self._started = perf_counter()
        self._data = b""  # all that the connection has received of this request
        self._reservation: Reservation | None = None
        self.is_receiving, self.cancelled = True, False

    def receive(self, data: bytes) -> None:
        self._data += data
        head = self._head
        missing = head.length + head.body_length - len(self._data)
        is_light = head.body_length <= LIGHT_BODY_BYTES
        if missing < 0 or not (is_light or self._reserve(len(data))):
            self.defer()  # another request follows this one, or the worker's memory is taken
        elif missing == 0:
            self.is_receiving = False
            if is_light:
                self._decode()
            else:
                self._lane.service.budget.pacer.call_in_turn(self._decode)

    def _reserve(self, size: int) -> bool:
        if self._reservation is None:
            self._reservation = Reservation(self._lane.service.budget, self._endpoint.model.limits)
        try:
            self._reservation.take(BODY_COPIES * size)
        except NoskewError:
            return False
        return True

    def _decode(self) -> None:
        if self.cancelled:
            return
        head, model = self._head, self._endpoint.model
        try:
            decoded = self._endpoint.try_decode(self._data[head.length :], head.headers)
        except Exception as error:
            return self.fail(error)
        if decoded is None:
            return self.defer()
        self.values, self._encoder = decoded
        self.row_count = row_count = len(self.values) // (8 * model.width)
        if row_count > model.runner.slice_rows or row_count > model.limits.max_rows:
            return self.defer()
        model.batcher_for(row_count).submit(self)

    def deliver(self, scored: ScoredRows) -> None:
        if scored.answers.errors and scored.errors():
            return self.defer()
        try:
            reply = self._encoder.encode(scored)
        except Exception as error:
            return self.fail(error)
        lane, record = self._lane, self._record()
        header_lines = lane.header_lines(reply.headers)
        self._connection.write_lane_reply(
            header_lines, record.request_id, reply.body, self._head.keep_alive
        )
        record.status, record.scored = reply.status, (scored,)
        if self._reservation:
            self._reservation.release()
        lane.service.stats.count("fast_lane_requests")
        lane.service.request_finished(record)

    def fail(self, error: Exception) -> None:
        """FastAPI will meet the same fault, and will log and answer it."""
        self.defer()

    def defer(self) -> None:
        self._cancel()
        self._connection.pass_to_app(self._data)

    def client_left(self) -> None:
        self._cancel()
        self._lane.service.request_finished(self._record())

    def _cancel(self) -> None:
        self.cancelled = True
        if self._reservation:
            self._reservation.release()

    def _record(self) -> RequestRecord:
        head, endpoint = self._head, self._endpoint
        request_id = head.request_id or self._lane.new_request_id()
        return RequestRecord(
            request_id, "POST", head.path, self._started, endpoint.route, endpoint.model
        )
