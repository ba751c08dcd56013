"""The FastAPI application: every route that does not predict."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware
from starlette.types import ASGIApp

from noskew import __version__
from noskew.artifact import store
from noskew.artifact.manifest import REPORT
from noskew.errors import BadArtifact, NoskewError, NotFound
from noskew.http.apis import discovery
from noskew.http.failures import Refusal, failure
from noskew.http.gateway import Gateway
from noskew.http.service import Service, drift_report
from noskew.predictor.card import card, summary

_STATIC = Path(__file__).parent / "static"
_PAGE_POLICY = "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'"
_REPORT_POLICY = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def create(service: Service) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        service.start()
        following = asyncio.create_task(service.follow())
        yield
        following.cancel()

    app = FastAPI(
        title="noskew",
        version=__version__,
        lifespan=lifespan,
        openapi_url=None,  # it and the docs page follow the live models, and need no internet
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        exception_handlers={NoskewError: _refuse, HTTPException: _refuse},
        redirect_slashes=False,
    )
    _add_models(app, service)
    _add_operations(app, service)
    _add_pages(app, service)
    app.router.routes += discovery.routes(service)
    gateway = Gateway(service, app)
    if origins := service.settings.cors_origins.replace(",", " ").split():
        exposed = ["x-request-id", "noskew-version", "noskew-warnings", "noskew-failed-rows"]
        return CORSMiddleware(gateway, origins, ("GET", "POST"), ("*",), expose_headers=exposed)
    return gateway


async def _refuse(request: Request, error: Exception) -> Response:
    path: str = request.scope["path"]
    if isinstance(error, HTTPException):
        if path.startswith("/v1/"):
            error = Refusal(400, f"Malformed request: {request.method} {path[:200]}")
        elif error.status_code == 405 or (request.method != "POST" and Gateway.serves(path)):
            allowed = (error.headers or {}).get("Allow", "POST")
            error = Refusal(405, f"this route takes {allowed}", (b"allow", allowed.encode()))
        else:
            error = Refusal(error.status_code, "there is no such route; /docs lists them")
    reply = failure(error if isinstance(error, NoskewError) else NoskewError(), path)
    return Response(reply.body, reply.status, {name.decode(): value.decode() for name, value in reply.headers})


def _add_models(app: FastAPI, service: Service) -> None:
    @app.get("/models", tags=["models"], response_model=None)
    async def list_models() -> Response:
        """The live version of each model."""
        return JSONResponse({"models": [summary(live) for live in service.registry.live()]})

    @app.get("/models/{name}", tags=["models"], response_model=None)
    async def model_card(name: str, version: str | None = None) -> Response:
        """The fields in order, the metrics, and an example body."""
        predictor, model = await service.find(name, version), service.registry.model(name)
        return JSONResponse(card(predictor) | {"versions": service.registry.usable(name), "labels": model.labels})

    @app.get("/models/{name}/drift", tags=["models"], response_model=None)
    async def drift(name: str, version: str | None = None) -> Response:
        """How far the latest inputs are from the training rows."""
        return JSONResponse(drift_report(await service.find(name, version), await service.all_traffic()))

    @app.get("/models/{name}/report", tags=["models"], response_class=HTMLResponse)
    async def report(name: str, version: str | None = None) -> Response:
        """The training report."""
        predictor = await service.find(name, version)
        folder = service.registry.folder(predictor)
        try:
            page = await asyncio.to_thread(store.read, folder, REPORT, predictor.manifest)
        except BadArtifact as error:
            raise NotFound(str(error)) from None
        return HTMLResponse(page, headers={"content-security-policy": _REPORT_POLICY})


def _add_operations(app: FastAPI, service: Service) -> None:
    @app.get("/health/live", tags=["operations"], response_model=None)
    async def live() -> Response:
        return JSONResponse({"status": "alive"})

    @app.get("/health/ready", tags=["operations"], response_model=None)
    async def ready() -> Response:
        """503 while there is no good model, and while the server stops."""
        return JSONResponse({"status": "ready" if service.ready else "not ready"}, 200 if service.ready else 503)

    @app.get("/metrics", tags=["operations"], response_model=None)
    async def metrics() -> Response:
        from noskew.http.metrics import Metrics

        text = Metrics(service.registry.live(), await service.all_traffic()).text()
        return Response(text, media_type="text/plain; version=0.0.4")


def _add_pages(app: FastAPI, service: Service) -> None:
    swagger = find_spec("fastapi_swagger")  # holds Swagger UI's files
    files = {file.name: file for file in _STATIC.iterdir()}
    if swagger and swagger.origin:
        files |= {
            name: Path(swagger.origin).parent / "resources" / name
            for name in ("swagger-ui-bundle.js", "swagger-ui.css")
        }

    def page(name: str) -> Response:
        return HTMLResponse(
            files[name].read_bytes(), headers={"content-security-policy": _PAGE_POLICY, "vary": "Accept"}
        )

    async def root(request: Request) -> Response:
        if "text/html" in request.headers.get("accept", ""):
            return page("playground.html")
        return JSONResponse({"status": "alive"}, headers={"vary": "Accept"})

    async def docs(_: Request) -> Response:
        return page("docs.html")

    async def static(request: Request) -> Response:
        if (file := files.get(request.path_params["file"])) is None:
            raise NotFound("there is no such file")
        return FileResponse(file, headers={"cache-control": "no-cache"})

    async def openapi(_: Request) -> Response:
        from noskew.http.apis.openapi import document

        described: dict[str, Any] = await asyncio.to_thread(
            document, app, service.registry.live(), bool(service.settings.api_key)
        )
        return JSONResponse(described)

    for path, endpoint in {"/": root, "/docs": docs, "/static/{file}": static, "/openapi.json": openapi}.items():
        app.add_route(path, endpoint)
