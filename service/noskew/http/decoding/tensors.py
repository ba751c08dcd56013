"""The tensors of the Open Inference Protocol, in JSON and in the binary extension."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson

from noskew.errors import InvalidInput, listing, shown
from noskew.http.decoding.body import Lease
from noskew.http.decoding.rows import Flat, flatten, members
from noskew.predictor import answers as parts
from noskew.predictor.answers import Answers, Part
from noskew.predictor.predictor import Predictor

NUMERIC = {
    f"{kind}{bits}": np.dtype(f"<{code}{bits // 8}")
    for kind, code in (("INT", "i"), ("UINT", "u"), ("FP", "f"))
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("FP", 8)
}
_SIZES = {name: dtype.itemsize for name, dtype in NUMERIC.items()} | {"BF16": 2, "BOOL": 1, "BYTES": 0}
_LENGTH = struct.Struct("<I")


@dataclass(frozen=True)
class Input:
    name: str
    datatype: str
    shape: tuple[int, ...]
    data: Any  # from jsontext.outline
    binary_size: int | None

    @classmethod
    def read(cls, value: Any) -> "Input":
        found = members(value, "each input")
        name, datatype, shape = found.get("name"), found.get("datatype"), found.get("shape")
        if not isinstance(name, str):
            raise InvalidInput("each input needs a 'name'")
        if not isinstance(datatype, str) or datatype not in _SIZES:
            raise InvalidInput(f"input {shown(name)}: 'datatype' must be one of {listing(_SIZES)}")
        if not isinstance(shape, list) or not 0 < len(shape) < 6 or any(type(n) is not int or n < 0 for n in shape):
            raise InvalidInput(f"input {shown(name)}: 'shape' must be a list of sizes")
        size = parameters(found).get("binary_data_size")
        if (size is None) == ("data" not in found) or not (size is None or (type(size) is int and size >= 0)):
            raise InvalidInput(f"input {shown(name)} needs either 'data' or the parameter 'binary_data_size'")
        if size is not None and datatype != "BYTES" and size != math.prod(shape) * _SIZES[datatype]:
            raise InvalidInput(f"input {shown(name)}: {shown(size)} bytes do not make {datatype} of {shown(shape)}")
        return cls(name, datatype, tuple(shape), found.get("data"), size)

    def holds(self, nesting: tuple[int, ...]) -> bool:
        return nesting in (self.shape, (math.prod(self.shape),))

    async def elements(self, block: memoryview, text: bool, lease: Lease) -> Flat:
        """From `data` or else from the block. Binary BYTES are decoded if they are `text`."""
        if self.binary_size is None:
            flat, nesting = await flatten(self.data, lease)
            if not self.holds(nesting):
                raise InvalidInput(f"input {shown(self.name)}: data of shape {list(nesting)} is not {list(self.shape)}")
            return flat
        if self.datatype in NUMERIC:
            return np.frombuffer(block, NUMERIC[self.datatype])
        if self.datatype == "BF16":
            lease.take(4 * len(block))
            return (np.frombuffer(block, "<u2").astype(np.uint32) << 16).view(np.float32)
        lease.take(64 * math.prod(self.shape))
        if self.datatype == "BOOL":
            return list(map(bool, block))
        return await self._strings(block, text, lease)

    async def _strings(self, block: memoryview, text: bool, lease: Lease) -> list[Any]:
        found: list[Any] = []
        end = 0
        try:
            for index in range(math.prod(self.shape)):
                start, end = end + 4, end + 4 + _LENGTH.unpack_from(block, end)[0]
                found.append(str(block[start:end], "utf-8") if text else bytes(block[start:end]))
                if index % 8192 == 8191:
                    await lease.capacity.pace()
        except (struct.error, UnicodeError):
            end = -1
        if end != len(block):
            raise InvalidInput(f"input {shown(self.name)}: the bytes are not {list(self.shape)} UTF-8 strings or files")
        return found


def parameters(owner: dict[str, Any]) -> dict[str, Any]:
    return members(owner.get("parameters") or {}, "'parameters'")


@dataclass(frozen=True)
class Output:
    datatype: str
    width: int
    json: Part
    binary: Part


def _floats(width: int, select: Callable[[Answers], Any]) -> Output:
    def each(answers: Answers) -> list[bytes]:
        data = select(answers).tobytes()
        return [data[start : start + 4 * width] for start in range(0, len(data), 4 * width)]

    return Output("FP32", width, parts.flat(select), Part(each, lambda answers: select(answers).tobytes(), b""))


def _prefixed(text: str) -> bytes:
    return _LENGTH.pack(len(data := text.encode())) + data


def _labels(datatype: str, json: list[bytes], binary: list[bytes]) -> Output:
    def of(forms: list[bytes], joint: bytes) -> Part:
        return parts.listed(lambda answers: [forms[at] for at in answers.best()], joint)

    return Output(datatype, 1, of(json, b","), of(binary, b""))


def outputs(predictor: Predictor) -> dict[str, Output]:
    labels = predictor.labels
    if not labels.values:
        interval = {"interval": _floats(2, lambda answers: answers.intervals)} if predictor.manifest.interval else {}
        return {"prediction": _floats(1, lambda answers: answers.outputs)} | interval
    if all(type(label) is int for label in labels.values):
        prediction = _labels("INT64", labels.json, [struct.pack("<q", label) for label in labels.values])
    else:
        prediction = _labels("BYTES", list(map(orjson.dumps, labels.text)), list(map(_prefixed, labels.text)))
    return {"prediction": prediction, "probabilities": _floats(len(labels.values), lambda answers: answers.outputs)}


def top_classes(count: int) -> Output:
    """Triton's classification extension: "score:index:label" of the likeliest classes."""

    def of(encode: Callable[[str], bytes], joint: bytes) -> Part:
        def each(answers: Answers) -> list[bytes]:
            ranked = np.argsort(-answers.outputs, axis=1)[:, :count].tolist()
            return [
                joint.join(encode(f"{row[at]:f}:{at}:{answers.labels.text[at]}") for at in best)
                for row, best in zip(answers.outputs, ranked, strict=True)
            ]

        return parts.listed(each, joint)

    return Output("BYTES", count, of(orjson.dumps, b","), of(_prefixed, b""))
