"""The routes for a browser: the playground, and the API's description with its viewer."""

import asyncio
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from noskew.errors import NotFound
from noskew.http import openapi
from noskew.http.apis.endpoint import service_of

router = APIRouter(include_in_schema=False)

_PAGE_POLICY = "default-src 'self'; img-src 'self' data: blob:; style-src 'self' 'unsafe-inline'"


@cache
def _static_files() -> dict[str, Path]:
    files = {file.name: file for file in (Path(__file__).parent / "static").iterdir()}
    swagger = find_spec("fastapi_swagger")  # holds Swagger UI's files, so /docs needs no internet
    if swagger and swagger.origin:
        resources = Path(swagger.origin).parent / "resources"
        files |= {name: resources / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")}
    return files


def _page(name: str) -> Response:
    headers = {"content-security-policy": _PAGE_POLICY, "vary": "Accept"}
    return HTMLResponse(_static_files()[name].read_bytes(), headers=headers)


@router.get("/")
async def root(request: Request) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return _page("playground.html")
    # KServe's client reads this as its liveness check.
    return JSONResponse({"status": "alive"}, headers={"vary": "Accept"})


@router.get("/docs")
async def docs() -> Response:
    return _page("docs.html")


@router.get("/static/{file}")
async def static(file: str) -> Response:
    if file not in _static_files():
        raise NotFound("there is no such file")
    return FileResponse(_static_files()[file], headers={"cache-control": "no-cache"})


@router.get("/openapi.json")
async def description(request: Request) -> Response:
    live = tuple(service_of(request).registry.live())
    text = await asyncio.to_thread(openapi.document, request.app, live)
    return Response(text, media_type="application/json")
