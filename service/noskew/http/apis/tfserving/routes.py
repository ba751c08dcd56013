"""The routes of /v1, and the shape and wording of its errors."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Query, Request, Response

from noskew.errors import InvalidInput, NoskewError, NotFound, UnknownLabel, shown
from noskew.http.apis.describing import ModelNames, ProtocolFailure, request_entry
from noskew.http.apis.endpoint import Endpoint, find_predictor, respond, service_of
from noskew.http.apis.query import ScoringQuery, VersionQuery, asked_version
from noskew.http.apis.tfserving import endpoints, schemas
from noskew.http.failures import NoRoute, Refusal, plain_error
from noskew.http.replies import Reply
from noskew.predictor.predictor import Predictor

router = APIRouter(tags=["TensorFlow Serving"], responses={"4XX": {"model": ProtocolFailure}})

Handler = TypeVar("Handler", bound=Callable[..., Any])
Version = Annotated[VersionQuery, Query()]


def _model_route(method: str, ending: str, **options: Any) -> Callable[[Handler], Handler]:
    """Add a route three times: for the live version, for a numbered one, and for a labelled one."""
    if method == "POST":
        options["openapi_extra"] = request_entry({"type": "object"}, ScoringQuery)

    def add(handler: Handler) -> Handler:
        for selector in ("", "/versions/{number}", "/labels/{label}"):
            path = f"/v1/models/{{name}}{selector}{ending}"
            router.add_api_route(
                path, handler, methods=[method], include_in_schema=not selector, **options
            )
        return handler

    return add


@_model_route("POST", ":predict", response_model=schemas.Predictions | schemas.Outputs)
async def predict(name: str, request: Request) -> Response:
    return await _respond(request, endpoints.Predict)


@_model_route("POST", ":regress", response_model=schemas.RegressResults)
async def regress(name: str, request: Request) -> Response:
    return await _respond(request, endpoints.Regress)


@_model_route("POST", ":classify", response_model=schemas.ClassifyResults)
async def classify(name: str, request: Request) -> Response:
    return await _respond(request, endpoints.Classify)


@_model_route("POST", ":explain", response_model=schemas.Explanations)
async def explain(name: str, request: Request) -> Response:
    return await _respond(request, endpoints.Explain)


@router.get("/v1/models")
async def list_models(request: Request) -> ModelNames:
    return ModelNames(models=[live.name for live in service_of(request).registry.live()])


@_model_route("GET", "")
async def status(name: str, query: Version, request: Request) -> schemas.ModelStatus:
    if ":" in name:
        raise NoRoute(request.method, request.scope["path"], allowed=None)
    predictor = await _find(request)
    others = [] if asked_version(request) else service_of(request).registry.usable(name)[::-1]
    versions = dict.fromkeys([predictor.version, *others])
    statuses = [schemas.VersionStatus(version=str(version)) for version in versions]
    return schemas.ModelStatus(model_version_status=statuses, name=name)


@_model_route("GET", "/metadata")
async def metadata(name: str, query: Version, request: Request) -> schemas.Signatures:
    return schemas.signatures(await _find(request))


async def _respond(request: Request, kind: type[Endpoint]) -> Response:
    _check_number(request)
    try:
        return await respond(request, kind)
    except NotFound as error:
        raise _reworded(error, "Servable not found for request") from None


async def _find(request: Request) -> Predictor:
    _check_number(request)
    try:
        return await find_predictor(request)
    except NotFound as error:
        model_exists = request.path_params["name"] in service_of(request).registry.models
        wording = (
            "Could not find version" if model_exists else "Could not find any versions of model"
        )
        raise _reworded(error, wording) from None


def _check_number(request: Request) -> None:
    number = request.path_params.get("number", "1")
    if not (number.isascii() and number.isdigit() and len(number) < 19):
        raise InvalidInput(f"Failed to convert version: {shown(number)} to numeric")


def _reworded(error: NotFound, wording: str) -> Refusal:
    """The error with the status and the first words that TensorFlow Serving's clients expect."""
    if isinstance(error, UnknownLabel):
        return Refusal(400, f"Unrecognized servable version label: {error}")
    return Refusal(404, f"{wording}: {error}")


def error_reply(error: NoskewError) -> Reply:
    if isinstance(error, NoRoute):
        error = Refusal(400, f"Malformed request: {error.request_line}")
    return plain_error(error, "error")
