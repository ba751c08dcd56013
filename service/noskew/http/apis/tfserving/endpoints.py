"""Decodes the bodies of :predict, :regress, :classify and :explain, and encodes their replies."""

import base64
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any, ClassVar

from noskew.errors import Entry, InvalidInput, shown
from noskew.http.apis.endpoint import Endpoint, Payload
from noskew.http.apis.tfserving.schemas import SIGNATURE
from noskew.http.decoding import jsontext
from noskew.http.decoding.fast import Decoded
from noskew.http.decoding.rows import flatten, members
from noskew.http.replies import JSON, Header, Reply, ReplyEncoder, RowTags, short_warnings
from noskew.predictor.answers import Answers
from noskew.predictor.reply_parts import OUTPUTS, VALUE, Part, listed
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.records import Repeated
from noskew.schema import name_key
from noskew.serving.budget import Reservation
from noskew.serving.deployment import Deployment

# The start of a plain body, up to its rows. Each space stands for optional white space.
_ENVELOPE = re.compile(
    rb' \{ (?:"signature_name" : "serving_default" , )?"(instances|inputs)" :'.replace(
        b" ", rb"[ \t\r\n]*"
    )
)


def _headers(version: int) -> tuple[Header, ...]:
    return JSON, (b"noskew-version", b"%d" % version)


class _V1Endpoint(Endpoint):
    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._verb = self.route.partition(":")[2]
        self._headers = _headers(self.predictor.version)
        self._takes_pictures = self.predictor.manifest.image is not None
        self._field_keys = {name_key(name) for name in self.predictor.reader.names}

    def _encoder(self, part: Part, template: bytes) -> ReplyEncoder:
        def assemble(
            texts: Sequence[bytes], row_count: int, warnings: list[Entry], tags: RowTags | None
        ) -> Reply:
            headers, body = self._headers, template % texts[0]
            if tags:
                headers = _headers(tags.version or self.predictor.version)
                body = body[:-1] + tags.members() + b"}"
            if warnings:
                headers += ((b"noskew-warnings", short_warnings(warnings).encode()),)
            return Reply(200, headers, body)

        return ReplyEncoder((part,), assemble)

    async def _document(self, payload: Payload) -> dict[str, Any]:
        document = members(await jsontext.outline(payload.body, payload.reservation), "the body")
        signature = document.get("signature_name", "")
        if signature not in ("", SIGNATURE, self._verb):
            raise InvalidInput(
                f"Serving signature name: {shown(signature)} not found in signature def"
            )
        return document

    def _unwrap(self, value: Any) -> Any:
        """A value without the wrappings of this protocol: a list of one, or a base64 object."""
        if type(value) is list and len(value) == 1 and type(value[0]) is not list:
            value = value[0]
        if type(value) is not dict or value.keys() != {"b64"} or not isinstance(value["b64"], str):
            return value
        if self._takes_pictures:
            return value["b64"]
        try:
            return base64.b64decode(value["b64"], validate=True).decode()
        except ValueError:
            raise InvalidInput("Unable to base64 decode") from None

    def _is_one_tensor(self, named: dict[str, Any]) -> bool:
        """A Keras model has one input, under a name such as dense_input."""
        if len(named) != 1 or isinstance(named, Repeated):
            return False
        ((name, value),) = named.items()
        is_field = name_key(name) in self._field_keys
        return self._takes_pictures or (isinstance(value, list | memoryview) and not is_field)

    def _native_record(self, instance: Any) -> Any:
        if self._takes_pictures or type(instance) is dict:
            instance = self._unwrap(instance)
        if isinstance(instance, Repeated):
            return instance
        if not isinstance(instance, dict):
            is_bare_value = self.decoder.width == 1 and not isinstance(instance, list)
            return [instance] if is_bare_value else instance
        if self._is_one_tensor(instance):
            (tensor,) = instance.values()
            return self._unwrap(tensor) if self._takes_pictures else tensor
        return {name: self._unwrap(value) for name, value in instance.items()}

    def _rows(self, rows: Any, key: str, reservation: Reservation) -> AsyncIterator[Batch]:
        if not isinstance(rows, list | memoryview):
            raise InvalidInput(f"Expecting '{key}' to be a list")
        return self.decoder.array(rows, reservation, self._native_record)

    async def _batches(
        self, document: dict[str, Any], reservation: Reservation
    ) -> AsyncIterator[Batch]:
        if "instances" in document and "inputs" in document:
            raise InvalidInput(
                "Not formatted correctly: expecting only one of 'inputs' and 'instances'"
            )
        if "instances" in document:
            return self._rows(document["instances"], "instances", reservation)
        if "inputs" not in document:
            raise InvalidInput("Missing 'inputs' or 'instances' key")
        inputs = document["inputs"]
        if not isinstance(inputs, dict):
            return self._rows(inputs, "inputs", reservation)
        if self._is_one_tensor(inputs):
            return self._rows(next(iter(inputs.values())), "inputs", reservation)
        return await self._columns(inputs, reservation)

    async def _columns(
        self, inputs: dict[str, Any], reservation: Reservation
    ) -> AsyncIterator[Batch]:
        names = inputs.names if isinstance(inputs, Repeated) else tuple(inputs)
        reader = self.predictor.reader
        places, id_place = reader.locate(names), reader.id_place(names)
        columns = []
        for place in places if id_place is None else [*places, id_place]:
            column, shape = await flatten(inputs[names[place]], reservation, place == id_place)
            if shape[1:] not in ((), (1,)):
                raise InvalidInput(
                    f"input {shown(names[place])} must have shape [N] or [N, 1], not {list(shape)}"
                )
            reservation.limits.check_rows(len(column))
            if isinstance(column, list) and dict in map(type, column):
                column = list(map(self._unwrap, column))
            columns.append(column)
        ids = None if id_place is None else columns.pop()
        return self.decoder.columns(columns, ids)


class Predict(_V1Endpoint):
    route = "/v1/models/{name}:predict"
    has_fast_decoder = True

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._encoders = {
            b"instances": self._encoder(OUTPUTS, b'{"predictions":[[%b]]}'),
            b"inputs": self._encoder(OUTPUTS, b'{"outputs":[[%b]]}'),
        }

    def try_decode(
        self, bodies: list[bytes], headers: dict[bytes, bytes]
    ) -> tuple[Decoded, ReplyEncoder] | None:
        envelope = _ENVELOPE.match(bodies[0])
        if not envelope:
            return None
        opening, key, start = envelope[0], envelope[1], envelope.end()
        texts = []
        for body in bodies:
            body = body.rstrip(b" \t\r\n")
            if not (body.startswith(opening) and body.endswith(b"}")):
                return None
            texts.append(body[start:-1])
        if key == b"inputs" and jsontext.first_byte(texts[0]) == b"{":
            batch = self.decoder.fast.named_columns(texts[0]) if len(texts) == 1 else None
            decoded = Decoded.joined([batch]) if batch else None
        else:
            decoded = self.decoder.fast.arrays(texts)
        return (decoded, self._encoders[key]) if decoded else None

    async def handle(self, payload: Payload) -> Reply:
        document = await self._document(payload)
        encoder = self._encoders[b"inputs" if "inputs" in document else b"instances"]
        return await self.reply_to_rows(
            await self._batches(document, payload.reservation), encoder, payload
        )


class Explain(_V1Endpoint):
    """KServe's addition to this API."""

    route = "/v1/models/{name}:explain"

    async def handle(self, payload: Payload) -> Reply:
        batches = await self._batches(await self._document(payload), payload.reservation)
        explanation = await self.model.explain(batches, payload.reservation, payload.query.lenient)
        return Reply(200, self._headers, b'{"explanations":[%b]}' % explanation)


class _ExamplesEndpoint(_V1Endpoint):
    """Takes `examples`, and a `context` of the values that they all share."""

    task: ClassVar[str]
    part: ClassVar[Part]

    async def handle(self, payload: Payload) -> Reply:
        task = self.predictor.manifest.task
        if task != self.task:
            raise InvalidInput(f"{self.predictor.name} is a {task} model: it cannot {self._verb}")
        document = await self._document(payload)
        context, examples = (
            members(document.get("context", {}), "'context'"),
            document.get("examples"),
        )
        if not isinstance(examples, list | memoryview):
            raise InvalidInput("Expecting 'examples' to be a list")

        def with_context(example: Any) -> Any:
            repeated = context.keys() & members(example, "an example").keys()
            if repeated:
                raise InvalidInput(f"{shown(min(repeated))} is in both the context and an example")
            return self._native_record(context | example)

        batches = self.decoder.array(
            examples, payload.reservation, with_context, try_fast=not context
        )
        return await self.reply_to_rows(
            batches, self._encoder(self.part, b'{"results":[%b]}'), payload
        )


def _label_score_pairs(answers: Answers) -> list[bytes]:
    template = b"[" + b",".join(b"[" + key + b",%b]" for key in answers.labels.keys) + b"]"
    rows = OUTPUTS.whole(answers).split(OUTPUTS.joint)
    return [template % tuple(row.split(b",")) for row in rows]


class Regress(_ExamplesEndpoint):
    route = "/v1/models/{name}:regress"
    task, part = "regression", VALUE


class Classify(_ExamplesEndpoint):
    route = "/v1/models/{name}:classify"
    task, part = "classification", listed(_label_score_pairs)
