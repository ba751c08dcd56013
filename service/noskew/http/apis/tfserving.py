"""TensorFlow Serving's REST API, under /v1."""

import base64
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from noskew.errors import Entry, InvalidInput, NotFound, UnknownLabel, shown
from noskew.http.decoding import jsontext
from noskew.http.decoding.body import Lease
from noskew.http.decoding.fast import Packed
from noskew.http.decoding.rows import check_rows, flatten, members
from noskew.http.failures import JSON, Headers, Reply, brief
from noskew.http.scoring import Endpoint, Form, Request, Scorer
from noskew.predictor.answers import OUTPUTS, VALUE, Answers, Part, listed
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.records import Repeated
from noskew.schema import name_key

SIGNATURE = "serving_default"
_ENVELOPE = re.compile(
    rb' \{ (?:"signature_name" : "serving_default" , )?"(instances|inputs)" : '.replace(b" ", rb"[ \t\r\n]*")
)


def check_version(version: str | None) -> None:
    if version is not None and not (version.isascii() and version.isdigit() and len(version) < 19):
        raise InvalidInput(f"Failed to convert version: {shown(version)} to numeric")


def not_found(error: NotFound, wording: str) -> NotFound:
    """The error, led by the words that TensorFlow Serving's clients look for."""
    return type(error)(
        f"{'Unrecognized servable version label' if isinstance(error, UnknownLabel) else wording}: {error}"
    )


def signature(predictor: Predictor) -> dict[str, Any]:
    manifest = predictor.manifest

    def tensor(name: str, dtype: str, *shape: int) -> dict[str, Any]:
        dims = [{"size": str(size), "name": ""} for size in (-1, *shape)]
        return {name: {"dtype": dtype, "tensor_shape": {"dim": dims, "unknown_rank": False}, "name": f"{name}:0"}}

    inputs: dict[str, Any] = {}
    for feature in manifest.features:
        dtype = {"string": "DT_STRING", "integer": "DT_INT64", "boolean": "DT_BOOL"}.get(feature.type, "DT_FLOAT")
        inputs |= tensor(feature.name, dtype, *(manifest.image.shape if manifest.image else ()))
    outputs = tensor("probabilities" if manifest.classes else "prediction", "DT_FLOAT", len(manifest.classes) or 1)
    return {"inputs": inputs, "outputs": outputs, "method_name": "tensorflow/serving/predict", "defaults": {}}


class _Base(Endpoint):
    verb = ""

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._version = (b"noskew-version", b"%d" % self.predictor.version)
        self._keys = {name_key(name) for name in self.predictor.reader.names}

    def _form(self, part: Part, template: bytes) -> Form:
        def finish(texts: Sequence[bytes], _: int, warnings: list[Entry]) -> Reply:
            headers: Headers = [JSON, self._version]
            if warnings:
                headers.append((b"noskew-warnings", brief(warnings).encode()))
            return Reply(200, headers, template % texts[0])

        return Form((part,), finish)

    async def _document(self, request: Request) -> dict[str, Any]:
        document = members(await jsontext.outline(request.body, request.lease), "the body")
        if (name := document.get("signature_name", "")) not in ("", SIGNATURE, self.verb):
            raise InvalidInput(f"Serving signature name: {shown(name)} not found in signature def")
        return document

    def _value(self, value: Any) -> Any:
        """A value without the wrappings of this protocol: a list of one, or a base64 object."""
        if type(value) is list and len(value) == 1 and type(value[0]) is not list:
            value = value[0]
        if type(value) is not dict or value.keys() != {"b64"} or not isinstance(value["b64"], str):
            return value
        if self.predictor.manifest.image:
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
        if self.predictor.manifest.image:
            return True
        return isinstance(value, list | memoryview) and name_key(name) not in self._keys

    def _record(self, instance: Any) -> Any:
        instance = self._value(instance) if self.predictor.manifest.image or type(instance) is dict else instance
        if isinstance(instance, Repeated):
            return instance
        if isinstance(instance, dict):
            if self._is_one_tensor(instance):
                value = next(iter(instance.values()))
                return self._value(value) if self.predictor.manifest.image else value
            return {name: self._value(value) for name, value in instance.items()}
        return [instance] if self.rows.width == 1 and not isinstance(instance, list) else instance

    def _array(self, document: dict[str, Any], key: str, lease: Lease) -> AsyncIterator[Batch]:
        if not isinstance(document.get(key), list | memoryview):
            raise InvalidInput(f"Expecting '{key}' to be a list")
        return self.rows.array(document[key], lease, self._record)

    async def _batches(self, document: dict[str, Any], lease: Lease) -> AsyncIterator[Batch]:
        if "instances" in document and "inputs" in document:
            raise InvalidInput("Not formatted correctly: expecting only one of 'inputs' and 'instances'")
        if "instances" not in document and "inputs" not in document:
            raise InvalidInput("Missing 'inputs' or 'instances' key")
        if not isinstance(inputs := document.get("inputs"), dict):
            return self._array(document, "inputs" if "inputs" in document else "instances", lease)
        if self._is_one_tensor(inputs):
            return self._array({"inputs": next(iter(inputs.values()))}, "inputs", lease)
        names, columns = inputs.names if isinstance(inputs, Repeated) else tuple(inputs), []
        for place in self.predictor.reader.locate(names):
            flat, shape = await flatten(inputs[names[place]], lease)
            if shape[1:] not in ((), (1,)):
                raise InvalidInput(f"input {shown(names[place])} must have shape [N] or [N, 1], not {list(shape)}")
            check_rows(len(flat), lease)
            columns.append(list(map(self._value, flat)) if isinstance(flat, list) and dict in map(type, flat) else flat)
        return self.rows.columns(columns)


class Predict(_Base):
    verb = "predict"

    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._forms = {
            b"instances": self._form(OUTPUTS, b'{"predictions":[[%b]]}'),
            b"inputs": self._form(OUTPUTS, b'{"outputs":[[%b]]}'),
        }

    def quick(self, body: bytes, headers: dict[bytes, bytes]) -> tuple[Packed, Form] | None:
        if (start := _ENVELOPE.match(body)) and (body := body.rstrip(b" \t\r\n")).endswith(b"}"):
            text, quick = body[start.end() : -1], self.rows.quick
            by_column = start[1] == b"inputs" and text.startswith(b"{")
            packed = quick.named_columns(text) if by_column else quick.many(text)
            return (packed, self._forms[start[1]]) if packed else None
        return None

    async def careful(self, request: Request) -> Reply:
        document = await self._document(request)
        form = self._forms[b"inputs" if "inputs" in document else b"instances"]
        return await self.scorer.in_slices(await self._batches(document, request.lease), form, request.lease)


class Explain(_Base):
    """KServe's addition to this API."""

    verb = "explain"

    async def careful(self, request: Request) -> Reply:
        batches = await self._batches(await self._document(request), request.lease)
        explanation = await self.scorer.explain(batches, request.lease)
        return Reply(200, [JSON, self._version], b'{"explanations":[%b]}' % explanation)


def _pairs(answers: Answers) -> list[bytes]:
    template = b"[" + b",".join(b"[" + key + b",%b]" for key in answers.labels.keys) + b"]"
    return [template % tuple(row.split(b",")) for row in OUTPUTS.each(answers)]


class Regress(_Base):
    verb, task, part = "regress", "regression", VALUE

    async def careful(self, request: Request) -> Reply:
        if self.predictor.manifest.task != self.task:
            raise InvalidInput(
                f"{self.predictor.name} is a {self.predictor.manifest.task} model: it cannot {self.verb}"
            )
        document = await self._document(request)
        context = members(document.get("context", {}), "'context'")
        if not isinstance(examples := document.get("examples"), list | memoryview):
            raise InvalidInput("Expecting 'examples' to be a list")

        def record(example: Any) -> Any:
            if repeated := context.keys() & members(example, "an example").keys():
                raise InvalidInput(f"{shown(min(repeated))} is in both the context and an example")
            return self._record(context | example)

        batches = self.rows.array(examples, request.lease, record, quickly=not context)
        return await self.scorer.in_slices(batches, self._form(self.part, b'{"results":[%b]}'), request.lease)


class Classify(Regress):
    verb, task, part = "classify", "classification", listed(_pairs)
