"""The Open Inference Protocol, under /v2."""

import math
import re
import zlib
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import orjson

from noskew.errors import Entry, InvalidInput, NoskewError, listing, shown
from noskew.http import jsontext, tensors
from noskew.http.body import Lease
from noskew.http.failures import JSON, Reply, brief
from noskew.http.quick import Packed
from noskew.http.rows import check_rows, members, refuse_nan
from noskew.http.scoring import Endpoint, Form, Request, Scorer, in_thread
from noskew.http.settings import Settings
from noskew.http.tensors import Input, Output
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.schema import name_key
from noskew.tables import arrays

HEADER_LENGTH = b"inference-header-content-length"
_BINARY = (b"content-type", b"application/octet-stream")
_DATA = re.compile(rb'"data"[ \t\r\n]*:[ \t\r\n]*(?=\[)')
_CACHED_HEAD = 1024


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
    form: Form


class Infer(Endpoint):
    def __init__(self, scorer: Scorer) -> None:
        super().__init__(scorer)
        self._outputs = tensors.outputs(self.predictor)
        self._keys = {name_key(name) for name in self.predictor.reader.names}
        self._plain_plan = lru_cache(32)(self._plan_of_one_tensor)

    def quick(self, body: bytes, headers: dict[bytes, bytes]) -> tuple[Packed, Form] | None:
        """One numeric tensor. The JSON around it rarely changes, so what it means is remembered."""
        if _encoding(headers):
            return None
        if (length := headers.get(HEADER_LENGTH)) is not None:
            split = int(length) if length.isdigit() and len(length) < 5 else 0
            plan = self._plain_plan(body[:split]) if split <= _CACHED_HEAD else None
            if not plan or plan.inputs[0].binary_size != len(body) - split:
                return None
            values = np.frombuffer(body, tensors.NUMERIC[plan.inputs[0].datatype], offset=split)
            return refuse_nan(values).data.cast("B"), plan.form
        if not (data := _DATA.search(body, 0, _CACHED_HEAD)):
            return None
        start = data.end()
        end = body.rfind(b"]", start, min(body.find(mark, start) % (len(body) + 1) for mark in (b'"', b"}"))) + 1
        head = body[:start] + b"[]" + body[end:]
        if not end or len(head) > _CACHED_HEAD or head.count(b'"data"') != 1 or b"\\" in head:
            return None
        plan, found = self._plain_plan(head), arrays.numbers(body[start:end])
        if plan and found and plan.inputs[0].data == [] and plan.inputs[0].holds(found[1]):
            return found[0], plan.form
        return None

    def _plan_of_one_tensor(self, head: bytes) -> _Plan | None:
        try:
            document = members(jsontext.parse(head, Settings()), "the body")
            plan = self._plan(document, document.get("inputs"))
        except NoskewError:
            return None
        plain = plan.columns is None and plan.rows and plan.inputs[0].datatype in tensors.NUMERIC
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
        reply = await self.scorer.in_slices(await self._batches(plan, view[split:], lease), plan.form, lease)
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
        if end != len(binary):
            raise InvalidInput(f"the inputs declare {shown(end)} binary bytes, and the body has {len(binary)}")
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

    def _form(self, document: dict[str, Any]) -> Form:
        chosen = self._chosen(document)
        head = {"model_name": self.predictor.name, "model_version": str(self.predictor.version)}
        if (identity := document.get("id")) is not None:
            if not isinstance(identity, str) or len(identity) > 1000 or re.search("[\ud800-\udfff]", identity):
                raise InvalidInput("'id' must be a string of up to 1,000 characters")
            head["id"] = identity
        opening = orjson.dumps(head)[:-1] + b',"outputs":['
        templates = [
            b'{"name":"%b","datatype":"%b","shape":[%%d,%d],' % (name.encode(), output.datatype.encode(), output.width)
            + (b'"parameters":{"binary_data_size":%d}}' if binary else b'"data":[%b]}')
            for name, (output, binary) in chosen.items()
        ]
        binaries = [binary for _, binary in chosen.values()]

        def finish(texts: Sequence[bytes], rows: int, warnings: list[Entry]) -> Reply:
            described, blocks = [], []
            for template, binary, text in zip(templates, binaries, texts, strict=True):
                described.append(template % (rows, len(text) if binary else text))
                if binary:
                    blocks.append(text)
            closing = b'],"parameters":{"warnings":%b}}' % orjson.dumps(brief(warnings)) if warnings else b"]}"
            json = opening + b",".join(described) + closing
            if not blocks:
                return Reply(200, [JSON], json)
            return Reply(200, [_BINARY, (HEADER_LENGTH, b"%d" % len(json))], b"".join([json, *blocks]))

        return Form(tuple(output.binary if binary else output.json for output, binary in chosen.values()), finish)


def _encoding(headers: dict[bytes, bytes]) -> bytes | None:
    """The reply's encoding. HTTP libraries offer a list unasked; a client that wants one names it alone."""
    asked = headers.get(b"accept-encoding")
    return asked if asked in (b"gzip", b"deflate") else None
