"""Receives a request's body within the limits, and reserves the memory that it will take."""

import zlib

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from noskew.errors import InvalidInput, shown
from noskew.http.failures import Refusal
from noskew.serving.budget import Reservation
from noskew.serving.limits import over_limit

LIGHT_BODY_BYTES = 1 << 13  # a body up to this size is decoded without waiting for a turn
BODY_COPIES = 3  # a body, its values, and what is made on the way between them
_INFLATE_STEP = 1 << 20

Body = bytes | bytearray


async def read_body(
    receive: Receive, headers: dict[bytes, bytes], reservation: Reservation
) -> Body:
    """The body, inflated if it has a Content-Encoding."""
    declared = int(headers.get(b"content-length", 0))
    _check_size(declared, "the body", reservation)
    reservation.check(BODY_COPIES * declared)  # so that a client is refused before it sends
    body, has_more = bytearray(), True
    while has_more:
        message = await receive()
        if message["type"] != "http.request":
            raise ClientDisconnect
        _append(body, message["body"], "the body", reservation)
        has_more = message.get("more_body", False)
    encoding = headers.get(b"content-encoding", b"identity").lower()
    return body if encoding == b"identity" else await _inflate(body, encoding, reservation)


def _check_size(size: int, what: str, reservation: Reservation) -> None:
    limit = reservation.limits.max_body_bytes
    if size > limit:
        raise over_limit(f"{what} is over the limit of {limit:,} bytes", "max_body_bytes")


def _append(body: bytearray, chunk: bytes, what: str, reservation: Reservation) -> None:
    size = len(body) + len(chunk)
    _check_size(size, what, reservation)
    reservation.take(BODY_COPIES * len(chunk))
    body += chunk


async def _inflate(compressed: Body, encoding: bytes, reservation: Reservation) -> bytearray:
    if encoding not in (b"gzip", b"deflate"):
        message = f"Content-Encoding {shown(encoding.decode('latin-1'))} is not supported"
        raise Refusal(415, message, (b"accept-encoding", b"gzip, deflate"))
    inflater = zlib.decompressobj(32 + zlib.MAX_WBITS)  # which takes either header
    body, what = bytearray(), "the inflated body"
    try:
        for start in range(0, len(compressed), _INFLATE_STEP):
            rest: Body = compressed[start : start + _INFLATE_STEP]
            while rest and not inflater.unused_data:
                if body:
                    await reservation.pace()
                _append(body, inflater.decompress(rest, _INFLATE_STEP), what, reservation)
                rest = inflater.unconsumed_tail
            if inflater.eof and start + _INFLATE_STEP < len(compressed):
                raise zlib.error("more data follows its end")
        _append(body, inflater.flush(), what, reservation)
        if not inflater.eof or inflater.unused_data:
            raise zlib.error("it is cut short, or more data follows its end")
    except zlib.error as error:
        message = f"the body is not valid {encoding.decode()}: {error}"
        raise InvalidInput(message, "invalid_encoding") from None
    return body
