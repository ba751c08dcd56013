"""The fast lane's second half: decoded requests wait for a batch in groups, and are answered."""

from collections.abc import Iterator, Sequence

from uvicorn.server import ServerState

from noskew.http.decoding.fast import Decoded
from noskew.http.replies import NO_SNIFF, Header, Reply, ReplyEncoder, RowTags, header_lines
from noskew.http.server.lane_request import LaneRequest
from noskew.http.server.settings import Settings
from noskew.preprocessing.batch import for_each_row, spans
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

    def finish(
        self,
        requests: list[LaneRequest],
        status: int,
        scored: Sequence[ScoredRows] = (),
        row_counts: Sequence[int] = (),
    ) -> None:
        first, request_ids = requests[0], [request.request_id for request in requests]
        path = first.head.url.partition(b"?")[0].decode("latin-1")
        route, deployment = first.endpoint.route, first.endpoint.deployment
        started = min([request.started for request in requests])
        record = RequestRecord(
            request_ids, "POST", path, started, route, deployment, scored, status
        )
        record.row_counts = row_counts
        if self._service.on_finished:
            record.headers = [request.head.headers for request in requests]
        self._service.request_finished(record)


class Group:
    """Requests with the same URL and encoder. The batcher takes them as one."""

    def __init__(
        self,
        requests: list[LaneRequest],
        decoded: Decoded,
        encoder: ReplyEncoder,
        writer: ReplyWriter,
    ) -> None:
        self._requests, self._encoder, self._writer = requests, encoder, writer
        self._rows, self._row_counts = decoded.batch, decoded.row_counts
        self._deployment = requests[0].endpoint.deployment
        self.values = self._rows.values
        self.batcher = self._deployment.model.batcher_for(self._row_counts[0])

    def submit(self) -> None:
        model, canary = self._deployment.model, self._deployment.canary
        most_rows = max(self._row_counts)
        if not model.runner.fits_one_slice(most_rows) or most_rows > model.limits.max_rows:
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
        if canary is None:
            return scored
        draws = [canary.draw() for _ in self._requests]
        rows = canary.its_rows(scored, for_each_row(draws, self._row_counts))
        return canary.answer_now(scored, rows) if rows else scored

    def deliver(self, scored: ScoredRows) -> None:
        try:
            scored = self._completed(scored)
            answers = scored.alone()
            if answers.errors:
                request_of_row = for_each_row(self._requests, self._row_counts)
                for row in answers.refused():
                    request_of_row[row].defer()
            tags = RowTags(scored.ids, scored.versions) if scored.ids or scored.versions else None
            replies = self._encoder.encode_each(answers, self._row_counts, tags)
        except Exception as error:
            return self.fail(error)
        answered = self._writer.write(self._requests, replies)
        if len(answered) == len(self._requests):
            return self._writer.finish(answered, 200, [scored], self._row_counts)
        rows_of = dict(zip(self._requests, spans(self._row_counts), strict=True))
        for request in answered:
            rows = rows_of[request]
            own = scored.section(rows.start, rows.stop - rows.start)
            self._writer.finish([request], 200, [own])


def groups_of(
    requests: list[LaneRequest], decoded: Decoded, encoder: ReplyEncoder, writer: ReplyWriter
) -> Iterator[Group]:
    """Cut the requests wherever a batch would be full, and between small and large ones."""
    model, row_counts = requests[0].endpoint.model, decoded.row_counts
    most_rows = min(model.runner.slice_rows, model.limits.max_rows)
    has_one_batcher = model.batcher_for(min(row_counts)) is model.batcher_for(max(row_counts))
    if has_one_batcher and len(decoded.batch.values) <= most_rows:
        yield Group(requests, decoded, encoder, writer)
        return
    first = rows_done = 0
    while first < len(requests):
        row_count, end = row_counts[first], first + 1
        batcher = model.batcher_for(row_count)
        for count in row_counts[end:]:
            if row_count + count > most_rows or model.batcher_for(count) is not batcher:
                break
            row_count, end = row_count + count, end + 1
        section = Decoded(decoded.batch.section(rows_done, row_count), row_counts[first:end])
        yield Group(requests[first:end], section, encoder, writer)
        first, rows_done = end, rows_done + row_count
