"""The replies of /v1, a model's signature, and its entry in /openapi.json."""

from typing import Any

from pydantic import BaseModel

from noskew.http.apis import describing
from noskew.predictor.predictor import Predictor

SIGNATURE = "serving_default"
_DTYPES = {"number": "DT_FLOAT", "string": "DT_STRING", "integer": "DT_INT64", "boolean": "DT_BOOL"}


class Predictions(BaseModel):
    """The reply to `instances`."""

    predictions: list[list[float]]


class Outputs(BaseModel):
    """The reply to `inputs`."""

    outputs: list[list[float]]


class RegressResults(BaseModel):
    results: list[float]


class ClassifyResults(BaseModel):
    results: list[list[tuple[str, float]]]


class Explanations(BaseModel):
    explanations: list[dict[str, Any]]


class VersionStatus(BaseModel):
    version: str
    state: str = "AVAILABLE"
    status: dict[str, str] = {"error_code": "OK", "error_message": ""}


class ModelStatus(BaseModel):
    """`name` and `ready` are for KServe's client."""

    model_version_status: list[VersionStatus]
    name: str
    ready: bool = True


class ModelSpec(BaseModel):
    name: str
    signature_name: str = ""
    version: str


class Signatures(BaseModel):
    model_spec: ModelSpec
    metadata: dict[str, Any]


def _tensor_info(name: str, dtype: str, row_shape: list[int]) -> dict[str, Any]:
    dimensions = [{"size": str(size), "name": ""} for size in (-1, *row_shape)]
    return {
        "dtype": dtype,
        "tensor_shape": {"dim": dimensions, "unknown_rank": False},
        "name": f"{name}:0",
    }


def signatures(predictor: Predictor) -> Signatures:
    manifest = predictor.manifest
    row_shape = manifest.image.shape if manifest.image else []
    inputs = {
        field.name: _tensor_info(field.name, _DTYPES[field.scalar], row_shape)
        for field in predictor.reader.types
    }
    output = "probabilities" if manifest.classes else "prediction"
    signature = {
        "inputs": inputs,
        "outputs": {output: _tensor_info(output, "DT_FLOAT", [len(manifest.classes) or 1])},
        "method_name": "tensorflow/serving/predict",
        "defaults": {},
    }
    return Signatures(
        model_spec=ModelSpec(name=predictor.name, version=str(predictor.version)),
        metadata={
            "signature_def": {"signature_def": {SIGNATURE: signature}}
        },  # nested twice, as there
    )


def describe_model(predictor: Predictor) -> dict[str, Any]:
    name, manifest = predictor.name, predictor.manifest
    body = describing.object_of({"instances": describing.records_schema(predictor)})
    content = describing.json_content(
        body, example={"instances": [describing.example_record(manifest)]}
    )
    summary, reply = "Predict as TensorFlow Serving does", describing.reference(Predictions)
    return describing.post_entry(f"/v1/models/{name}:predict", name, summary, content, reply)
