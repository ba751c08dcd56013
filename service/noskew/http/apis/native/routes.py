"""The native API's routes, and the shape of its errors."""

import asyncio
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from noskew.artifact import store
from noskew.artifact.manifest import REPORT
from noskew.errors import BadArtifact, InvalidInput, NoskewError, NotFound
from noskew.http.apis.describing import request_entry
from noskew.http.apis.endpoint import find_predictor, respond, service_of
from noskew.http.apis.native import schemas
from noskew.http.apis.native.endpoints import Explain, InvalidRecord, Predict
from noskew.http.apis.native.status import Status, status
from noskew.http.apis.query import InvalidQuery, VersionQuery
from noskew.http.failures import plain_error
from noskew.http.replies import JSON, Reply
from noskew.predictor.card import card, summary
from noskew.serving.service import drift_report

router = APIRouter(tags=["models"], responses={"4XX": {"model": schemas.Failure}})

_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_RECORDS = request_entry(
    {"anyOf": [{"type": "object"}, {"type": "array", "items": {}}]}, schemas.PredictQuery
)

Version = Annotated[VersionQuery, Query()]


@router.post(Predict.route, response_model=schemas.Prediction, openapi_extra=_RECORDS)
async def predict(name: str, request: Request) -> Response:
    """Answer one record, many records, a table's file, or pictures."""
    return await respond(request, Predict)


@router.post(Explain.route, response_model=schemas.Explanation, openapi_extra=_RECORDS)
async def explain(name: str, request: Request) -> Response:
    """Why one record got its answer."""
    return await respond(request, Explain)


@router.get("/models", response_model=schemas.ModelList)
async def list_models(request: Request) -> dict[str, Any]:
    """The live version of each model."""
    return {"models": [summary(live) for live in service_of(request).registry.live()]}


@router.get("/models/{name}", response_model=schemas.Card)
async def model_card(name: str, query: Version, request: Request) -> dict[str, Any]:
    """The fields in order, the metrics, and an example body."""
    predictor, registry = await find_predictor(request), service_of(request).registry
    return card(predictor) | {
        "versions": registry.usable(name),
        "labels": registry.model(name).labels,
    }


@router.get("/models/{name}/status")
async def model_status(name: str, request: Request) -> Status:
    """Every version with its scores and traffic, and how a canary and a shadow are doing."""
    service = service_of(request)
    state, faults = service.registry.model(name), service.registry.faults(name)
    workers = await service.stats_of_all_workers()
    return await asyncio.to_thread(status, name, state, faults, workers)


@router.get("/models/{name}/drift", response_model=schemas.Drift, response_model_exclude_none=True)
async def drift(name: str, query: Version, request: Request) -> dict[str, Any]:
    """How far the latest inputs and predictions are from the training rows."""
    predictor = await find_predictor(request)
    return await asyncio.to_thread(
        drift_report, predictor, await service_of(request).stats_of_all_workers()
    )


@router.get("/models/{name}/report", response_class=HTMLResponse)
async def report(name: str, query: Version, request: Request) -> Response:
    """The training report."""
    predictor = await find_predictor(request)
    folder = service_of(request).registry.folder(predictor)
    try:
        page = await asyncio.to_thread(store.read, folder, REPORT, predictor.manifest)
    except BadArtifact as error:
        raise NotFound(str(error)) from None
    return HTMLResponse(page, headers={"content-security-policy": _REPORT_POLICY})


def error_reply(error: NoskewError) -> Reply:
    """Invalid input is a 422 in FastAPI's shape, with each entry's row and field added."""
    if not isinstance(error, InvalidInput):
        return plain_error(error, "detail")
    source = "query" if isinstance(error, InvalidQuery) else "body"
    problems = []
    for entry in error.entries:
        row, field = entry["row"], entry["field"]
        steps = [source, None if isinstance(error, InvalidRecord) else row, field]
        location = [step for step in steps if step is not None]
        problems.append(
            {
                "type": entry["code"],
                "loc": location,
                "msg": entry["message"],
                "row": row,
                "field": field,
            }
        )
    return Reply(422, (JSON,), orjson.dumps({"detail": problems}))
