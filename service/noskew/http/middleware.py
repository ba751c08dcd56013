"""What every request through FastAPI gets: an id, the access check, a reservation and a count."""

import asyncio
import logging
from time import perf_counter

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from noskew.errors import NoskewError
from noskew.http.access import Access, client_request_id
from noskew.http.apis import error_reply
from noskew.http.failures import Refusal
from noskew.http.pages import for_browser
from noskew.http.replies import NO_SNIFF
from noskew.serving.budget import Busy, Reservation
from noskew.serving.record import CLIENT_LEFT, RequestRecord
from noskew.serving.service import Service

_CHUNK_BYTES = 1 << 18  # of a large reply, which is sent as fast as the client takes it

log = logging.getLogger("noskew")


def record_of(scope: Scope, access: Access) -> RequestRecord:
    """The request's record, which is made on the first call."""
    state = scope.setdefault("state", {})
    if "record" not in state:
        request_id = client_request_id(dict(scope["headers"])) or access.new_request_id()
        method, path = scope.get("method", ""), scope.get("path", "")
        state["record"] = RequestRecord([request_id], method, path, perf_counter())
    record: RequestRecord = state["record"]
    return record


class RequestMiddleware:
    def __init__(self, app: ASGIApp, service: Service, access: Access) -> None:
        self._app, self._service, self._access = app, service, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        record = record_of(scope, self._access)
        reservation = Reservation(self._service.budget, self._service.limits)
        scope["state"]["reservation"] = reservation
        exchange = _Exchange(receive, send, headers, record, reservation)
        try:
            self._access.check(record.path, headers)
            await self._app(scope, exchange.receive, exchange.send)
        except ClientDisconnect:
            pass
        except (Exception, asyncio.CancelledError) as error:
            reply = error_reply(_as_refusal(error, record), record.path)
            reply = for_browser(reply, record.path, headers)
            if not exchange.has_replied:
                await reply.as_response()(scope, exchange.receive, exchange.send)
        finally:
            reservation.release()
            if record.deployment is None and "route" in scope:
                record.route = scope["route"].path
            self._service.request_finished(record)
            record.scored = ()  # an idle connection keeps its last request's record


def _as_refusal(error: BaseException, record: RequestRecord) -> NoskewError:
    if isinstance(error, NoskewError):
        return error
    if isinstance(error, asyncio.CancelledError):  # by uvicorn, at the shutdown timeout
        return Refusal(503, "the server stopped before it had answered", (b"connection", b"close"))
    if isinstance(error, MemoryError):  # the process has a lower cap than the budget allows for
        return Busy()
    log.exception(
        "a request failed", extra={"fields": {"request_id": record.request_ids[0].decode()}}
    )
    return Refusal(500, "the server failed; its log has the cause")


class _Exchange:
    """One request's `receive` and `send`, which mark its reply and send it at the client's pace."""

    def __init__(
        self,
        receive: Receive,
        send: Send,
        headers: dict[bytes, bytes],
        record: RequestRecord,
        reservation: Reservation,
    ) -> None:
        self._receive, self._send = receive, send
        self._record, self._reservation = record, reservation
        has_body = b"transfer-encoding" in headers or int(headers.get(b"content-length", 0)) > 0
        self._body_is_unread = has_body
        self._expects_continue = b"expect" in headers
        self.has_replied = False

    async def receive(self) -> Message:
        message = await self._receive()
        self._body_is_unread = message.get("more_body", False)
        return message

    async def send(self, message: Message) -> None:
        if message["type"] == "http.response.start":
            await self._send(self._marked(message))
        elif self._body_is_unread or len(message.get("body", b"")) > _CHUNK_BYTES:
            await self._send_in_chunks(message)
        else:
            await self._send(message)

    def _marked(self, start: Message) -> Message:
        self.has_replied = True
        if self._record.status == CLIENT_LEFT:  # or else the connection has refused it already
            self._record.status = start["status"]
        headers = [*start["headers"], (b"x-request-id", self._record.request_ids[0]), NO_SNIFF]
        if self._body_is_unread and self._expects_continue:  # the client may never send that body
            headers.append((b"connection", b"close"))
        return {**start, "headers": headers}

    async def _send_in_chunks(self, message: Message) -> None:
        body = message.get("body", b"")
        kept_rows = sum(each.count * each.answers.bytes_per_row for each in self._record.scored)
        self._reservation.release(keep=len(body) + kept_rows)
        for start in range(0, len(body), _CHUNK_BYTES):
            chunk = body[start : start + _CHUNK_BYTES]
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
        if not message.get("more_body"):
            # Closing on a client that is still sending would reset it, and lose the reply.
            while self._body_is_unread:
                await self.receive()
            await self._send({"type": "http.response.body"})
