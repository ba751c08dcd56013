"""Files as a request's body, bare or in a multipart form, and CSV as its reply."""

import io
from collections import deque
from collections.abc import AsyncIterator

from noskew.errors import InvalidInput
from noskew.http.apis.endpoint import Endpoint, Payload
from noskew.http.decoding import jsontext
from noskew.http.replies import Reply
from noskew.predictor import sheets
from noskew.preprocessing.batch import Batch

_CSV_TYPES = (b"text/csv", b"application/csv", b"text/tab-separated-values")
_CSV = (b"content-type", b"text/csv; charset=utf-8")


class TableFile:
    def __init__(self, endpoint: Endpoint, content: bytes) -> None:
        sheet = sheets.Sheet(endpoint.predictor, io.BytesIO(content))
        self.header, self._blocks = sheet.header, sheet.blocks(1 << 16)
        self.lines: deque[str] = deque()

    def __aiter__(self) -> "TableFile":
        return self

    async def __anext__(self) -> Batch:
        block = next(self._blocks, None)
        if block is None:
            raise StopAsyncIteration
        self.lines = deque(block.lines)
        return block.batch


async def decode_files(
    endpoint: Endpoint, payload: Payload
) -> tuple[AsyncIterator[Batch], bool] | None:
    """The rows of a body that holds files, and whether they count as many; or None if it is JSON."""
    body, reservation = payload.body, payload.reservation
    content_type = payload.headers.get(b"content-type", b"").lower()
    takes_pictures = endpoint.predictor.manifest.image is not None
    if not body or jsontext.first_byte(body) in (b"{", b"["):
        return None
    if content_type.startswith(b"multipart/form-data"):
        from noskew.http.decoding.multipart import read_files  # its parser is slow to import

        uploads = await read_files(body, payload.headers, reservation)
        if takes_pictures:
            return endpoint.decoder.array([content for content, _ in uploads], reservation), len(
                uploads
            ) > 1
        if len(uploads) > 1:
            raise InvalidInput("send one CSV file at a time", "invalid_multipart")
        return TableFile(endpoint, uploads[0][0]), True
    if content_type.startswith(_CSV_TYPES):
        return TableFile(endpoint, bytes(body)), True
    if takes_pictures and not content_type.startswith(b"application/json"):
        picture = body.decode("latin-1") if body.startswith(b"data:") else bytes(body)
        return endpoint.decoder.array([picture], reservation), False
    if content_type.startswith(b"image/") or body.startswith((b"\x89PNG", b"\xff\xd8")):
        raise InvalidInput("this model takes records of a table, not pictures")
    return None


async def score_as_csv(
    endpoint: Endpoint, batches: AsyncIterator[Batch], payload: Payload
) -> Reply:
    """A file's bad rows keep their place, as in `noskew predict`. Other bodies are all or nothing."""
    file = batches if isinstance(batches, TableFile) else None
    chunks = [sheets.header(endpoint.predictor, file.header if file else [])]
    failed_rows = 0
    async for scored in endpoint.slices(batches, payload, all_or_nothing=file is None):
        answers = scored.alone()
        failed_rows += len(answers.refused())
        lines = [file.lines.popleft() for _ in range(scored.count)] if file else None
        chunks.append(sheets.scored(lines, answers))
        payload.reservation.take(2 * len(chunks[-1]))
    version = (b"noskew-version", b"%d" % endpoint.predictor.version)
    return Reply(
        200, (_CSV, version, (b"noskew-failed-rows", b"%d" % failed_rows)), b"".join(chunks)
    )
