"""No peer, but a yardstick: stock uvicorn, reading each body and answering without any work."""

import gc
import sys
from typing import Any

import uvicorn

BODY = b'{"predictions":[0]}'
HEADERS = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(BODY))]


async def app(scope: Any, receive: Any, send: Any) -> None:
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
    await send({"type": "http.response.body", "body": BODY})


gc.freeze()
quiet = {
    "log_level": "warning",
    "access_log": False,
    "proxy_headers": False,
    "server_header": False,
}
uvicorn.run(app, port=int(sys.argv[1]), lifespan="off", **quiet)
