"""The FastAPI application. It answers every request that the fast lane leaves to it."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from noskew import __version__
from noskew.http import operations, pages
from noskew.http.access import Access
from noskew.http.apis import APIS, error_reply
from noskew.http.apis.endpoint import Endpoints
from noskew.http.apis.query import InvalidQuery
from noskew.http.failures import NoRoute
from noskew.http.middleware import RequestMiddleware
from noskew.http.server.settings import Settings
from noskew.serving.service import Service

_EXPOSED_HEADERS = [
    "x-request-id",
    "noskew-version",
    "noskew-warnings",
    "noskew-warned-rows",
    "noskew-failed-rows",
]


def create(service: Service, settings: Settings) -> FastAPI:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.load_models()
        following = asyncio.create_task(service.follow_folder())
        yield
        following.cancel()

    app = FastAPI(
        title="noskew",
        version=__version__,
        lifespan=lifespan,
        openapi_url=None,  # pages.py serves a description that follows the live models
        # tracing.py makes the spans, since the fast lane passes FastAPI by.
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={HTTPException: _no_route, RequestValidationError: _invalid_query},
        redirect_slashes=False,
    )
    app.state.service, app.state.settings = service, settings
    app.state.access = Access(settings)
    app.state.endpoints = Endpoints(service)
    for router in (operations.router, *(api.router for api in APIS), pages.router):
        app.include_router(router)
    # The middleware also turns each NoskewError that a route raises into its API's error reply.
    app.add_middleware(RequestMiddleware, service=service, access=app.state.access)
    if settings.cors_origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.cors_origins.replace(",", " ").split(),
            allow_methods=("GET", "POST"),
            allow_headers=("*",),
            expose_headers=_EXPOSED_HEADERS,
        )
    return app


async def _no_route(request: Request, error: HTTPException) -> Response:
    path, allowed = request.scope["path"], (error.headers or {}).get("Allow")
    return error_reply(NoRoute(request.method, path, allowed), path).as_response()


async def _invalid_query(request: Request, error: RequestValidationError) -> Response:
    return error_reply(InvalidQuery.of(error), request.scope["path"]).as_response()
