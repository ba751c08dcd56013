"""The status, health and metadata routes of /v1 and /v2."""

from collections.abc import Awaitable, Callable
from typing import Any

from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from noskew import __version__
from noskew.errors import InvalidInput, NotFound
from noskew.http.apis import tfserving, v2
from noskew.http.service import Service
from noskew.predictor.predictor import Predictor

Handler = Callable[[Request], Awaitable[Any]]


class _Discovery:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def _find(self, request: Request) -> Predictor:
        given = request.path_params
        return await self._service.find(given["name"], given.get("version") or given.get("label"))

    async def _servable(self, request: Request) -> Predictor:
        tfserving.check_version(request.path_params.get("version"))
        try:
            return await self._find(request)
        except NotFound as error:
            known = request.path_params["name"] in self._service.registry.models
            wording = "Could not find version" if known else "Could not find any versions of model"
            raise tfserving.not_found(error, wording) from None

    def _versions(self, predictor: Predictor) -> list[int]:
        return self._service.registry.usable(predictor.name)

    async def no_name(self, _: Request) -> None:
        raise InvalidInput("Missing model name in request.")

    async def status(self, request: Request) -> Any:
        if ":" in request.path_params["name"]:
            raise InvalidInput(f"Malformed request: GET {request.url.path[:200]}")
        predictor = await self._servable(request)
        others = [] if len(request.path_params) > 1 else self._versions(predictor)[::-1]
        states = [
            {"version": str(version), "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
            for version in dict.fromkeys([predictor.version, *others])
        ]
        return {"model_version_status": states, "name": predictor.name, "ready": True}  # the last two are KServe's

    async def signature(self, request: Request) -> Any:
        predictor = await self._servable(request)
        return {
            "model_spec": {"name": predictor.name, "signature_name": "", "version": str(predictor.version)},
            "metadata": {"signature_def": {"signature_def": {tfserving.SIGNATURE: tfserving.signature(predictor)}}},
        }

    async def server(self, _: Request) -> Any:
        return {
            "name": "noskew",
            "version": __version__,
            "extensions": ["binary_tensor_data", "classification", "model_configuration"],
        }

    async def live(self, _: Request) -> Any:
        return {"live": True}

    async def ready(self, _: Request) -> Any:
        return JSONResponse({"ready": self._service.ready, "live": True}, 200 if self._service.ready else 503)

    async def model_ready(self, request: Request) -> Any:
        return {"name": (await self._find(request)).name, "ready": True}

    async def metadata(self, request: Request) -> Any:
        predictor = await self._find(request)
        return v2.metadata(predictor) | {"versions": list(map(str, self._versions(predictor)))}

    async def config(self, request: Request) -> Any:
        metadata = v2.metadata(await self._find(request))
        tensors = {
            side: [
                {
                    "name": each["name"],
                    "data_type": "TYPE_" + each["datatype"].replace("BYTES", "STRING"),
                    "dims": each["shape"][1:],
                }
                for each in metadata[side + "s"]
            ]
            for side in ("input", "output")
        }
        limit = self._service.settings.max_rows
        return {"name": metadata["name"], "platform": metadata["platform"], "max_batch_size": limit} | tensors

    async def index(self, _: Request) -> Any:
        live = self._service.registry.live()
        return [{"name": each.name, "version": str(each.version), "state": "READY"} for each in live]


def routes(service: Service) -> list[Route]:
    api = _Discovery(service)
    table: dict[str, Handler] = {
        "/v1/models": api.no_name,
        "/v2": api.server,
        "/v2/": api.server,
        "/v2/health/live": api.live,
        "/v2/health/ready": api.ready,
    }
    for selector in ("", "/versions/{version}", "/labels/{label}"):
        v1, v2 = (f"/{api_name}/models/{{name}}{selector}" for api_name in ("v1", "v2"))
        table |= {v1: api.status, f"{v1}/metadata": api.signature}
        if "label" not in selector:
            table |= {v2: api.metadata, f"{v2}/ready": api.model_ready, f"{v2}/config": api.config}
    found = [_route(path, handler, "GET") for path, handler in table.items()]
    return [*found, _route("/v2/repository/index", api.index, "POST")]


def _route(path: str, handler: Handler, method: str) -> Route:
    async def endpoint(request: Request) -> Response:
        reply = await handler(request)
        return reply if isinstance(reply, Response) else JSONResponse(reply)

    return Route(path, endpoint, methods=[method])
