"""The Open Inference Protocol, under /v2."""

import math
import re
import zlib
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import orjson

from noskew.errors import Entry, InvalidInput, NoskewError, listing, shown
from noskew.http.decoding import jsontext, tensors
from noskew.http.decoding.body import Lease
from noskew.http.decoding.fast import Packed
from noskew.http.decoding.rows import check_rows, members
from noskew.http.decoding.tensors import Input, Output
from noskew.http.failures import JSON, Reply, brief
from noskew.http.scoring import Endpoint, Form, Request, Scorer, in_thread
from noskew.http.server.settings import Settings
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.schema import name_key
from noskew.tables import arrays

HEADER_LENGTH = b"inference-header-content-length"
_BINARY = (b"content-type", b"application/octet-stream")
_DATA = re.compile(rb'"data"[ \t\r\n]*:[ \t\r\n]*(\[)[ \t\r\n]*(\[)?')
_ID = re.compile(rb' \{ "id" : ("[\w-]{0,100}")'.replace(b" ", rb"[ \t\r\n]*"))  # which clients put first, and vary
_CACHED_HEAD = 1 << 14


def metadata(predictor: Predictor) -> dict[str, Any]:
    manifest = predictor.manifest
    if manifest.image:
        inputs = [("pixels", "FP32", manifest.image.shape)]
    elif predictor.reader.takes_numbers((manifest.width,)):
        inputs = [("features", "FP32", [manifest.width])]
    else:
        kinds = {"string": "BYTES", "integer": "INT64", "boolean": "BOOL"}
        inputs = [(feature.name, kinds.get(feature.type, "FP64"), [1]) for feature in manifest.features]
    outputs = [(name, output.datatype, [output.width]) for name, output in tensors.outputs(predictor).items()]
    properties = {"features": predictor.reader.names} | ({"classes": manifest.classes} if manifest.classes else {})
    return {
        "name": predictor.name,
        "platform": "onnx_onnxv1",
        "inputs": [{"name": name, "datatype": kind, "shape": [-1, *shape]} for name, kind, shape in inputs],
        "outputs": [{"name": name, "datatype": kind, "shape": [-1, *shape]} for name, kind, shape in outputs],
        "properties": {key: orjson.dumps(value).decode() for key, value in properties.items()},
    }


@dataclass(frozen=True)
class _Plan:
    """All that a request's JSON says, apart from its values."""

    inputs: list[Input]
    columns: list[int] | None  # which input each feature is, or None if one tensor holds whole rows
    rows: int
    form: Callable[[bytes | None], Form]  # given an id in JSON, or None for the request's own

    @property
    def binary_size(self) -> int:
        return sum([each.binary_size or 0 for each in self.inputs])


class Infer(Endpoint):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._outputs = tensors.outputs(self.predictor)
        self._keys = {name_key(name) for name in self.predictor.reader.names}
        self._known_plan = lru_cache(32)(self._plain_plan)

    def quick(self, body: bytes, headers: dict[bytes, bytes]) -> tuple[Packed, Form] | None:
        """The JSON around the values rarely changes, so what it means is remembered."""
        if _encoding(headers):
            return None
        if (length := headers.get(HEADER_LENGTH)) is None:
            head, texts = _without_data(body)
            unpack = partial(self._from_json, texts)
        else:
            head = body[: int(length)] if length.isdigit() and len(length) < 6 and int(length) < len(body) else b""
            unpack = partial(self._from_binary, memoryview(body)[len(head) :])
        if identity := _ID.match(head):
            head = b'{"id":""' + head[identity.end() :]
        if not 0 < len(head) <= _CACHED_HEAD or not (plan := self._known_plan(head)) or not (packed := unpack(plan)):
            return None
        return packed, plan.form(identity[1] if identity else None)

    def _from_binary(self, binary: memoryview, plan: _Plan) -> Packed | None:
        if plan.binary_size != len(binary):
            return None
        columns, start = [], 0
        for each in plan.inputs:
            if each.datatype not in tensors.NUMERIC or not each.binary_size:
                return None
            block = binary[start : start + each.binary_size]
            column = np.frombuffer(block, tensors.NUMERIC[each.datatype])
            if np.count_nonzero(np.isnan(column)):
                return None
            columns.append(column.astype(np.float64))
            start += each.binary_size
        if plan.columns is None:
            return columns[0].data.cast("B")
        return self.rows.quick.columns([columns[at] for at in plan.columns])

    def _from_json(self, texts: list[bytes], plan: _Plan) -> Packed | None:
        if [each.data for each in plan.inputs] != [[]] * len(texts):
            return None
        if plan.columns is None:
            whole = arrays.numbers(texts[0])
            return whole[0] if whole and plan.inputs[0].holds(whole[1]) else None
        columns = []
        for feature, at in enumerate(plan.columns):
            if not (found := self.rows.quick.column(feature, texts[at])) or not plan.inputs[at].holds(found[1]):
                return None
            columns.append(found[0])
        return self.rows.quick.columns(columns) if len(columns) == len(texts) else None

    def _plain_plan(self, head: bytes) -> _Plan | None:
        try:
            document = members(jsontext.parse(head, Settings()), "the body")
            plan = self._plan(document, document.get("inputs"))
        except NoskewError:
            return None
        if plan.columns:
            return None if self.predictor.manifest.image else plan
        plain = plan.rows and plan.inputs[0].datatype in tensors.NUMERIC
        return plan if plain and self.predictor.reader.takes_numbers((self.rows.width,)) else None

    async def careful(self, request: Request) -> Reply:
        body, headers, lease = request
        length = headers.get(HEADER_LENGTH, b"%d" % len(body))
        if not length.isdigit() or len(length) > 18 or (split := int(length)) > len(body):
            raise InvalidInput("Inference-Header-Content-Length must be a number of bytes within the body")
        view = memoryview(body)
        document = self._raw(len(body)) if body and not split else await jsontext.outline(view[:split], lease)
        inputs = members(document, "the body").get("inputs")
        plan = self._plan(
            document, await jsontext.elements(inputs, lease) if isinstance(inputs, memoryview) else inputs
        )
        check_rows(plan.rows, lease)
        reply = await self.scorer.in_slices(await self._batches(plan, view[split:], lease), plan.form(None), lease)
        if encoding := _encoding(headers):
            packed = await in_thread(zlib.compress, reply.body, 1, 31 if encoding == b"gzip" else 15)
            return Reply(200, [*reply.headers, (b"content-encoding", encoding)], packed)
        return reply

    def _raw(self, size: int) -> dict[str, Any]:
        """A header length of 0: the body is one FP32 row."""
        tensor = {
            "name": "",
            "datatype": "FP32",
            "shape": [1, self.rows.width],
            "parameters": {"binary_data_size": size},
        }
        return {"inputs": [tensor], "parameters": {"binary_data_output": True}}

    def _plan(self, document: dict[str, Any], listed: Any) -> _Plan:
        if not isinstance(listed, list) or not listed:
            raise InvalidInput("'inputs' must be a list of at least one tensor")
        inputs, manifest = [Input.read(each) for each in listed], self.predictor.manifest
        first, form = inputs[0], self._form(document)
        is_column = [each.shape[1:] in ((), (1,)) for each in inputs]
        if len(inputs) == 1 and manifest.image and first.datatype == "BYTES" and is_column[0]:
            return _Plan(inputs, [0], first.shape[0], form)
        if len(inputs) == 1 and (manifest.image or not is_column[0] or name_key(first.name) not in self._keys):
            if not {first.shape[1:], first.shape} & set(manifest.layouts) and not (
                manifest.width == 1 and is_column[0]
            ):
                wanted = " or ".join(str(["N", *layout]).replace("'", "") for layout in manifest.layouts)
                raise InvalidInput(f"input {shown(first.name)} has shape {shown(list(first.shape))}; expected {wanted}")
            return _Plan(inputs, None, math.prod(first.shape) // manifest.width, form)
        if manifest.image:
            raise InvalidInput("this model takes one input: pixels, or BYTES of image files")
        columns = self.predictor.reader.locate([each.name for each in inputs], extras=False)
        if odd := [inputs[at] for at in columns if not is_column[at]]:
            raise InvalidInput(f"input {shown(odd[0].name)} must have shape [N] or [N, 1]")
        return _Plan(inputs, columns, max(inputs[at].shape[0] for at in columns), form)

    async def _batches(self, plan: _Plan, binary: memoryview, lease: Lease) -> AsyncIterator[Batch]:
        blocks, end = [], 0
        for each in plan.inputs:
            blocks.append(binary[end : (end := end + (each.binary_size or 0))])
        if plan.binary_size != len(binary):
            raise InvalidInput(
                f"the inputs declare {shown(plan.binary_size)} binary bytes, and the body has {len(binary)}"
            )
        text = not self.predictor.manifest.image
        flats = [await plan.inputs[at].elements(blocks[at], text, lease) for at in plan.columns or [0]]
        return self.rows.columns(flats) if plan.columns else self.rows.matrix(flats[0])

    def _chosen(self, document: dict[str, Any]) -> dict[str, tuple[Output, bool]]:
        """The outputs that were asked for, and whether each is binary."""
        binary = tensors.parameters(document).get("binary_data_output") is True
        asked = document.get("outputs") or [{"name": name} for name in self._outputs]
        if not isinstance(asked, list):
            raise InvalidInput("'outputs' must be a short list")
        chosen = {}
        for each in asked:
            name, given = members(each, "each output").get("name"), tensors.parameters(each)
            if not isinstance(name, str) or name not in self._outputs or name in chosen:
                raise InvalidInput(f"output {shown(name)} is unknown or repeated; there are {listing(self._outputs)}")
            output = self._outputs[name]
            if count := given.get("classification"):
                if name != "probabilities" or type(count) is not int or count < 0:
                    raise InvalidInput("'classification' is a count of classes, for the output 'probabilities'")
                output = tensors.top_classes(min(count, output.width))
            chosen[name] = output, given.get("binary_data", binary) is True
        return chosen

    def _form(self, document: dict[str, Any]) -> Callable[[bytes | None], Form]:
        chosen = self._chosen(document)
        identity = document.get("id")
        if identity is not None and not (
            isinstance(identity, str) and re.fullmatch("[^\ud800-\udfff]{0,1000}", identity)
        ):
            raise InvalidInput("'id' must be a string of up to 1,000 characters")
        opening = orjson.dumps({"model_name": self.predictor.name, "model_version": str(self.predictor.version)})[:-1]
        templates = [
            b'{"name":"%b","datatype":"%b","shape":[%%d,%d],' % (name.encode(), output.datatype.encode(), output.width)
            + (b'"parameters":{"binary_data_size":%d}}' if binary else b'"data":[%b]}')
            for name, (output, binary) in chosen.items()
        ]
        binaries = [binary for _, binary in chosen.values()]

        def finish(named: bytes, texts: Sequence[bytes], rows: int, warnings: list[Entry]) -> Reply:
            described, blocks = [], []
            for template, binary, text in zip(templates, binaries, texts, strict=True):
                described.append(template % (rows, len(text) if binary else text))
                if binary:
                    blocks.append(text)
            closing = b'],"parameters":{"warnings":%b}}' % orjson.dumps(brief(warnings)) if warnings else b"]}"
            json = b'%b%b,"outputs":[%b%b' % (opening, named and b',"id":' + named, b",".join(described), closing)
            if not blocks:
                return Reply(200, [JSON], json)
            return Reply(200, [_BINARY, (HEADER_LENGTH, b"%d" % len(json))], b"".join([json, *blocks]))

        parts = tuple(output.binary if binary else output.json for output, binary in chosen.values())
        own = b"" if identity is None else orjson.dumps(identity)
        return lambda named: Form(parts, partial(finish, named or own))


def _without_data(body: bytes) -> tuple[bytes, list[bytes]]:
    """The body with each `data` array emptied, and those arrays; or no text. A wrong cut does not parse."""
    rest, texts, end, room = [], [], 0, _CACHED_HEAD
    while data := _DATA.search(body, end, end + room):
        start = data.start(1)
        rest.append(body[end:start])
        room -= start - end
        if data[2]:  # nested, so up to the last bracket before whatever is not numbers
            end = body.rfind(b"]", start, min(body.find(mark, start) % (len(body) + 1) for mark in (b'"', b"}"))) + 1
        else:
            end = body.find(b"]", start) + 1
        if not end:
            return b"", []
        texts.append(body[start:end])
    head = b"[]".join([*rest, body[end:]])
    plain = texts and head.count(b'"data"') == len(texts) and head.find(b"\\") < 0
    return head if plain else b"", texts


def _encoding(headers: dict[bytes, bytes]) -> bytes | None:
    """The reply's encoding. HTTP libraries offer a list unasked; a client that wants one names it alone."""
    asked = headers.get(b"accept-encoding")
    return asked if asked in (b"gzip", b"deflate") else None
