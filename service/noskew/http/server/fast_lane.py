"""Answers plain predict requests straight from the socket, without ASGI, a task or FastAPI.

Like a fast decoder, the lane accepts or defers. It keeps a request's bytes until it has written
the reply, and to defer is to feed those bytes to uvicorn as if they had just arrived. So the lane
writes no error, and has no rules of its own for pipelining, deadlines or shutdown: it defers.

A request passes through `FastLane.accept`, `FastLane._decode`, the batcher, and `_Group.deliver`.
"""

import asyncio
from time import perf_counter
from typing import Protocol

from msgspec import Struct
from uvicorn.server import ServerState

from noskew.errors import NoskewError
from noskew.http.access import Access
from noskew.http.apis.endpoint import Endpoint, Endpoints
from noskew.http.decoding.body import BODY_COPIES, LIGHT_BODY_BYTES
from noskew.http.replies import NO_SNIFF, Header, ReplyEncoder, RowTags, header_lines
from noskew.http.server.lane_heads import Head, HeadReader
from noskew.http.server.settings import Settings
from noskew.serving.budget import Reservation
from noskew.serving.pacing import HEAVY_SECONDS
from noskew.serving.packed import Packed, join_cells, join_ids
from noskew.serving.record import CLIENT_LEFT, RequestRecord
from noskew.serving.scored import ScoredRows
from noskew.serving.service import Service

_LONGEST_HEAD = 4096
_KEEP_ALIVE_REPLY = b"%bcontent-length: %d\r\nx-request-id: %b\r\n\r\n%b"
_CLOSING_REPLY = b"%bcontent-length: %d\r\nx-request-id: %b\r\nconnection: close\r\n\r\n%b"


class LaneConnection(Protocol):
    transport: asyncio.Transport
    lane_request: "LaneRequest | None"  # the lane's part in a request ends when this is reset

    def pass_to_app(self, data: bytes) -> None: ...


class LaneRequest(Struct, eq=False):
    connection: LaneConnection
    head: Head
    endpoint: Endpoint
    request_id: bytes
    started: float
    data: bytes  # all that has arrived of it
    body_start: int
    reservation: Reservation | None = None

    @property
    def missing_bytes(self) -> int:
        return self.body_start + self.head.body_length - len(self.data)

    def is_in_lane(self) -> bool:
        return self.connection.lane_request is self

    def leave_lane(self) -> None:
        self.connection.lane_request = None
        if self.reservation:
            self.reservation.release()

    def defer(self) -> None:
        if self.is_in_lane():
            self.leave_lane()
            self.connection.pass_to_app(self.data)


class FastLane:
    """One for each worker."""

    def __init__(
        self,
        service: Service,
        settings: Settings,
        access: Access,
        endpoints: Endpoints,
        server_state: ServerState,
    ) -> None:
        self.service = service
        self._endpoints, self._server_state = endpoints, server_state
        self._heads = HeadReader(settings, access)
        self._new_request_id = access.new_request_id
        self._longest_head = min(_LONGEST_HEAD, settings.max_header_bytes // 2)
        self._common_headers: tuple[Header, ...] = (NO_SNIFF,)
        if settings.cors_origins:  # as the CORS middleware marks replies to other clients
            self._common_headers += ((b"vary", b"Origin"),)
        self._arrived: list[LaneRequest] = []  # light requests of this turn of the loop
        self._heavy: list[LaneRequest] = []  # those that wait for the pacer

    def accept(self, connection: LaneConnection, data: bytes) -> bool:
        """Take the request that these bytes begin, if it is a plain POST to a known predict URL."""
        body_start = data.find(b"\r\n\r\n", 0, self._longest_head) + 4
        head, request_id = self._heads.known.get(data[:body_start]), None
        if head is None:
            head, request_id = self._heads.read(data[:body_start])
            if head is None:
                return False
        endpoint = self._endpoints.by_url.get(head.url)
        if endpoint is None:
            return False
        request_id = request_id or self._new_request_id()
        request = connection.lane_request = LaneRequest(
            connection, head, endpoint, request_id, perf_counter(), data, body_start
        )
        if len(data) - body_start == head.body_length <= LIGHT_BODY_BYTES:
            self._decode_this_turn(request)
        else:
            self._continue(request, len(data))
        return True

    def receive_more(self, request: LaneRequest, data: bytes) -> None:
        request.data += data
        self._continue(request, len(data))

    def client_left(self, request: LaneRequest) -> None:
        request.leave_lane()
        self.finish([request], CLIENT_LEFT)

    def _continue(self, request: LaneRequest, new_bytes: int) -> None:
        is_light = request.head.body_length <= LIGHT_BODY_BYTES
        if request.missing_bytes < 0 or not (is_light or self._reserve(request, new_bytes)):
            request.defer()  # another request follows this one, or the worker's memory is taken
        elif request.missing_bytes == 0 and is_light:
            self._decode_this_turn(request)
        elif request.missing_bytes == 0:
            self._decode_in_turn([request])

    def _reserve(self, request: LaneRequest, size: int) -> bool:
        if request.reservation is None:
            request.reservation = Reservation(self.service.budget, request.endpoint.model.limits)
        try:
            request.reservation.take(BODY_COPIES * size)
        except NoskewError:
            return False
        return True

    def _decode_this_turn(self, request: LaneRequest) -> None:
        """Requests are decoded together once all sockets are read, which is faster than singly."""
        if not self._arrived:
            asyncio.get_running_loop().call_soon(self._decode_arrived)
        self._arrived.append(request)

    def _decode_arrived(self, has_waited_a_turn: bool = False) -> None:
        if len(self._arrived) > 1 and not has_waited_a_turn:
            # Under load, more have arrived while these were read, and can share their batch.
            asyncio.get_running_loop().call_soon(self._decode_arrived, True)
            return
        requests, self._arrived = self._arrived, []
        self._decode(requests)

    def _decode_in_turn(self, requests: list[LaneRequest]) -> None:
        """Heavy requests that wait for the pacer together can also share a batch."""
        if not self._heavy:
            self.service.budget.pacer.call_in_turn(self._decode_heavy)
        self._heavy += requests

    def _decode_heavy(self) -> None:
        requests, self._heavy = self._heavy, []
        self._decode(requests)

    def _decode(self, requests: list[LaneRequest]) -> None:
        """Decode the requests, and give them to their models' batchers in groups of like ones."""
        groups: list[_Group] = []
        open_groups: dict[tuple[bytes, ReplyEncoder, int], _Group] = {}
        end_of_turn = perf_counter() + HEAVY_SECONDS
        for index, request in enumerate(requests):
            if index and perf_counter() > end_of_turn:  # many light requests are heavy work too
                self._decode_in_turn(requests[index:])
                break
            if not request.is_in_lane():
                continue
            head = request.head
            try:
                decoded = request.endpoint.try_decode(
                    request.data[request.body_start :], head.headers
                )
            except Exception:  # FastAPI will meet the same fault, and will log and answer it
                decoded = None
            if decoded is None:
                request.defer()
                continue
            rows, encoder = decoded
            key = head.url, encoder, len(rows.values)
            group = open_groups.get(key)
            if group is None or len(group.requests) >= group.capacity:
                group = open_groups[key] = _Group(self, request.endpoint, encoder, len(rows.values))
                groups.append(group)
            group.requests.append(request)
            group.pieces.append(rows)
        for group in groups:
            group.submit()
        for batcher in {group.batcher for group in groups}:
            batcher.flush()

    def reply_start(self, headers: tuple[Header, ...]) -> bytes:
        date = self._server_state.default_headers
        return b"HTTP/1.1 200 OK\r\n" + header_lines([*date, *headers, *self._common_headers])

    def finish(self, requests: list[LaneRequest], status: int, *scored: ScoredRows) -> None:
        first, request_ids = requests[0], [request.request_id for request in requests]
        path = first.head.url.partition(b"?")[0].decode("latin-1")
        route, deployment = first.endpoint.route, first.endpoint.deployment
        record = RequestRecord(
            request_ids, "POST", path, first.started, route, deployment, scored, status
        )
        if self.service.on_finished:
            record.headers = [request.head.headers for request in requests]
        self.service.request_finished(record)


class _Group:
    """Requests with the same URL, encoder and number of rows. The batcher takes them as one."""

    def __init__(
        self, lane: FastLane, endpoint: Endpoint, encoder: ReplyEncoder, size: int
    ) -> None:
        self._lane, self._model, self._encoder = lane, endpoint.model, encoder
        self._deployment, self._canary = endpoint.deployment, endpoint.deployment.canary
        self._rows_each = size // (8 * self._model.width)  # of float64 values
        self.capacity = self._model.runner.slice_rows // self._rows_each
        self.batcher = self._model.batcher_for(self._rows_each)
        self.requests: list[LaneRequest] = []
        self.pieces: list[Packed] = []  # each request's rows

    def submit(self) -> None:
        is_one_slice = self._model.runner.fits_one_slice(self._rows_each)
        if not is_one_slice or self._rows_each > self._model.limits.max_rows:
            return self._defer_all()  # FastAPI slices and cancels long work, and writes refusals
        self.row_count = self._rows_each * len(self.requests)
        if self._canary and not self._canary.model.runner.is_short(self.row_count):
            return self._defer_all()  # the lane can only wait for the live version
        values = [piece.values for piece in self.pieces]
        self.values = values[0] if len(values) == 1 else b"".join(values)
        self.batcher.submit(self)

    @property
    def cancelled(self) -> bool:
        return not any(map(LaneRequest.is_in_lane, self.requests))

    def fail(self, error: Exception) -> None:
        self._defer_all()  # FastAPI will meet the same fault, and will log and answer it

    def _defer_all(self) -> None:
        for request in self.requests:
            request.defer()

    def _completed(self, scored: ScoredRows) -> ScoredRows:
        """With the rows' ids, and with the canary's answers to its share of them."""
        scored.ids = join_ids(self.pieces, self._rows_each)
        if self._deployment.keeps_rows:
            whole = Packed(self.values, join_cells(self.pieces), scored.ids)
            scored.sent = whole.unpack(self._model.width)
        canary = self._canary
        rows = canary.its_rows(scored, [canary.draw() for _ in self.requests]) if canary else None
        return canary.answer_now(scored, rows) if canary and rows else scored

    def deliver(self, scored: ScoredRows) -> None:
        lane = self._lane
        try:
            scored = self._completed(scored)
            answers = scored.alone()
            for row in answers.refused():
                self.requests[row // self._rows_each].defer()
            tags = RowTags(scored.ids, scored.versions) if scored.ids or scored.versions else None
            replies = self._encoder.encode_each(answers, self._rows_each, tags)
        except Exception as error:
            return self.fail(error)
        answered = []
        headers, start, keep_alive = None, b"", not lane.service.draining
        for request, reply in zip(self.requests, replies, strict=True):
            if not request.is_in_lane():
                continue
            request.leave_lane()
            if reply.headers != headers:
                headers, start = reply.headers, lane.reply_start(reply.headers)
            transport, fields = (
                request.connection.transport,
                (start, len(reply.body), request.request_id, reply.body),
            )
            if keep_alive and request.head.keep_alive:
                transport.write(_KEEP_ALIVE_REPLY % fields)
            else:
                transport.write(_CLOSING_REPLY % fields)
                transport.close()
            answered.append(request)
        self._count(answered, scored)

    def _count(self, answered: list[LaneRequest], scored: ScoredRows) -> None:
        self._lane.service.stats.count("fast_lane_requests", amount=len(answered))
        if len(answered) == len(self.requests):
            return self._lane.finish(answered, 200, scored)
        for request in answered:
            start = self._rows_each * self.requests.index(request)
            self._lane.finish([request], 200, scored.section(start, self._rows_each))
