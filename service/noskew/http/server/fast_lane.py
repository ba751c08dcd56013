"""Answers plain predict requests straight from the socket, without ASGI, a task or FastAPI.

Like a fast decoder, the lane accepts or defers. It keeps a request's bytes until it has written
the reply, and to defer is to feed those bytes to uvicorn as if they had just arrived. So the lane
writes no error, and has no rules of its own for pipelining, deadlines or shutdown: it defers.

A request passes through `FastLane.accept`, `FastLane._decode`, the batcher, and `Group.deliver`.
"""

import asyncio
from collections import deque
from functools import partial
from time import perf_counter

from uvicorn.server import ServerState

from noskew.errors import NoskewError
from noskew.http.access import Access
from noskew.http.apis.endpoint import Endpoints
from noskew.http.decoding.body import BODY_COPIES, LIGHT_BODY_BYTES
from noskew.http.server.lane_bundles import Bundle, bundles_of, decode
from noskew.http.server.lane_groups import Group, ReplyWriter, groups_of
from noskew.http.server.lane_heads import HeadReader
from noskew.http.server.lane_request import LaneConnection, LaneRequest
from noskew.http.server.settings import Settings
from noskew.serving.budget import Reservation
from noskew.serving.pacing import HEAVY_SECONDS
from noskew.serving.record import CLIENT_LEFT
from noskew.serving.service import Service

_LONGEST_HEAD = 4096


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
        self._service, self._endpoints = service, endpoints
        self._heads = HeadReader(settings, access)
        self._writer = ReplyWriter(service, settings, server_state)
        self._new_request_id = access.new_request_id
        self._longest_head = min(_LONGEST_HEAD, settings.max_header_bytes // 2)
        self._light: list[LaneRequest] = []  # requests that wait for the next turn of the loop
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
            self._queue_light(request)
        else:
            self._continue(request, len(data))
        return True

    def receive_more(self, request: LaneRequest, data: bytes) -> None:
        request.data += data
        self._continue(request, len(data))

    def client_left(self, request: LaneRequest) -> None:
        request.leave_lane()
        self._writer.finish([request], CLIENT_LEFT)

    def _continue(self, request: LaneRequest, new_bytes: int) -> None:
        is_light = request.head.body_length <= LIGHT_BODY_BYTES
        if request.missing_bytes < 0 or not (is_light or self._reserve(request, new_bytes)):
            request.defer()  # another request follows this one, or the worker's memory is taken
        elif request.missing_bytes == 0 and is_light:
            self._queue_light(request)
        elif request.missing_bytes == 0:
            self._queue_heavy(request)

    def _reserve(self, request: LaneRequest, size: int) -> bool:
        if request.reservation is None:
            request.reservation = Reservation(self._service.budget, request.endpoint.model.limits)
        try:
            request.reservation.take(BODY_COPIES * size)
        except NoskewError:
            return False
        return True

    def _queue_light(self, request: LaneRequest) -> None:
        """Requests are decoded together once all sockets are read, which is faster than singly."""
        if not self._light:
            asyncio.get_running_loop().call_soon(self._decode_light)
        self._light.append(request)

    def _decode_light(self, has_waited_a_turn: bool = False) -> None:
        if len(self._light) > 1 and not has_waited_a_turn:
            # Under load, more have arrived while these were read, and can share their batch.
            asyncio.get_running_loop().call_soon(self._decode_light, True)
            return
        requests, self._light = self._light, []
        self._decode(bundles_of(requests))

    def _queue_heavy(self, request: LaneRequest) -> None:
        """Heavy requests that wait for the pacer together can also share a batch."""
        if not self._heavy:
            self._service.budget.pacer.call_in_turn(self._decode_heavy)
        self._heavy.append(request)

    def _decode_heavy(self) -> None:
        requests, self._heavy = self._heavy, []
        self._decode(bundles_of(requests))

    def _decode(self, bundles: deque[Bundle]) -> None:
        """Decode as many bundles as one turn has time for, and give their rows to the batchers."""
        groups: list[Group] = []
        end_of_turn = perf_counter() + HEAVY_SECONDS
        while bundles and perf_counter() < end_of_turn:
            for requests, decoded, encoder in decode(bundles.popleft()):
                groups += groups_of(requests, decoded, encoder, self._writer)
        if bundles:  # many light requests are heavy work too
            self._service.budget.pacer.call_in_turn(partial(self._decode, bundles))
        for group in groups:
            group.submit()
        for batcher in {group.batcher for group in groups}:
            batcher.flush()
