"""Decodes the bodies of the native predict and explain routes: JSON, pictures or a table's file."""

from collections.abc import AsyncIterator
from typing import Any

from noskew.errors import InvalidInput, shown
from noskew.http.apis.endpoint import Endpoint, Payload
from noskew.http.apis.native import files
from noskew.http.apis.native.encoding import json_encoder
from noskew.http.apis.native.schemas import PredictQuery
from noskew.http.decoding import jsontext
from noskew.http.decoding.fast import Decoded
from noskew.http.decoding.table_files import JSON_LINES_TYPES
from noskew.http.replies import JSON, Reply, ReplyEncoder
from noskew.preprocessing.batch import Batch
from noskew.serving.deployment import Deployment


class InvalidRecord(InvalidInput):
    """Invalid input in a body that is one object, so that a field's location has no row number."""

    def __init__(self, cause: InvalidInput) -> None:
        self.entries = cause.entries


def _wants_csv(headers: dict[bytes, bytes]) -> bool:
    return b"text/csv" in headers.get(b"accept", b"").partition(b"application/json")[0]


def _is_json_lines(headers: dict[bytes, bytes]) -> bool:
    """Its rows count as many, even if it has one line."""
    return headers.get(b"content-type", b"").lower().startswith(JSON_LINES_TYPES)


class Predict(Endpoint):
    route = "/models/{name}/predict"
    query_model = PredictQuery
    has_fast_decoder = True

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._for_one = json_encoder(self.predictor, many=False)
        self._for_many = json_encoder(self.predictor, many=True)

    def try_decode(
        self, bodies: list[bytes], headers: dict[bytes, bytes]
    ) -> tuple[Decoded, ReplyEncoder] | None:
        if _is_json_lines(headers) or (b"accept" in headers and _wants_csv(headers)):
            return None
        if bodies[0].lstrip()[:1] == b"{":
            decoded, encoder = self.decoder.fast.objects(bodies), self._for_one
        else:
            decoded, encoder = self.decoder.fast.arrays(bodies), self._for_many
        return (decoded, encoder) if decoded else None

    async def answer(self, payload: Payload) -> Reply:
        try:
            return await super().answer(payload)
        except InvalidInput as error:
            if jsontext.first_byte(payload.body) != b"{" or _is_json_lines(payload.headers):
                raise
            raise InvalidRecord(error) from None

    async def handle(self, payload: Payload) -> Reply:
        batches, many = await self._decode(payload)
        if _wants_csv(payload.headers):
            return await files.score_as_csv(self, batches, payload)
        encoder = self._for_many if many else self._for_one
        if isinstance(batches, files.TableFile):
            encoder = batches.with_notes(encoder)
        return await self.reply_to_rows(batches, encoder, payload)

    async def _decode(self, payload: Payload) -> tuple[AsyncIterator[Batch], bool]:
        """The body's rows, and whether they count as many. JSON needs no Content-Type."""
        body, reservation = payload.body, payload.reservation
        uploaded = await files.decode_files(self, payload)
        if uploaded:
            return uploaded
        if jsontext.first_byte(body) == b"[":
            return self.decoder.array(await jsontext.outline(body, reservation), reservation), True
        parsed = _parse_record(payload)
        many = isinstance(parsed, list)
        return self.decoder.array(parsed if many else [parsed], reservation), many


class Explain(Predict):
    route = "/models/{name}/explain"
    has_fast_decoder = False

    async def handle(self, payload: Payload) -> Reply:
        batches, _ = await self._decode(payload)
        return Reply(
            200,
            (JSON,),
            await self.model.explain(batches, payload.reservation, payload.query.lenient),
        )


def _parse_record(payload: Payload) -> Any:
    try:
        parsed = jsontext.parse_and_hold(payload.body, payload.reservation)
    except InvalidInput as error:
        if jsontext.first_byte(payload.body) in (b"{", b""):
            raise
        raise InvalidInput(
            f"{error}; a CSV body needs Content-Type: text/csv", "json_invalid"
        ) from None
    if not isinstance(parsed, dict | list):
        raise InvalidInput(
            f"send an object for one record or an array for many, not {shown(parsed)}",
            "not_a_record",
        )
    return parsed
