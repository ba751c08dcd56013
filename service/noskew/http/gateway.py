"""The ASGI entry: every request's id, key and counts, and the routes that predict.

Those routes are answered here, because FastAPI's work per request costs three times a prediction.
All others go on to FastAPI.
"""

import asyncio
import hmac
import itertools
import logging
import os
import re
from time import perf_counter
from urllib.parse import parse_qs

from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from noskew.errors import NoskewError, NotFound
from noskew.http.apis import native, tfserving, v2
from noskew.http.decoding.body import Bytes, Lease
from noskew.http.failures import Refusal, Reply, busy, failure
from noskew.http.scoring import Endpoint, Request
from noskew.http.service import Service
from noskew.predictor.predictor import Predictor

_ROUTE = re.compile(
    r"(?P<api>|/v1|/v2)/models/(?P<name>[^/:]+)"
    r"(?:/versions/(?P<version>[^/:]+)|/labels/(?P<label>[^/:]+))?(?P<verb>[/:][a-z]+)"
)
_ENDPOINTS: dict[str, type[Endpoint]] = {
    "/models/{name}/predict": native.Predict,
    "/models/{name}/explain": native.Explain,
    "/v1/models/{name}:predict": tfserving.Predict,
    "/v1/models/{name}:regress": tfserving.Regress,
    "/v1/models/{name}:classify": tfserving.Classify,
    "/v1/models/{name}:explain": tfserving.Explain,
    "/v2/models/{name}/infer": v2.Infer,
}
# The pages are empty shells, which ask for the key before they show anything.
_OPEN = re.compile(r"/|/docs|/static/[\w.-]+|(?:/v2)?/health/(?:live|ready)")
_REQUEST_ID = re.compile(rb"[\w.:/+=-]{1,128}")
_QUICK = 1 << 18  # the largest body that a fast decoder is given whole
_SEND_AT_ONCE = 1 << 18
_CACHED_ROUTES = 1000

log = logging.getLogger("noskew")


def _template(match: re.Match[str]) -> str:
    return f"{match['api']}/models/{{name}}{match['verb']}"


class Gateway:
    def __init__(self, service: Service, others: ASGIApp) -> None:
        self._service, self._others, self._traffic = service, others, service.traffic
        self._capacity = service.capacity
        self._key = service.settings.api_key.encode()
        self._access_log = service.settings.access_log
        self._ids = map((os.urandom(6).hex().encode() + b"-%x").__mod__, itertools.count(1))
        self._routes: dict[str, tuple[str, Endpoint]] = {}  # by path and query
        self._endpoints: dict[tuple[str, Predictor], Endpoint] = {}
        service.on_change = self._forget

    @staticmethod
    def serves(path: str) -> bool:
        return (match := _ROUTE.fullmatch(path)) is not None and _template(match) in _ENDPOINTS

    def _forget(self) -> None:
        self._routes, self._endpoints = {}, {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._others(scope, receive, send)
        started, path, headers = perf_counter(), scope["path"], dict(scope["headers"])
        identity = headers.get(b"x-request-id")
        if identity is None or not _REQUEST_ID.fullmatch(identity):
            identity = next(self._ids)
        lease, route, model, status = Lease(self._capacity), "other", "", 499
        body: Bytes = b""
        try:
            try:
                if self._key:
                    self._authorise(path, headers)
                found = None
                if scope["method"] == "POST":
                    key = f"{path}\0{scope['query_string']}" if scope["query_string"] else path
                    found = self._routes.get(key) or await self._resolve(scope, key)
                if found is None:
                    status = await self._delegate(scope, receive, send, identity)
                    route = getattr(scope.get("route"), "path", route)
                    return
                route, endpoint = found
                model = endpoint.predictor.name
                body = await lease.read(receive, headers)
                if len(body) > endpoint.scorer.light_bytes:
                    await self._capacity.admission()
                if len(body) > _QUICK or not (quick := endpoint.quick(bytes(body), headers)):
                    reply = await endpoint.careful(Request(body, headers, lease))
                else:
                    reply = await endpoint.scorer.merge(*quick, lease)
            except NoskewError as error:
                reply = failure(error, path, native.is_one_record(body))
            except MemoryError:  # under a cap that is lower than the budget allows for
                reply = failure(busy(), path)
            except ClientDisconnect:
                return
            except Exception:
                log.exception("a request failed", extra={"fields": {"request_id": identity.decode()}})
                reply = failure(Refusal(500, "the server failed; its log has the cause"), path)
            status, sent, data = reply.status, reply.headers, reply.body
            sent += (b"content-length", b"%d" % len(data)), (b"x-request-id", identity)
            if lease.unread or len(data) > _SEND_AT_ONCE:
                body = b""
                await self._send_slowly(reply, headers, lease, receive, send)
            else:
                await send({"type": "http.response.start", "status": status, "headers": sent})
                await send({"type": "http.response.body", "body": data})
        finally:
            self._capacity.free += lease.held
            seconds = perf_counter() - started
            self._traffic.request(route, model, status, seconds)
            if self._access_log:
                fields = {"request_id": identity.decode(), "method": scope["method"], "path": path[:300]}
                log.info("request", extra={"fields": fields | {"status": status, "ms": round(seconds * 1e3, 3)}})

    def _authorise(self, path: str, headers: dict[bytes, bytes]) -> None:
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        by_bearer = hmac.compare_digest(token.strip(), self._key) and scheme.lower() == b"bearer"
        if not (by_bearer | hmac.compare_digest(headers.get(b"x-api-key", b""), self._key) or _OPEN.fullmatch(path)):
            message = "send the API key as 'Authorization: Bearer <key>' or 'X-API-Key: <key>'"
            raise Refusal(401, message, (b"www-authenticate", b"Bearer"))

    async def _resolve(self, scope: Scope, key: str) -> tuple[str, Endpoint] | None:
        if not (match := _ROUTE.fullmatch(scope["path"])) or (route := _template(match)) not in _ENDPOINTS:
            return None
        asked = parse_qs(scope["query_string"].decode("latin-1")).get("version", [None])[-1]
        selector = match["version"] or match["label"] or asked
        routes = self._routes  # which a change during the look-up replaces
        try:
            if match["api"] == "/v1":
                tfserving.check_version(match["version"])
            predictor = await self._service.find(match["name"], selector)
        except NotFound as error:
            raise (
                tfserving.not_found(error, "Servable not found for request") if match["api"] == "/v1" else error
            ) from None
        if (endpoint := self._endpoints.get((route, predictor))) is None:
            endpoint = self._endpoints[route, predictor] = _ENDPOINTS[route](self._service.scorer(predictor))
        if len(routes) < _CACHED_ROUTES and len(key) < 300:
            routes[key] = route, endpoint
        return route, endpoint

    async def _delegate(self, scope: Scope, receive: Receive, send: Send, identity: bytes) -> int:
        status = 500

        async def marked(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                extra = (b"x-request-id", identity), (b"x-content-type-options", b"nosniff")
                message["headers"] = [*message["headers"], *extra]
            await send(message)

        await asyncio.sleep(0)  # which gives the request a task, as FastAPI needs
        await self._others(scope, receive, marked)
        return status

    @staticmethod
    async def _send_slowly(reply: Reply, asked: dict[bytes, bytes], lease: Lease, receive: Receive, send: Send) -> None:
        """Send a large reply as the client takes it, and let a refused body end before the connection does.

        Closing on a client that is still sending would reset the connection, and it would never see why.
        """
        status, headers, data = reply.status, reply.headers, reply.body
        lease.give(max(0, lease.held - len(data)))
        if lease.unread and b"expect" in asked:
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        for start in range(0, len(data), _SEND_AT_ONCE):
            await send({"type": "http.response.body", "body": data[start : start + _SEND_AT_ONCE], "more_body": True})
        while lease.unread:
            lease.unread = (await receive()).get("more_body", False)
        await send({"type": "http.response.body"})
