"""What the routes that take rows have in common: find the endpoint, read the body, answer it."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import ClassVar

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from noskew.errors import MAX_WARNINGS, Finding, InvalidInput, entries
from noskew.http.apis.query import ScoringQuery, asked_version, read_query
from noskew.http.decoding.body import LIGHT_BODY_BYTES, Body, read_body
from noskew.http.decoding.fast import Decoded
from noskew.http.decoding.rows import RowDecoder
from noskew.http.replies import Reply, ReplyEncoder, tags_of
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.registry import DEFAULT
from noskew.serving.budget import Reservation
from noskew.serving.deployment import Deployment
from noskew.serving.record import RequestRecord
from noskew.serving.scored import ScoredRows
from noskew.serving.service import Service

_REPLY_COPIES = 3  # its slices, their join, and the whole reply
_MOST_URLS, _LONGEST_URL = 20_000, 300
# The headers that decide how a body is read and answered. `try_decode` may look at no others.
FORMAT_HEADERS = (
    b"content-type",
    b"accept",
    b"accept-encoding",
    b"inference-header-content-length",
)


@dataclass
class Payload:
    """A request whose body has arrived."""

    body: Body
    headers: dict[bytes, bytes]
    query: ScoringQuery
    reservation: Reservation
    record: RequestRecord


class Endpoint:
    """One route of one API for one version of a model: a decoder and an encoder around it."""

    route: ClassVar[str]  # its label in the metrics
    query_model: ClassVar[type[ScoringQuery]] = ScoringQuery
    has_fast_decoder: ClassVar[bool] = False

    def __init__(self, deployment: Deployment) -> None:
        self.deployment, self.model = deployment, deployment.model
        self.predictor = self.model.predictor
        self.decoder = RowDecoder(self.predictor.reader)

    def try_decode(
        self, bodies: list[bytes], headers: dict[bytes, bytes]
    ) -> tuple[Decoded, ReplyEncoder] | None:
        """Decode small, plain bodies that came with the same `FORMAT_HEADERS`, all or none.

        Several are taken only if they have one form, and can be read in one go. A body that is
        not taken even by itself is left to `handle`.
        """
        return None

    async def handle(self, payload: Payload) -> Reply:
        """Each API's subclass answers any body here, or raises the error."""
        raise NotImplementedError

    async def answer(self, payload: Payload) -> Reply:
        if len(payload.body) > LIGHT_BODY_BYTES:
            await payload.reservation.pace()
        found = None
        if self.has_fast_decoder and len(payload.body) <= self.decoder.fast_bytes:
            found = self.try_decode([bytes(payload.body)], payload.headers)
        if found is None:
            return await self.handle(payload)
        decoded, encoder = found
        return await self.reply_to_rows(only_batch(decoded.batch), encoder, payload)

    async def score_slices(
        self, batches: AsyncIterator[Batch], payload: Payload, all_or_nothing: bool = True
    ) -> AsyncIterator[ScoredRows]:
        """Score the rows slice by slice, and keep them in the request's record."""
        payload.record.scored = done = []
        row_count = 0
        slices = self.deployment.score(batches, payload.reservation, payload.query.lenient)
        async for scored in slices:
            errors = scored.errors() if all_or_nothing else None
            if errors:
                raise InvalidInput([error.moved(row_count) for error in errors])
            done.append(scored)
            row_count += scored.count
            yield scored

    async def reply_to_rows(
        self, batches: AsyncIterator[Batch], encoder: ReplyEncoder, payload: Payload
    ) -> Reply:
        """Score all rows, and join the slices' texts into one reply."""
        texts_by_slice: list[Sequence[bytes]] = []
        warnings: list[Finding] = []
        row_count = listed_warnings = omitted_warnings = 0
        async for scored in self.score_slices(batches, payload):
            answers = scored.alone()
            found = [warning.moved(row_count) for warning in answers.warnings]
            warning_count = sum(len(warning.rows) for warning in found)
            if listed_warnings < MAX_WARNINGS:
                warnings += found
                listed_warnings += warning_count
            else:
                omitted_warnings += warning_count
            texts_by_slice.append([part.whole(answers) for part in encoder.parts])
            payload.reservation.take(_REPLY_COPIES * sum(map(len, texts_by_slice[-1])))
            row_count += scored.count
        texts_by_part = zip(*texts_by_slice, strict=True)
        texts = [
            part.joint.join(slices)
            for part, slices in zip(encoder.parts, texts_by_part, strict=True)
        ]
        listed = entries(warnings, MAX_WARNINGS, omitted_warnings)
        tags = tags_of(payload.record.scored, self.predictor.version)
        return encoder.assemble(texts, row_count, listed, tags)


async def only_batch(batch: Batch) -> AsyncIterator[Batch]:
    yield batch


class Endpoints:
    """A worker's endpoints, each made on its first request.

    `by_url` holds the URLs that FastAPI has routed since the versions last changed. The fast lane
    knows no other, and so needs no router of its own.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self.by_url: dict[bytes, Endpoint] = {}
        self._by_deployment: dict[tuple[type[Endpoint], Deployment], Endpoint] = {}
        service.on_change.append(self._forget)

    def _forget(self) -> None:
        self.by_url, self._by_deployment = {}, {}

    async def find(self, request: Request, kind: type[Endpoint], query: ScoringQuery) -> Endpoint:
        # If the versions change during the look-up, the stale endpoint goes into a dropped table.
        by_url = self.by_url
        predictor = await find_predictor(request)
        is_named = asked_version(request) not in (None, DEFAULT)
        deployment = self._service.deployment(predictor, is_named)
        if (kind, deployment) not in self._by_deployment:
            self._by_deployment[kind, deployment] = kind(deployment)
        endpoint = self._by_deployment[kind, deployment]
        path, query_string = request.scope["raw_path"], request.scope["query_string"]
        url = path + b"?" + query_string if query_string else path
        suits_fast_lane = kind.has_fast_decoder and not (query.lenient or query.trial)
        if suits_fast_lane and len(by_url) < _MOST_URLS and len(url) < _LONGEST_URL:
            by_url[url] = endpoint
        return endpoint


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def find_predictor(request: Request) -> Predictor:
    """The version of the model that the request's URL names."""
    return await service_of(request).find(request.path_params["name"], asked_version(request))


async def respond(request: Request, kind: type[Endpoint]) -> Response:
    """The body of every route that takes rows."""
    query = read_query(request, kind.query_model)
    record: RequestRecord = request.state.record
    headers = dict(request.scope["headers"])
    record.headers = [headers]
    reservation: Reservation = request.state.reservation
    endpoint: Endpoint = await request.app.state.endpoints.find(request, kind, query)
    record.route, record.deployment, record.is_trial = kind.route, endpoint.deployment, query.trial
    reservation.limits = endpoint.model.limits
    body = await read_body(request.receive, headers, reservation)
    payload = Payload(body, headers, query, reservation, record)
    async with _while_client_waits(request):
        reply = await endpoint.answer(payload)
    return reply.as_response()


@asynccontextmanager
async def _while_client_waits(request: Request) -> AsyncIterator[None]:
    """Cancel the work of a client that has left: it would hold up the others, and a shutdown."""
    try:
        async with asyncio.timeout(None) as deadline:

            async def expire_on_disconnect() -> None:
                await request.receive()  # the body is read, so the next message is the disconnect
                deadline.reschedule(0)

            watcher = asyncio.create_task(expire_on_disconnect())
            try:
                yield
            finally:
                watcher.cancel()
    except TimeoutError:
        raise ClientDisconnect from None
