"""Files as a request's body, bare or in a multipart form, and CSV as its reply."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from noskew.errors import Entry, Finding, InvalidInput
from noskew.http.apis.endpoint import Endpoint, Payload
from noskew.http.apis.native.schemas import PredictQuery
from noskew.http.decoding import jsontext
from noskew.http.decoding.body import LIGHT_BODY_BYTES
from noskew.http.decoding.table_files import is_table_file, open_table_file
from noskew.http.replies import Reply, ReplyEncoder, RowTags, short_warnings, tags_of
from noskew.predictor import table_output
from noskew.predictor.table_input import InputBlock
from noskew.preprocessing.batch import Batch
from noskew.serving.threads import Result, in_thread
from noskew.tables.options import ReadOptions, column_list
from noskew.tables.reader import BINARY_SIGNATURES

_BLOCK_CHARACTERS = 1 << 17
_CSV = (b"content-type", b"text/csv; charset=utf-8")


class TableFile:
    """A table file's batches. All but a light file of plain text is read in a thread."""

    def __init__(self, endpoint: Endpoint, payload: Payload, content: bytes) -> None:
        self._predictor, self._content = endpoint.predictor, content
        self._keeps_rows = endpoint.deployment.keeps_rows
        is_packed = content.startswith(BINARY_SIGNATURES)
        self._is_light = len(content) <= LIGHT_BODY_BYTES and not is_packed
        limits = payload.reservation.limits
        max_bytes = min(limits.max_body_bytes, limits.max_inflight_bytes // 4)
        payload.reservation.take(max_bytes if is_packed else 0)
        query = payload.query
        assert isinstance(query, PredictQuery)
        self._options = ReadOptions(
            encoding=query.encoding,
            decimal=query.decimal,
            columns=column_list(query.columns) if query.columns else None,
            max_bytes=max_bytes,
            over_http=True,
        )
        self._block: InputBlock | None = None
        self._lines: Iterator[str] | None = None

    async def open(self, content_type: str) -> "TableFile":
        arguments = self._predictor, self._content, content_type, self._options
        self._table = await self._run(open_table_file, *arguments)
        self.header = self._table.header
        self._blocks = self._table.blocks(_BLOCK_CHARACTERS)
        return self

    def warnings(self) -> list[Entry]:
        """What was left out or read in an unusual way. A footer is known only at the end."""
        notes = self._table.notes
        return [Entry(row=None, field=None, code="file", message=note) for note in notes]

    def with_notes(self, encoder: ReplyEncoder) -> ReplyEncoder:
        def assemble(
            texts: Sequence[bytes], row_count: int, warnings: list[Entry], tags: RowTags | None
        ) -> Reply:
            return encoder.assemble(texts, row_count, [*self.warnings(), *warnings], tags)

        return ReplyEncoder(encoder.parts, assemble)

    async def _run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        return work(*arguments) if self._is_light else await in_thread(work, *arguments)

    def __aiter__(self) -> "TableFile":
        return self

    async def __anext__(self) -> Batch:
        self._block = await self._run(self._next_block)
        self._lines = None
        if self._block is None:
            raise StopAsyncIteration
        return self._block.batch

    def _next_block(self) -> InputBlock | None:
        block = next(self._blocks, None)
        if block and self._keeps_rows:
            self._table.respell(block.batch)
        return block

    def next_lines(self, count: int) -> list[str]:
        """The next rows of the latest batch, as text."""
        if self._lines is None:
            self._lines = iter(self._block.lines if self._block else ())
        return list(islice(self._lines, count))


async def decode_files(
    endpoint: Endpoint, payload: Payload
) -> tuple[AsyncIterator[Batch], bool] | None:
    """The rows of a body that holds files, and whether they count as many; None for JSON."""
    body, reservation = payload.body, payload.reservation
    content_type = payload.headers.get(b"content-type", b"").decode("latin-1").lower()
    takes_pictures = endpoint.predictor.manifest.image is not None
    if body and is_table_file(content_type, body):
        return await TableFile(endpoint, payload, bytes(body)).open(content_type), True
    if not body or jsontext.first_byte(body) in (b"{", b"["):
        return None
    if content_type.startswith("multipart/form-data"):
        from noskew.http.decoding.multipart import read_files  # its parser is slow to import

        uploads = await read_files(body, payload.headers, reservation)
        if takes_pictures:
            pictures = [content for content, _ in uploads]
            return endpoint.decoder.array(pictures, reservation), len(pictures) > 1
        if len(uploads) > 1:
            raise InvalidInput("send one table file at a time", "invalid_multipart")
        content, part_type = uploads[0]
        return await TableFile(endpoint, payload, content).open(part_type), True
    if takes_pictures and not content_type.startswith("application/json"):
        picture = body.decode("latin-1") if body.startswith(b"data:") else bytes(body)
        return endpoint.decoder.array([picture], reservation), False
    if content_type.startswith("image/") or body.startswith((b"\x89PNG", b"\xff\xd8")):
        raise InvalidInput("this model takes records of a table, not pictures")
    return None


async def score_as_csv(
    endpoint: Endpoint, batches: AsyncIterator[Batch], payload: Payload
) -> Reply:
    """A file's bad rows keep their place, as in `noskew predict`. JSON is all or nothing."""
    file = batches if isinstance(batches, TableFile) else None
    chunks = [table_output.csv_header(endpoint.predictor, file.header if file else [])]
    failed_rows = warned_rows = 0
    async for scored in endpoint.score_slices(batches, payload, all_or_nothing=file is None):
        answers = scored.alone()
        refused = answers.refused()
        failed_rows += len(refused)
        warned_rows += len({row for each in answers.warnings for row in each.rows} - refused)
        if scored.canary and scored.canary.rows and scored.versions:
            # A file has no other place to say which version answered a row.
            rows = scored.canary.rows
            notice = Finding(
                rows, None, "canary", f"answered by version {scored.versions[rows[0]]}"
            )
            answers = replace(answers, warnings=[*answers.warnings, notice])
        lines = file.next_lines(scored.count) if file else None
        chunks.append(table_output.csv_rows(lines, answers))
        payload.reservation.take(2 * len(chunks[-1]))
    version = endpoint.predictor.version
    tags = tags_of(payload.record.scored, version)
    headers = [
        _CSV,
        (b"noskew-version", b"%d" % ((tags and tags.version) or version)),
        (b"noskew-failed-rows", b"%d" % failed_rows),
        (b"noskew-warned-rows", b"%d" % warned_rows),
    ]
    warnings = file.warnings() if file else []
    if warnings:
        headers.append((b"noskew-warnings", short_warnings(warnings).encode()))
    return Reply(200, tuple(headers), b"".join(chunks))
