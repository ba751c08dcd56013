"""The routes for a browser: the playground, and the API's description with its viewer."""

import asyncio
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse

from noskew.errors import NotFound
from noskew.http import openapi
from noskew.http.access import Headers
from noskew.http.apis.endpoint import service_of
from noskew.http.replies import JSON, Reply

router = APIRouter(include_in_schema=False)

_POLICY = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'"
# Swagger UI and the training reports bring inline styles.
_POLICY_WITH_STYLES = f"{_POLICY}; style-src 'self' 'unsafe-inline'"
_REPORT_PATH = re.compile(r"/models/[^/]+/report")


@cache
def _static_files() -> dict[str, Path]:
    files = {file.name: file for file in (Path(__file__).parent / "static").iterdir()}
    swagger = find_spec("fastapi_swagger")  # holds Swagger UI's files, so /docs needs no internet
    if swagger and swagger.origin:
        resources = Path(swagger.origin).parent / "resources"
        files |= {name: resources / name for name in ("swagger-ui-bundle.js", "swagger-ui.css")}
    return files


def _page(name: str, policy: str) -> Response:
    headers = {"content-security-policy": policy, "vary": "Accept"}
    return HTMLResponse(_static_files()[name].read_bytes(), headers=headers)


def for_browser(refusal: Reply, path: str, headers: Headers) -> Reply:
    """A browser cannot send the key for a report's address, so its 401 is a page that asks."""
    wants_page = b"text/html" in headers.get(b"accept", b"")
    if refusal.status != 401 or not wants_page or not _REPORT_PATH.fullmatch(path):
        return refusal
    page_headers = (
        *(header for header in refusal.headers if header != JSON),
        (b"content-type", b"text/html; charset=utf-8"),
        (b"content-security-policy", _POLICY_WITH_STYLES.encode()),
    )
    return Reply(401, page_headers, _static_files()["report.html"].read_bytes())


@router.get("/")
async def root(request: Request) -> Response:
    if "text/html" in request.headers.get("accept", ""):
        return _page("playground.html", _POLICY)
    # KServe's client reads this as its liveness check.
    return JSONResponse({"status": "alive"}, headers={"vary": "Accept"})


@router.get("/docs")
async def docs() -> Response:
    return _page("docs.html", _POLICY_WITH_STYLES)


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
