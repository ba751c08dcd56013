"""The bodies of /v2, a model's metadata, and its entry in /openapi.json."""

from typing import Any

import orjson
from pydantic import BaseModel

from noskew.http.apis import describing
from noskew.http.apis.v2.outputs import output_tensors
from noskew.predictor.predictor import Predictor

_DATATYPES = {"number": "FP64", "string": "BYTES", "integer": "INT64", "boolean": "BOOL"}


class TensorMetadata(BaseModel):
    name: str
    datatype: str
    shape: list[int]


class Tensor(TensorMetadata):
    data: list[Any]


class InferRequest(BaseModel):
    id: str | None = None
    inputs: list[Tensor]
    outputs: list[dict[str, Any]] | None = None


class InferReply(BaseModel):
    model_name: str
    model_version: str
    outputs: list[Tensor]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class Liveness(BaseModel):
    live: bool = True


class Readiness(Liveness):
    ready: bool


class ModelReadiness(BaseModel):
    name: str
    ready: bool = True


class ModelMetadata(BaseModel):
    name: str
    platform: str = "onnx_onnxv1"
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]
    properties: dict[str, str]
    versions: list[str] = []


class TensorConfig(BaseModel):
    name: str
    data_type: str
    dims: list[int]

    @classmethod
    def of(cls, tensor: TensorMetadata) -> "TensorConfig":
        data_type = "TYPE_" + tensor.datatype.replace("BYTES", "STRING")
        return cls(name=tensor.name, data_type=data_type, dims=tensor.shape[1:])


class ModelConfig(BaseModel):
    name: str
    platform: str
    max_batch_size: int
    input: list[TensorConfig]
    output: list[TensorConfig]


class IndexEntry(BaseModel):
    name: str
    version: str
    state: str = "READY"


def _tensor(name: str, datatype: str, row_shape: list[int]) -> TensorMetadata:
    return TensorMetadata(name=name, datatype=datatype, shape=[-1, *row_shape])


def _inputs(predictor: Predictor) -> list[TensorMetadata]:
    manifest = predictor.manifest
    if manifest.image:
        return [_tensor("pixels", "FP32", manifest.image.shape)]
    if predictor.reader.takes_numbers((manifest.width,)):
        return [_tensor("features", "FP32", [manifest.width])]
    return [_tensor(field.name, _DATATYPES[field.scalar], [1]) for field in predictor.reader.types]


def metadata(predictor: Predictor) -> ModelMetadata:
    outputs = [
        _tensor(name, output.datatype, [output.width])
        for name, output in output_tensors(predictor).items()
    ]
    properties = {"features": orjson.dumps(predictor.reader.names).decode()}
    if predictor.manifest.classes:
        properties["classes"] = orjson.dumps(predictor.manifest.classes).decode()
    return ModelMetadata(
        name=predictor.name, inputs=_inputs(predictor), outputs=outputs, properties=properties
    )


def _example_inputs(predictor: Predictor) -> list[dict[str, Any]]:
    record, tensors = describing.example_record(predictor.manifest), _inputs(predictor)
    values = list(record.values())
    if not predictor.manifest.image:
        columns = [values] if len(tensors) == 1 else [[value] for value in values]
    elif "image" in record:
        tensors, columns = [_tensor("image", "BYTES", [1])], [values]
    else:
        columns = values
    return [
        {
            "name": tensor.name,
            "datatype": tensor.datatype,
            "shape": [1, *tensor.shape[1:]],
            "data": data,
        }
        for tensor, data in zip(tensors, columns, strict=True)
    ]


def describe_model(predictor: Predictor) -> dict[str, Any]:
    name, summary = predictor.name, "Predict by the Open Inference Protocol"
    example = {"inputs": _example_inputs(predictor)}
    content = describing.json_content(describing.reference(InferRequest), example=example)
    return describing.post_entry(
        f"/v2/models/{name}/infer", name, summary, content, describing.reference(InferReply)
    )
