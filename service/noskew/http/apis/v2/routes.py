"""The routes of /v2, and the shape of its errors."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from noskew import __version__
from noskew.errors import NoskewError
from noskew.http.apis.describing import ModelNames, ProtocolFailure, reference, request_entry
from noskew.http.apis.endpoint import find_predictor, respond, service_of
from noskew.http.apis.query import ScoringQuery, VersionQuery
from noskew.http.apis.v2 import schemas
from noskew.http.apis.v2.endpoint import Infer
from noskew.http.failures import plain_error
from noskew.http.replies import Reply

router = APIRouter(tags=["Open Inference Protocol"], responses={"4XX": {"model": ProtocolFailure}})

_LIVE = "/v2/models/{name}"
_NUMBERED = "/v2/models/{name}/versions/{number}"

Version = Annotated[VersionQuery, Query()]


@router.post(f"{_NUMBERED}/infer", include_in_schema=False)
@router.post(
    Infer.route,
    response_model=schemas.InferReply,
    openapi_extra=request_entry(reference(schemas.InferRequest), ScoringQuery),
)
async def infer(name: str, request: Request) -> Response:
    return await respond(request, Infer)


@router.get("/v2/", include_in_schema=False)
@router.get("/v2")
async def server_metadata() -> schemas.ServerMetadata:
    extensions = ["binary_tensor_data", "classification", "model_configuration"]
    return schemas.ServerMetadata(name="noskew", version=__version__, extensions=extensions)


@router.get("/v2/health/live")
async def live() -> schemas.Liveness:
    return schemas.Liveness()


@router.get("/v2/health/ready", responses={503: {"model": schemas.Readiness}})
async def ready(request: Request, response: Response) -> schemas.Readiness:
    is_ready = service_of(request).ready
    response.status_code = 200 if is_ready else 503
    return schemas.Readiness(ready=is_ready)


@router.get("/v2/models")
async def list_models(request: Request) -> ModelNames:
    return ModelNames(models=[live.name for live in service_of(request).registry.live()])


@router.post("/v2/repository/index")
async def repository_index(request: Request) -> list[schemas.IndexEntry]:
    live = service_of(request).registry.live()
    return [schemas.IndexEntry(name=each.name, version=str(each.version)) for each in live]


@router.get(_NUMBERED, include_in_schema=False)
@router.get(_LIVE)
async def model_metadata(name: str, query: Version, request: Request) -> schemas.ModelMetadata:
    metadata = schemas.metadata(await find_predictor(request))
    metadata.versions = list(map(str, service_of(request).registry.usable(name)))
    return metadata


@router.get(f"{_NUMBERED}/ready", include_in_schema=False)
@router.get(f"{_LIVE}/ready")
async def model_ready(name: str, query: Version, request: Request) -> schemas.ModelReadiness:
    return schemas.ModelReadiness(name=(await find_predictor(request)).name)


@router.get(f"{_NUMBERED}/config", include_in_schema=False)
@router.get(f"{_LIVE}/config")
async def model_config(name: str, query: Version, request: Request) -> schemas.ModelConfig:
    metadata = schemas.metadata(await find_predictor(request))
    return schemas.ModelConfig(
        name=name,
        platform=metadata.platform,
        max_batch_size=service_of(request).limits.max_rows,
        input=list(map(schemas.TensorConfig.of, metadata.inputs)),
        output=list(map(schemas.TensorConfig.of, metadata.outputs)),
    )


def error_reply(error: NoskewError) -> Reply:
    return plain_error(error, "error")
