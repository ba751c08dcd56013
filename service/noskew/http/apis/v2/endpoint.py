"""Decodes the body of POST /v2/models/{name}/infer."""

import math
import re
import zlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from noskew.errors import InvalidInput, NoskewError, shown
from noskew.http.apis.endpoint import Endpoint, Payload
from noskew.http.apis.v2.inputs import NUMERIC, InputTensor
from noskew.http.apis.v2.outputs import HEADER_LENGTH, RequestedOutputs, output_tensors
from noskew.http.decoding import jsontext
from noskew.http.decoding.fast import Decoded
from noskew.http.decoding.rows import members
from noskew.http.replies import Reply, ReplyEncoder
from noskew.preprocessing.batch import Batch
from noskew.schema import name_key
from noskew.serving.budget import Reservation
from noskew.serving.deployment import Deployment
from noskew.serving.threads import in_thread
from noskew.tables import arrays

_DATA = re.compile(rb'"data"[ \t\r\n]*:[ \t\r\n]*(?P<array>\[)[ \t\r\n]*(?P<nested>\[)?')
# Clients put the id first, and vary it. Each space stands for optional white space.
_LEADING_ID = re.compile(rb' \{ "id" : ("[\w-]{0,100}")'.replace(b" ", rb"[ \t\r\n]*"))
_LONGEST_CACHED_HEADER = 1 << 14
_COMPRESSED_VALUES = 10_000  # a reply with fewer values costs more to compress than to send


@dataclass(frozen=True)
class _Plan:
    """All that a request's JSON header says, apart from the values of its tensors."""

    inputs: list[InputTensor]
    columns: list[int] | None  # which input each feature is, or None if one tensor holds whole rows
    row_count: int
    outputs: RequestedOutputs
    id_input: int | None = None  # which input is `_id`

    @property
    def binary_size(self) -> int:
        return sum([each.binary_size or 0 for each in self.inputs])

    def split(self, binary: memoryview) -> list[memoryview]:
        """Each input's share of the bytes that follow the header."""
        blocks, start = [], 0
        for each in self.inputs:
            blocks.append(binary[start : start + (each.binary_size or 0)])
            start += each.binary_size or 0
        return blocks

    def compression(self, headers: dict[bytes, bytes]) -> bytes | None:
        """Libraries offer a list of encodings unasked; a client that wants one names it alone."""
        accepted = headers.get(b"accept-encoding")
        is_large = self.row_count * self.outputs.values_per_row >= _COMPRESSED_VALUES
        return accepted if is_large and accepted in (b"gzip", b"deflate") else None


class Infer(Endpoint):
    route = "/v2/models/{name}/infer"
    has_fast_decoder = True

    def __init__(self, deployment: Deployment) -> None:
        super().__init__(deployment)
        self._outputs = output_tensors(self.predictor)
        self._field_keys = {name_key(name) for name in self.predictor.reader.names}
        # The JSON around the values rarely changes, so what it means is remembered.
        self._cached_plan = lru_cache(32)(self._plain_plan)

    # The fast decoder

    def try_decode(
        self, bodies: list[bytes], headers: dict[bytes, bytes]
    ) -> tuple[Decoded, ReplyEncoder] | None:
        if len(bodies) > 1:  # each has a header of its own to be read
            return None
        (body,) = bodies
        length = headers.get(HEADER_LENGTH)
        if length is None:
            header, data_arrays = _cut_out_data(body)
        elif length.isdigit() and len(length) < 6 and int(length) < len(body):
            header, data_arrays = body[: int(length)], []
        else:
            return None
        leading_id = _LEADING_ID.match(header)
        if leading_id:
            header = b'{"id":""' + header[leading_id.end() :]
        plan = self._cached_plan(header) if 0 < len(header) <= _LONGEST_CACHED_HEADER else None
        if plan is None or plan.compression(headers):
            return None
        if length is None:
            batch = self._from_json(data_arrays, plan)
        else:
            batch = self._from_binary(memoryview(body)[int(length) :], plan)
        if batch is None:
            return None
        outputs = plan.outputs
        encoder = outputs.encoder_with_id(leading_id[1]) if leading_id else outputs.encoder
        return Decoded(batch, [len(batch.values)]), encoder

    def _plain_plan(self, header: bytes) -> _Plan | None:
        try:
            document = members(jsontext.parse(header, self.model.limits), "the body")
            plan = self._plan(document, document.get("inputs"))
        except NoskewError:
            return None
        if plan.columns:
            return None if self.predictor.manifest.image or plan.id_input is not None else plan
        holds_numbers = plan.row_count > 0 and plan.inputs[0].datatype in NUMERIC
        return (
            plan
            if holds_numbers and self.predictor.reader.takes_numbers((self.decoder.width,))
            else None
        )

    def _from_binary(self, binary: memoryview, plan: _Plan) -> Batch | None:
        if plan.binary_size != len(binary):
            return None
        tensors = []
        for each, block in zip(plan.inputs, plan.split(binary), strict=True):
            if each.datatype not in NUMERIC or not block:
                return None
            tensor = np.frombuffer(block, NUMERIC[each.datatype])
            if np.count_nonzero(np.isnan(tensor)):
                return None
            tensors.append(tensor.astype(np.float64))
        if plan.columns is None:
            return Batch(tensors[0].reshape(-1, self.decoder.width))
        return self.decoder.fast.from_columns([tensors[place] for place in plan.columns])

    def _from_json(self, data_arrays: list[bytes], plan: _Plan) -> Batch | None:
        if [each.data for each in plan.inputs] != [[]] * len(data_arrays):
            return None
        if plan.columns is None:
            matrix = arrays.numbers(data_arrays[0])
            if not matrix or not plan.inputs[0].fits(matrix[1]):
                return None
            return Batch(np.frombuffer(matrix[0]).reshape(-1, self.decoder.width))
        columns = []
        for feature, place in enumerate(plan.columns):
            column = self.decoder.fast.column(feature, data_arrays[place])
            if not column or not plan.inputs[place].fits(column[1]):
                return None
            columns.append(column[0])
        return self.decoder.fast.from_columns(columns) if len(columns) == len(data_arrays) else None

    # The general decoder

    async def handle(self, payload: Payload) -> Reply:
        body, reservation = memoryview(payload.body), payload.reservation
        length = payload.headers.get(HEADER_LENGTH, b"%d" % len(body))
        if not length.isdigit() or len(length) > 18 or int(length) > len(body):
            raise InvalidInput(
                "Inference-Header-Content-Length must be a number of bytes within the body"
            )
        header, binary = body[: int(length)], body[int(length) :]
        if binary and not header:
            document = self._header_of_raw_row(len(binary))
        else:
            document = members(await jsontext.outline(header, reservation), "the body")
        inputs = document.get("inputs")
        if isinstance(inputs, memoryview):
            inputs = await jsontext.outline_elements(inputs, reservation)
        plan = self._plan(document, inputs)
        reservation.limits.check_rows(plan.row_count)
        reply = await self.reply_to_rows(
            await self._batches(plan, binary, reservation), plan.outputs.encoder, payload
        )
        encoding = plan.compression(payload.headers)
        if encoding is None:
            return reply
        window_bits = 16 + zlib.MAX_WBITS if encoding == b"gzip" else zlib.MAX_WBITS
        compressed = await in_thread(zlib.compress, reply.body, zlib.Z_BEST_SPEED, window_bits)
        return Reply(200, (*reply.headers, (b"content-encoding", encoding)), compressed)

    def _header_of_raw_row(self, size: int) -> dict[str, Any]:
        """A header length of 0 means that the body is one FP32 row."""
        shape = [1, self.decoder.width]
        tensor = {
            "name": "",
            "datatype": "FP32",
            "shape": shape,
            "parameters": {"binary_data_size": size},
        }
        return {"inputs": [tensor], "parameters": {"binary_data_output": True}}

    def _plan(self, document: dict[str, Any], listed_inputs: Any) -> _Plan:
        if not isinstance(listed_inputs, list) or not listed_inputs:
            raise InvalidInput("'inputs' must be a list of at least one tensor")
        manifest = self.predictor.manifest
        inputs = [InputTensor.read(each) for each in listed_inputs]
        outputs = RequestedOutputs(self.predictor, self._outputs, document)
        first = inputs[0]
        if len(inputs) == 1:
            if manifest.image and first.datatype == "BYTES" and first.is_column:  # image files
                return _Plan(inputs, [0], first.shape[0], outputs)
            is_one_field = first.is_column and name_key(first.name) in self._field_keys
            if manifest.image or not is_one_field:
                self._check_whole_rows(first)
                return _Plan(inputs, None, math.prod(first.shape) // manifest.width, outputs)
        if manifest.image:
            raise InvalidInput("this model takes one input: pixels, or BYTES of image files")
        names = [each.name for each in inputs]
        columns = self.predictor.reader.locate(names, extras=False)
        id_input = self.predictor.reader.id_place(names)
        for place in columns if id_input is None else [*columns, id_input]:
            if not inputs[place].is_column:
                raise InvalidInput(
                    f"input {shown(inputs[place].name)} must have shape [N] or [N, 1]"
                )
        row_count = max(inputs[place].shape[0] for place in columns)
        return _Plan(inputs, columns, row_count, outputs, id_input)

    def _check_whole_rows(self, tensor: InputTensor) -> None:
        """The tensor may hold many rows, or one row without a batch axis."""
        layouts = self.predictor.manifest.layouts
        if (
            tensor.shape[1:] in layouts
            or tensor.shape in layouts
            or (self.decoder.width == 1 and tensor.is_column)
        ):
            return
        expected = " or ".join(f"[N, {', '.join(map(str, layout))}]" for layout in layouts)
        raise InvalidInput(
            f"input {shown(tensor.name)} has shape {shown(list(tensor.shape))}; expected {expected}"
        )

    async def _batches(
        self, plan: _Plan, binary: memoryview, reservation: Reservation
    ) -> AsyncIterator[Batch]:
        if plan.binary_size != len(binary):
            raise InvalidInput(
                f"the inputs declare {shown(plan.binary_size)} binary bytes, "
                f"and the body has {len(binary)}"
            )
        blocks, as_text = plan.split(binary), not self.predictor.manifest.image
        tensors = [
            await plan.inputs[place].elements(blocks[place], as_text, reservation)
            for place in plan.columns or [0]
        ]
        if not plan.columns:
            return self.decoder.matrix(tensors[0])
        ids = None
        if plan.id_input is not None:
            ids = await plan.inputs[plan.id_input].elements(
                blocks[plan.id_input], True, reservation
            )
        return self.decoder.columns(tensors, ids)


def _cut_out_data(body: bytes) -> tuple[bytes, list[bytes]]:
    """The body with each `data` array emptied, and those arrays.

    The header is empty where the body is not plain. A wrong cut leaves a header or an array that
    does not parse.
    """
    between, data_arrays = [], []
    end, room = 0, _LONGEST_CACHED_HEADER
    while data := _DATA.search(body, end, end + room):
        start = data.start("array")
        between.append(body[end:start])
        room -= start - end
        # A nested array ends at the last bracket before the next key, or the end of its object.
        if data["nested"]:
            marks = [body.find(mark, start) for mark in (b'"', b"}")]
            end = (
                body.rfind(
                    b"]", start, min([mark for mark in marks if mark >= 0], default=len(body))
                )
                + 1
            )
        else:
            end = body.find(b"]", start) + 1
        if not end:
            return b"", []
        data_arrays.append(body[start:end])
    header = b"[]".join([*between, body[end:]])
    is_plain = data_arrays and header.count(b'"data"') == len(data_arrays) and b"\\" not in header
    return header if is_plain else b"", data_arrays
