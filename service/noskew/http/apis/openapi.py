"""Describes each live model's routes, with pydantic schemas built from its manifest."""

from typing import Annotated, Any, Literal

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel, Field, TypeAdapter, create_model

from noskew.artifact.manifest import Manifest
from noskew.http.apis import v2
from noskew.predictor.card import example
from noskew.predictor.predictor import Predictor
from noskew.schema import Feature, Label

_FILE = {"schema": {"type": "string", "format": "binary"}}
_VERSION = {"name": "version", "in": "query", "description": "A number or a label.", "schema": {"type": "string"}}


class Notice(BaseModel):
    row: int | None
    field: str | None
    code: str
    message: str


class Problem(BaseModel):
    type: str
    loc: list[str | int]
    msg: str
    row: int | None
    field: str | None


class Failure(BaseModel):
    detail: list[Problem] | str


class ProtocolFailure(BaseModel):
    error: str


class Tensor(BaseModel):
    name: str
    datatype: str
    shape: list[int]
    data: list[Any]


class InferRequest(BaseModel):
    id: str | None = None
    inputs: list[Tensor]
    outputs: list[dict[str, Any]] | None = None


class InferReply(BaseModel):
    model_name: str
    model_version: str
    outputs: list[Tensor]


def _field(feature: Feature) -> Any:
    kind: Any = float
    about = None if feature.range is None else "Trained on {:g} to {:g}.".format(*feature.range)
    if feature.categories and not feature.rare:
        kind = Literal[tuple(feature.categories)]
    elif feature.categories is not None:
        kind, about = str if feature.type == "string" else float, "Unseen categories are answered with a warning."
    return kind | None if feature.nullable else kind, Field(alias=feature.name, title=feature.name, description=about)


def _records(name: str, manifest: Manifest) -> tuple[Any, Any]:
    """The type of one record, and of an element of an array."""
    if not manifest.image:
        fields: Any = {f"f{at}": _field(feature) for at, feature in enumerate(manifest.features)}
        record = create_model(f"{name}_Record", **fields)
        return record, record | tuple[*(kind for kind, _ in fields.values())]  # type: ignore[misc]
    size = manifest.image.size
    pixels = Annotated[list[Annotated[float, Field(ge=0, le=255)]], Field(min_length=size, max_length=size)]
    file = create_model("ImageFile", image=(str, Field(description="Base64, or a data URL.")))
    either = create_model(f"{name}_Pixels", pixels=(pixels, ...)) | file
    return either, either | pixels


def _replies(name: str, manifest: Manifest) -> Any:
    common: Any = {"model": (str, ...), "version": (int, ...), "warnings": (list[Notice], ...)}
    one: dict[str, Any] = {"prediction": float}
    many: dict[str, Any] = {"predictions": list[float]}
    if manifest.classes:
        one = {"prediction": Label, "confidence": float, "probabilities": dict[str, float]}
        many = {"predictions": list[Label], "confidences": list[float], "classes": list[Label]}
        many["probabilities"] = list[list[float]]
    elif manifest.interval:
        one["interval"], many["intervals"] = tuple[float, float], list[tuple[float, float]]
    return create_model(f"{name}_Answer", **common, **one) | create_model(f"{name}_Answers", **common, **many)


class _Paths:
    def __init__(self, described: dict[str, Any]) -> None:
        self._paths = described["paths"]
        self._schemas = described.setdefault("components", {}).setdefault("schemas", {})

    def _json(self, kind: Any, **more: Any) -> dict[str, Any]:
        schema = TypeAdapter(kind).json_schema(ref_template="#/components/schemas/{model}")
        self._schemas |= schema.pop("$defs", {})
        return {"application/json": {"schema": schema, **more}}

    def _post(self, path: str, tag: str, summary: str, content: dict[str, Any], reply: Any) -> None:
        foreign = path.startswith(("/v1", "/v2"))
        refused = {"description": "Refused", "content": self._json(ProtocolFailure if foreign else Failure)}
        operation = {
            "tags": [tag],
            "summary": summary,
            "operationId": "post" + path.replace("/", "_").replace(":", "_"),
            "parameters": [] if foreign else [_VERSION],
            "requestBody": {"required": True, "content": content},
            "responses": {"200": {"description": "Answered", "content": self._json(reply)}, "4XX": refused},
        }
        self._paths[path] = {"post": operation}

    def add(self, predictor: Predictor) -> None:
        name, manifest = predictor.name, predictor.manifest
        stem = name.encode().hex() if "." in name else name  # pydantic cuts a name at its dots
        (record, element), sample = _records(stem, manifest), example(manifest)
        content = self._json(record | list[element], example=sample)  # type: ignore[valid-type]
        content |= {"image/*": _FILE} if manifest.image else {"text/csv": {"schema": {"type": "string"}}}
        self._post(f"/models/{name}/predict", name, "Predict", content, _replies(stem, manifest))
        self._post(
            f"/models/{name}/explain", name, "Explain one record", self._json(record, example=sample), dict[str, Any]
        )

        instances = create_model(f"{stem}_Instances", instances=(list[element], ...))  # type: ignore[valid-type]
        content = self._json(instances, example={"instances": [sample]})
        reply = create_model("Predictions", predictions=(list[list[float]], ...))
        self._post(f"/v1/models/{name}:predict", name, "Predict as TensorFlow Serving does", content, reply)

        tensors, values = v2.metadata(predictor)["inputs"], list(sample.values())
        columns = values if manifest.image else [values] if len(tensors) == 1 else [[value] for value in values]
        inputs = [x | {"shape": [1, *x["shape"][1:]], "data": data} for x, data in zip(tensors, columns, strict=True)]
        content = self._json(InferRequest, example={"inputs": inputs})
        self._post(f"/v2/models/{name}/infer", name, "Predict by the Open Inference Protocol", content, InferReply)


def document(app: FastAPI, live: list[Predictor], guarded: bool) -> dict[str, Any]:
    about = "Send raw values: each model scales them as it was trained to. A playground is at [/](./)."
    described = get_openapi(title=app.title, version=app.version, description=about, routes=app.routes)
    described["tags"] = [{"name": each.name, "description": f"version {each.version}"} for each in live]
    paths = _Paths(described)
    for predictor in live:
        paths.add(predictor)
    if guarded:
        described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"key": []}]
    return described
