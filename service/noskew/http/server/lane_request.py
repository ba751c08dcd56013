"""A request that the fast lane has accepted, until it is answered or deferred."""

import asyncio
from typing import Protocol

from msgspec import Struct

from noskew.http.apis.endpoint import Endpoint
from noskew.http.server.lane_heads import Head
from noskew.serving.budget import Reservation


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
