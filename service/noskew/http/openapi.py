"""/openapi.json: FastAPI's description of the routes, and each live model's own entries."""

from functools import lru_cache

import orjson
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from noskew.http.apis import APIS
from noskew.http.apis.describing import REFERENCE
from noskew.predictor.predictor import Predictor

_ABOUT = "Send raw values: each model scales them as it was trained to. A playground is at [/](./)."


@lru_cache(1)
def document(app: FastAPI, live: tuple[Predictor, ...]) -> bytes:
    described = get_openapi(
        title=app.title, version=app.version, description=_ABOUT, routes=app.routes
    )
    described["tags"] = [
        {"name": each.name, "description": f"version {each.version}"} for each in live
    ]
    bodies = [(model, "validation") for api in APIS for model in api.body_models]
    _, definitions = models_json_schema(bodies, ref_template=REFERENCE)  # type: ignore[arg-type]
    components = described["components"]
    components["schemas"] = definitions["$defs"] | components["schemas"]
    for predictor in live:
        for api in APIS:
            described["paths"] |= api.describe_model(predictor)
    if app.state.settings.api_key:
        components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"key": []}]
    return orjson.dumps(described)
