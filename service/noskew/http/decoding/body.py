"""Receives a request's body within the limits, and accounts for the memory that it holds."""

import zlib

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from noskew.errors import InvalidInput, TooLarge, shown
from noskew.http.capacity import Capacity
from noskew.http.failures import Refusal, busy

SMALL = 1 << 13  # a body up to this size is handled at once, unless its model is slow
_COPIES = 3  # a body, its values, and what is made on the way between them
_INFLATE_STEP = 1 << 20

Bytes = bytes | bytearray


class Lease:
    """One request's share of the bytes in flight."""

    __slots__ = ("capacity", "held", "settings", "unread")

    def __init__(self, capacity: Capacity) -> None:
        self.capacity, self.settings = capacity, capacity.settings
        self.held = 0
        self.unread = True  # more of the body is on its way

    def check(self, size: int) -> None:
        if size > self.capacity.free:
            if self.held + size > self.settings.max_inflight_bytes:
                limit = self.settings.max_inflight_bytes
                raise TooLarge(f"the request needs more memory than a worker may use ({limit:,} bytes)")
            raise busy()

    def take(self, size: int) -> None:
        self.check(size)
        self.capacity.free -= size
        self.held += size

    def give(self, size: int) -> None:
        self.capacity.free += size
        self.held -= size

    def _grow(self, body: bytearray, more: bytes, what: str) -> None:
        self._fit(len(body) + len(more), what)
        self.take(_COPIES * len(more))
        body += more

    def _fit(self, size: int, what: str) -> None:
        if size > self.settings.max_body_bytes:
            raise TooLarge(f"{what} is over the limit of {self.settings.max_body_bytes:,} bytes")

    async def read(self, receive: Receive, headers: dict[bytes, bytes]) -> Bytes:
        declared = int(headers.get(b"content-length", 0))
        if declared > SMALL or declared > self.settings.max_body_bytes:
            self._fit(declared, "the body")
            self.check(_COPIES * declared)
        body: Bytes = b""
        while self.unread:
            message = await receive()
            self.unread = message.get("more_body", False)
            if message["type"] != "http.request":
                raise ClientDisconnect
            if body or self.unread or not declared:
                self._grow(body := body if isinstance(body, bytearray) else bytearray(), message["body"], "the body")
            else:
                body = message["body"]
                if declared > SMALL:
                    self.take(_COPIES * declared)
        if b"content-encoding" in headers and (encoding := headers[b"content-encoding"].lower()) != b"identity":
            return await self._inflate(body, encoding)
        return body

    async def _inflate(self, packed: Bytes, encoding: bytes) -> bytearray:
        if encoding not in (b"gzip", b"deflate"):
            message = f"Content-Encoding {shown(encoding.decode('latin-1'))} is not supported"
            raise Refusal(415, message, (b"accept-encoding", b"gzip, deflate"))
        inflater, body = zlib.decompressobj(32 + zlib.MAX_WBITS), bytearray()
        try:
            for start in range(0, len(packed), _INFLATE_STEP):
                rest: Bytes = packed[start : start + _INFLATE_STEP]
                while rest and not inflater.unused_data:
                    if body:
                        await self.capacity.pace()
                    self._grow(body, inflater.decompress(rest, _INFLATE_STEP), "the inflated body")
                    rest = inflater.unconsumed_tail
                if inflater.eof and start + _INFLATE_STEP < len(packed):
                    raise zlib.error("more data follows its end")
            self._grow(body, inflater.flush(), "the inflated body")
            if not inflater.eof or inflater.unused_data:
                raise zlib.error("it is cut short, or more data follows its end")
        except zlib.error as error:
            raise InvalidInput(f"the body is not valid {encoding.decode()}: {error}", "invalid_encoding") from None
        return body
