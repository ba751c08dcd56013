"""The pieces of a model's entries in /openapi.json, as dictionaries, which are quick to build."""

import base64
import io
from typing import Any

import numpy as np
from pydantic import BaseModel

from noskew.artifact.manifest import Manifest
from noskew.predictor import card
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.columns.base import ColumnType
from noskew.schema import Image

JsonSchema = dict[str, Any]

REFERENCE = "#/components/schemas/{model}"
_MOST_EXAMPLE_PIXELS = 1024


class ProtocolFailure(BaseModel):
    """An error of /v1 or /v2."""

    error: str


class ModelNames(BaseModel):
    """KServe's list, on /v1 and /v2."""

    models: list[str]


def reference(model: type[BaseModel]) -> JsonSchema:
    return {"$ref": REFERENCE.format(model=model.__name__)}


def array_of(items: JsonSchema, **more: Any) -> JsonSchema:
    return {"type": "array", "items": items, **more}


def object_of(properties: dict[str, JsonSchema]) -> JsonSchema:
    return {"type": "object", "properties": properties, "required": list(properties)}


def json_content(schema: JsonSchema, **more: Any) -> dict[str, Any]:
    return {"application/json": {"schema": schema, **more}}


def _field_schema(field: ColumnType) -> JsonSchema:
    schema = field.json_schema()
    return {"anyOf": [schema, {"type": "null"}]} if field.feature.nullable else schema


def _pixels_schema(image: Image) -> JsonSchema:
    pixel = {"type": "number", "minimum": 0, "maximum": 255}
    return array_of(pixel, minItems=image.size, maxItems=image.size)


def record_schema(predictor: Predictor) -> JsonSchema:
    """One record, as an object."""
    manifest = predictor.manifest
    if manifest.image:
        file = {"type": "string", "description": "Base64, or a data URL."}
        return {
            "anyOf": [
                object_of({"pixels": _pixels_schema(manifest.image)}),
                object_of({"image": file}),
            ]
        }
    return object_of({field.name: _field_schema(field) for field in predictor.reader.types})


def records_schema(predictor: Predictor) -> JsonSchema:
    """An array of records, each an object or a list of values."""
    manifest = predictor.manifest
    if manifest.image:
        values = _pixels_schema(manifest.image)
    else:
        fields = [_field_schema(field) for field in predictor.reader.types]
        values = {
            "type": "array",
            "prefixItems": fields,
            "minItems": len(fields),
            "maxItems": len(fields),
        }
    return array_of({"anyOf": [record_schema(predictor), values]})


def example_record(manifest: Manifest) -> dict[str, Any]:
    """The card's example or, where its pixels would bloat the description, a small PNG."""
    if not manifest.image or manifest.image.size <= _MOST_EXAMPLE_PIXELS:
        return card.example(manifest)
    import PIL.Image  # Pillow is slow to import

    small = Image(28, 28, 1, [28, 28], "raw", digits=False)
    file = io.BytesIO()
    PIL.Image.fromarray(np.array(card.drawn_seven(small), np.uint8).reshape(28, 28)).save(
        file, "PNG"
    )
    return {"image": base64.b64encode(file.getvalue()).decode()}


def post_entry(
    path: str,
    model_name: str,
    summary: str,
    content: dict[str, Any],
    reply: JsonSchema,
    failure: type[BaseModel] = ProtocolFailure,
    query: type[BaseModel] | None = None,
) -> dict[str, Any]:
    """One path of one model."""
    operation = {
        "tags": [model_name],
        "summary": summary,
        "operationId": "post" + path.replace("/", "_").replace(":", "_"),
        "parameters": _query_parameters(query) if query else [],
        "requestBody": {"required": True, "content": content},
        "responses": {
            "200": {"description": "Answered", "content": json_content(reply)},
            "4XX": {"description": "Refused", "content": json_content(reference(failure))},
        },
    }
    return {path: {"post": operation}}


def request_entry(body: JsonSchema, query: type[BaseModel]) -> dict[str, Any]:
    """For a route that reads its body and its query itself, so that FastAPI does not see them."""
    request_body = {"required": True, "content": json_content(body)}
    return {"parameters": _query_parameters(query), "requestBody": request_body}


def _query_parameters(query: type[BaseModel]) -> list[dict[str, Any]]:
    parameters = []
    for name, field in query.model_fields.items():
        schema = {"type": "boolean" if field.annotation is bool else "string"}
        parameters.append(
            {"name": name, "in": "query", "description": field.description, "schema": schema}
        )
    return parameters
