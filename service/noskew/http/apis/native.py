"""POST /models/{name}/predict and /explain."""

import io
from collections.abc import AsyncIterator
from typing import Any

from noskew.errors import InvalidInput, shown
from noskew.http.decoding import jsontext
from noskew.http.decoding.body import Bytes, Lease
from noskew.http.decoding.fast import Packed
from noskew.http.decoding.rows import check_rows
from noskew.http.failures import JSON, Reply
from noskew.http.scoring import Endpoint, Form, Request, Scorer
from noskew.predictor import reply, sheets
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.records import EMPTY

_CSV_TYPES = (b"text/csv", b"application/csv", b"text/tab-separated-values")
_CSV = (b"content-type", b"text/csv; charset=utf-8")
_CSV_BLOCK = 1 << 16


def is_one_record(body: Bytes) -> bool:
    return jsontext.first(body) == b"{"


def _wants_csv(headers: dict[bytes, bytes]) -> bool:
    return b"text/csv" in headers.get(b"accept", b"").partition(b"application/json")[0]


class Predict(Endpoint):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._one, self._many = self._form(many=False), self._form(many=True)

    def _form(self, many: bool) -> Form:
        parts, join = reply.layout(self.predictor, many)
        return Form(parts, lambda texts, _, warnings: Reply(200, [JSON], join(texts, warnings)))

    def quick(self, body: bytes, headers: dict[bytes, bytes]) -> tuple[Packed, Form] | None:
        if b"accept" in headers and _wants_csv(headers):
            return None
        if body.lstrip()[:1] == b"{":
            return (packed, self._one) if (packed := self.rows.quick.one(body)) else None
        return (packed, self._many) if (packed := self.rows.quick.many(body)) else None

    async def careful(self, request: Request) -> Reply:
        source, many = await self._source(request)
        if _wants_csv(request.headers):
            return await self._as_csv(source, request.lease)
        return await self.scorer.in_slices(_batches(source), self._many if many else self._one, request.lease)

    async def _source(self, request: Request) -> tuple[AsyncIterator[Batch] | sheets.Sheet, bool]:
        """The body's rows, and whether they count as many. JSON is read whatever the Content-Type."""
        body, headers, lease = request
        kind = headers.get(b"content-type", b"").lower()
        takes_images = self.predictor.manifest.image is not None
        first = jsontext.first(body)
        if first not in (b"{", b"[") and body:
            if kind.startswith(b"multipart/form-data"):
                from noskew.http.decoding.uploads import files

                uploads = await files(request)
                if takes_images:
                    return self.rows.array(uploads, lease), len(uploads) > 1
                if len(uploads) > 1:
                    raise InvalidInput("send one CSV file at a time", "invalid_multipart")
                return sheets.Sheet(self.predictor, io.BytesIO(uploads[0])), True
            if kind.startswith(_CSV_TYPES):
                return sheets.Sheet(self.predictor, io.BytesIO(body)), True
            if takes_images and not kind.startswith(b"application/json"):
                file = body.decode("latin-1") if body.startswith(b"data:") else bytes(body)
                return self.rows.array([file], lease), False
            if kind.startswith(b"image/") or body.startswith((b"\x89PNG", b"\xff\xd8")):
                raise InvalidInput("this model takes records of a table, not pictures")
        if first == b"[":
            return self.rows.array(await jsontext.outline(body, lease), lease), True
        record = _parse_record(body, first, lease)
        return self.rows.array(record if isinstance(record, list) else [record], lease), isinstance(record, list)

    async def _as_csv(self, source: AsyncIterator[Batch] | sheets.Sheet, lease: Lease) -> Reply:
        """A CSV body's bad rows keep their place, as in `noskew predict`. Other bodies are all or nothing."""
        chunks = [sheets.header(self.predictor, source.header if isinstance(source, sheets.Sheet) else [])]
        rows = failed = 0
        if isinstance(source, sheets.Sheet):
            for block in source.blocks(_CSV_BLOCK):
                check_rows(rows := rows + len(block.batch.values), lease)
                answers = self.scorer.predict(block.batch)
                failed += len(answers.refused())
                chunks.append(sheets.scored(block.lines, answers))
                lease.take(2 * len(chunks[-1]))
                await lease.capacity.pace()
            if not rows:
                raise InvalidInput(EMPTY, "empty")
        else:
            async for done, batch in self.scorer.decoded(source, lease):
                chunks.append(sheets.scored(None, await self.scorer.answer(batch, done, lease)))
                lease.take(2 * len(chunks[-1]))
        headers = [_CSV, (b"noskew-version", b"%d" % self.predictor.version), (b"noskew-failed-rows", b"%d" % failed)]
        return Reply(200, headers, b"".join(chunks))


class Explain(Predict):
    def quick(self, body: bytes, headers: dict[bytes, bytes]) -> None:
        return None

    async def careful(self, request: Request) -> Reply:
        source, _ = await self._source(request)
        return Reply(200, [JSON], await self.scorer.explain(_batches(source), request.lease))


def _parse_record(body: Bytes, first: bytes, lease: Lease) -> Any:
    try:
        record = jsontext.parse_and_hold(body, lease)
    except InvalidInput as error:
        if first in (b"{", b""):
            raise
        raise InvalidInput(f"{error}; a CSV body needs Content-Type: text/csv", "json_invalid") from None
    if not isinstance(record, dict | list):
        raise InvalidInput(f"send an object for one record or an array for many, not {shown(record)}", "not_a_record")
    return record


async def _sheet_batches(sheet: sheets.Sheet) -> AsyncIterator[Batch]:
    for block in sheet.blocks(_CSV_BLOCK):
        yield block.batch


def _batches(source: AsyncIterator[Batch] | sheets.Sheet) -> AsyncIterator[Batch]:
    return _sheet_batches(source) if isinstance(source, sheets.Sheet) else source
