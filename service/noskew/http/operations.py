"""The routes for a container platform: health and metrics."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel

from noskew.http.apis.endpoint import service_of

router = APIRouter(tags=["operations"])


class Health(BaseModel):
    status: str
    reasons: list[str] | None = None


@router.get("/health/live", response_model_exclude_none=True)
async def live() -> Health:
    return Health(status="alive")


@router.get("/health/ready", response_model_exclude_none=True, responses={503: {"model": Health}})
async def ready(request: Request, response: Response) -> Health:
    """503 while there is no good model, and while the server stops."""
    service = service_of(request)
    if service.ready:
        return Health(status="ready")
    response.status_code = 503
    # This route needs no key, and the reasons name models.
    may_see_models = request.app.state.access.allows(dict(request.scope["headers"]))
    reasons = (
        ["the server is stopping"] if service.draining else service.registry.reasons_not_served()
    )
    return Health(status="not ready", reasons=reasons if may_see_models else None)


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """The counts of all workers, in Prometheus's format."""
    from noskew.http.metrics import Metrics  # prometheus_client is slow to import

    service = service_of(request)
    collector = Metrics(service.registry.live(), await service.stats_of_all_workers())
    text = await asyncio.to_thread(collector.text)
    return Response(text, media_type="text/plain; version=0.0.4")
