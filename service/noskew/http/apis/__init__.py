"""The three APIs. Each owns its routes, its metadata, its error shape and its OpenAPI entries."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fastapi import APIRouter
from pydantic import BaseModel

from noskew.errors import NoskewError
from noskew.http.apis.native import routes as native_routes
from noskew.http.apis.native import schemas as native_schemas
from noskew.http.apis.tfserving import routes as v1_routes
from noskew.http.apis.tfserving import schemas as v1_schemas
from noskew.http.apis.v2 import routes as v2_routes
from noskew.http.apis.v2 import schemas as v2_schemas
from noskew.http.replies import Reply
from noskew.predictor.predictor import Predictor


class Api(NamedTuple):
    router: APIRouter
    error_reply: Callable[[NoskewError], Reply]
    describe_model: Callable[[Predictor], dict[str, Any]]  # a model's own paths in /openapi.json
    body_models: tuple[type[BaseModel], ...] = ()  # request bodies, which FastAPI does not see


NATIVE = Api(native_routes.router, native_routes.error_reply, native_schemas.describe_model)
V1 = Api(v1_routes.router, v1_routes.error_reply, v1_schemas.describe_model)
V2 = Api(
    v2_routes.router, v2_routes.error_reply, v2_schemas.describe_model, (v2_schemas.InferRequest,)
)
APIS = (NATIVE, V1, V2)


def error_reply(error: NoskewError, path: str) -> Reply:
    """The error in the shape of the API that the path belongs to."""
    first_segment = path[1:].partition("/")[0]
    return {"v1": V1, "v2": V2}.get(first_segment, NATIVE).error_reply(error)
