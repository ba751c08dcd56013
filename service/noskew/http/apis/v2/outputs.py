"""The output tensors of the Open Inference Protocol, and the reply that holds them."""

import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import orjson

from noskew.errors import Entry, InvalidInput, listing, shown
from noskew.http.apis.v2.inputs import STRING_LENGTH, parameters
from noskew.http.decoding.rows import members
from noskew.http.replies import JSON, Reply, ReplyEncoder, RowTags, short_warnings
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.predictor.reply_parts import Part, flat, listed
from noskew.preprocessing.batch import spans

HEADER_LENGTH = b"inference-header-content-length"
_BINARY = (b"content-type", b"application/octet-stream")
_VALID_ID = re.compile("[^\ud800-\udfff]{0,1000}")


@dataclass(frozen=True)
class OutputTensor:
    datatype: str
    width: int
    json: Part
    binary: Part


def _floats(width: int, select: Callable[[Answers], Any]) -> OutputTensor:
    def split(answers: Answers, row_counts: list[int]) -> list[bytes]:
        array = select(answers)
        return [array[rows].tobytes() for rows in spans(row_counts)]

    return OutputTensor("FP32", width, flat(select), Part(split, b""))


def _length_prefixed(text: str) -> bytes:
    data = text.encode()
    return STRING_LENGTH.pack(len(data)) + data


def _labels(datatype: str, json: list[bytes], binary: list[bytes]) -> OutputTensor:
    def part(encoded_labels: list[bytes], joint: bytes) -> Part:
        return listed(lambda answers: [encoded_labels[best] for best in answers.best()], joint)

    return OutputTensor(datatype, 1, part(json, b","), part(binary, b""))


def _top_classes(count: int) -> OutputTensor:
    """Triton's classification extension: "score:index:label" of the likeliest classes."""

    def part(encode: Callable[[str], bytes], joint: bytes) -> Part:
        def each(answers: Answers) -> list[bytes]:
            ranked = np.argsort(-answers.outputs, axis=1)[:, :count].tolist()
            return [
                joint.join(
                    encode(f"{scores[index]:f}:{index}:{answers.labels.text[index]}")
                    for index in likeliest
                )
                for scores, likeliest in zip(answers.outputs, ranked, strict=True)
            ]

        return listed(each, joint)

    return OutputTensor("BYTES", count, part(orjson.dumps, b","), part(_length_prefixed, b""))


def output_tensors(predictor: Predictor) -> dict[str, OutputTensor]:
    labels = predictor.labels
    if not labels.values:
        outputs = {"prediction": _floats(1, lambda answers: answers.outputs)}
        if predictor.manifest.interval:
            outputs["interval"] = _floats(2, lambda answers: answers.intervals)
        return outputs
    if all(type(label) is int for label in labels.values):
        prediction = _labels(
            "INT64", labels.json, [struct.pack("<q", label) for label in labels.values]
        )
    else:
        prediction = _labels(
            "BYTES", list(map(orjson.dumps, labels.text)), list(map(_length_prefixed, labels.text))
        )
    return {
        "prediction": prediction,
        "probabilities": _floats(len(labels.values), lambda answers: answers.outputs),
    }


class RequestedOutputs:
    """The outputs that a request asks for, each in JSON or in binary."""

    def __init__(
        self, predictor: Predictor, available: dict[str, OutputTensor], document: dict[str, Any]
    ) -> None:
        self._opening = b'{"model_name":%b,"model_version":"%%d"' % orjson.dumps(predictor.name)
        self._version = predictor.version
        # Each output's JSON, and whether its data is binary.
        self._templates: list[tuple[bytes, bool]] = []
        self._parts: tuple[Part, ...] = ()
        self.values_per_row = 0
        for name, (output, is_binary) in _choose(available, document).items():
            described = b'{"name":"%b","datatype":"%b",' % (name.encode(), output.datatype.encode())
            shape = b'"shape":[%%d,%d],' % output.width
            data = b'"parameters":{"binary_data_size":%d}}' if is_binary else b'"data":[%b]}'
            self._templates.append((described + shape + data, is_binary))
            self._parts += (output.binary if is_binary else output.json,)
            self.values_per_row += output.width
        request_id = document.get("id")
        if request_id is not None and not (
            isinstance(request_id, str) and _VALID_ID.fullmatch(request_id)
        ):
            raise InvalidInput("'id' must be a string of up to 1,000 characters")
        self.encoder = self.encoder_with_id(b"" if request_id is None else orjson.dumps(request_id))

    def encoder_with_id(self, id_json: bytes) -> ReplyEncoder:
        return ReplyEncoder(self._parts, partial(self._assemble, id_json))

    def _assemble(
        self,
        id_json: bytes,
        texts: Sequence[bytes],
        row_count: int,
        warnings: list[Entry],
        tags: RowTags | None,
    ) -> Reply:
        described, blocks = [], []
        for (template, is_binary), text in zip(self._templates, texts, strict=True):
            described.append(template % (row_count, len(text) if is_binary else text))
            if is_binary:
                blocks.append(text)
        echoed_id = b',"id":' + id_json if id_json else b""
        opening = self._opening % ((tags and tags.version) or self._version)
        closing = _parameters(warnings, tags) + b"}" if warnings or tags else b"}"
        json = b'%b%b,"outputs":[%b]%b' % (opening, echoed_id, b",".join(described), closing)
        if not blocks:
            return Reply(200, (JSON,), json)
        return Reply(200, (_BINARY, (HEADER_LENGTH, b"%d" % len(json))), b"".join([json, *blocks]))


def _parameters(warnings: list[Entry], tags: RowTags | None) -> bytes:
    """The protocol's parameters cannot be lists, so each is a string of JSON."""
    values = {"warnings": short_warnings(warnings)} if warnings else {}
    for name, listed_values in tags.lists().items() if tags else ():
        values[name] = orjson.dumps(listed_values).decode()
    return b',"parameters":' + orjson.dumps(values) if values else b""


def _choose(
    available: dict[str, OutputTensor], document: dict[str, Any]
) -> dict[str, tuple[OutputTensor, bool]]:
    binary_by_default = parameters(document).get("binary_data_output") is True
    requested = document.get("outputs") or [{"name": name} for name in available]
    if not isinstance(requested, list):
        raise InvalidInput("'outputs' must be a short list")
    chosen = {}
    for each in requested:
        name, options = members(each, "each output").get("name"), parameters(each)
        if not isinstance(name, str) or name not in available or name in chosen:
            raise InvalidInput(
                f"output {shown(name)} is unknown or repeated; there are {listing(available)}"
            )
        output, class_count = available[name], options.get("classification")
        if class_count:
            if name != "probabilities" or type(class_count) is not int or class_count < 0:
                raise InvalidInput(
                    "'classification' is a count of classes, for the output 'probabilities'"
                )
            output = _top_classes(min(class_count, output.width))
        chosen[name] = output, options.get("binary_data", binary_by_default) is True
    return chosen
