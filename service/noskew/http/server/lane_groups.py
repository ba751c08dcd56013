"""The fast lane's second half: decoded requests wait for a batch in groups, and are answered."""

from collections.abc import Iterator
from itertools import groupby

from uvicorn.server import ServerState

from noskew.http.decoding.fast import Decoded
from noskew.http.replies import NO_SNIFF, Header, Reply, ReplyEncoder, RowTags, header_lines
from noskew.http.server.lane_request import LaneRequest
from noskew.http.server.settings import Settings
from noskew.preprocessing.batch import Batch
from noskew.serving.record import RequestRecord
from noskew.serving.scored import ScoredRows
from noskew.serving.service import Service

_KEEP_ALIVE_REPLY = b"%bcontent-length: %d\r\nx-request-id: %b\r\n\r\n%b"
_CLOSING_REPLY = b"%bcontent-length: %d\r\nx-request-id: %b\r\nconnection: close\r\n\r\n%b"


class ReplyWriter:
    """Writes replies with the headers that FastAPI would give them, and reports their requests."""

    def __init__(self, service: Service, settings: Settings, server_state: ServerState) -> None:
        self._service, self._server_state = service, server_state
        self._common_headers: tuple[Header, ...] = (NO_SNIFF,)
        if settings.cors_origins:  # as the CORS middleware marks replies to other clients
            self._common_headers += ((b"vary", b"Origin"),)

    def write(self, requests: list[LaneRequest], replies: list[Reply]) -> list[LaneRequest]:
        """Answer the requests that are still in the lane, and return those."""
        answered = []
        headers, start, keep_alive = None, b"", not self._service.draining
        for request, reply in zip(requests, replies, strict=True):
            if not request.is_in_lane():
                continue
            request.leave_lane()
            if reply.headers != headers:
                headers, start = reply.headers, self._reply_start(reply.headers)
            transport = request.connection.transport
            fields = start, len(reply.body), request.request_id, reply.body
            if keep_alive and request.head.keep_alive:
                transport.write(_KEEP_ALIVE_REPLY % fields)
            else:
                transport.write(_CLOSING_REPLY % fields)
                transport.close()
            answered.append(request)
        self._service.stats.count("fast_lane_requests", amount=len(answered))
        return answered

    def _reply_start(self, headers: tuple[Header, ...]) -> bytes:
        date = self._server_state.default_headers
        return b"HTTP/1.1 200 OK\r\n" + header_lines([*date, *headers, *self._common_headers])

    def finish(self, requests: list[LaneRequest], status: int, *scored: ScoredRows) -> None:
        first, request_ids = requests[0], [request.request_id for request in requests]
        path = first.head.url.partition(b"?")[0].decode("latin-1")
        route, deployment = first.endpoint.route, first.endpoint.deployment
        started = min([request.started for request in requests])
        record = RequestRecord(
            request_ids, "POST", path, started, route, deployment, scored, status
        )
        if self._service.on_finished:
            record.headers = [request.head.headers for request in requests]
        self._service.request_finished(record)


class Group:
    """Requests with the same URL, encoder and number of rows. The batcher takes them as one."""

    def __init__(
        self, requests: list[LaneRequest], rows: Batch, encoder: ReplyEncoder, writer: ReplyWriter
    ) -> None:
        self._requests, self._rows, self._encoder, self._writer = requests, rows, encoder, writer
        self._deployment = requests[0].endpoint.deployment
        self._rows_each = len(rows.values) // len(requests)
        self.values = rows.values
        self.batcher = self._deployment.model.batcher_for(self._rows_each)

    def submit(self) -> None:
        model, canary = self._deployment.model, self._deployment.canary
        is_one_slice = model.runner.fits_one_slice(self._rows_each)
        if not is_one_slice or self._rows_each > model.limits.max_rows:
            return self._defer_all()  # FastAPI slices and cancels long work, and writes refusals
        if canary and not canary.model.runner.is_short(len(self.values)):
            return self._defer_all()  # the lane can only wait for the live version
        self.batcher.submit(self)

    @property
    def cancelled(self) -> bool:
        return not any(map(LaneRequest.is_in_lane, self._requests))

    def fail(self, error: Exception) -> None:
        self._defer_all()  # FastAPI will meet the same fault, and will log and answer it

    def _defer_all(self) -> None:
        for request in self._requests:
            request.defer()

    def _completed(self, scored: ScoredRows) -> ScoredRows:
        """With the rows' ids, and with the canary's answers to its share of them."""
        scored.ids = self._rows.ids
        if self._deployment.keeps_rows:
            scored.sent = self._rows
        canary = self._deployment.canary
        rows = canary.its_rows(scored, [canary.draw() for _ in self._requests]) if canary else None
        return canary.answer_now(scored, rows) if canary and rows else scored

    def deliver(self, scored: ScoredRows) -> None:
        try:
            scored = self._completed(scored)
            answers = scored.alone()
            for row in answers.refused():
                self._requests[row // self._rows_each].defer()
            tags = RowTags(scored.ids, scored.versions) if scored.ids or scored.versions else None
            replies = self._encoder.encode_each(answers, self._rows_each, tags)
        except Exception as error:
            return self.fail(error)
        answered = self._writer.write(self._requests, replies)
        if len(answered) == len(self._requests):
            return self._writer.finish(answered, 200, scored)
        for request in answered:
            start = self._rows_each * self._requests.index(request)
            self._writer.finish([request], 200, scored.section(start, self._rows_each))


def groups_of(
    requests: list[LaneRequest], decoded: Decoded, encoder: ReplyEncoder, writer: ReplyWriter
) -> Iterator[Group]:
    """Cut the decoded requests wherever the number of rows changes, or a batch would be full."""
    if len(requests) == 1:
        yield Group(requests, decoded.batch, encoder, writer)
        return
    slice_rows = requests[0].endpoint.model.runner.slice_rows
    requests_done = rows_done = 0
    for rows_each, neighbours in groupby(decoded.row_counts):
        remaining, capacity = len(list(neighbours)), max(1, slice_rows // rows_each)
        while remaining:
            count = min(remaining, capacity)
            rows = decoded.batch.section(rows_done, count * rows_each)
            yield Group(requests[requests_done : requests_done + count], rows, encoder, writer)
            remaining -= count
            requests_done += count
            rows_done += count * rows_each
