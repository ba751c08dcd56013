"""The servers that are compared, and the works that they are given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import servers
from bodies import Format, Request, record_request, rows_request
from servers import Launch, Setup

KEY = "benchmark-7c1d0f5e9a3b4c62"


@dataclass(frozen=True)
class Work:
    title: str
    model: str
    rows: int = 1
    connections: int = 32
    is_mixed: bool = False  # each request has from one row up to `rows`
    is_record: bool = False  # see bodies.record_request


@dataclass(frozen=True)
class Server:
    title: str
    launch: Callable[[Setup], Launch]
    formats: tuple[Format, ...] = ("plain",)
    checks_key: bool = True


WORKS = {
    "row": Work("boston, 1 row", "boston"),
    "record": Work("boston, named record", "boston", is_record=True),
    "30-rows": Work("boston, 30 rows", "boston", rows=30),
    "mixed": Work("boston, 1 to 60 rows", "boston", rows=60, is_mixed=True),
    "1000-rows": Work("boston, 1,000 rows", "boston", rows=1000),
    "image": Work("digits, 1 image", "digits"),
    "64-images": Work("digits, 64 images", "digits", rows=64),
    "lone-row": Work("lone row", "boston", connections=1),
    "lone-image": Work("lone image", "digits", connections=1),
}


def _script(environment: str, file: str) -> Callable[[Setup], Launch]:
    return partial(servers.script, environment=environment, file=file)


_V2: tuple[Format, ...] = ("/v2", "/v2 binary")
NOSKEW = Server("noskew", servers.noskew, ("native", "/v1", "/v2 binary"))
YARDSTICK = Server(
    "uvicorn, doing nothing", _script("fastapi", "with_nothing.py"), checks_key=False
)
# A mosec worker is shown no headers, so it cannot check a key.
PEERS = {
    "fastapi": Server("FastAPI, tuned", _script("fastapi", "with_fastapi.py")),
    "keras": Server("FastAPI + Keras", _script("keras", "with_keras.py")),
    "mosec": Server("mosec", partial(servers.mosec, batching=False), checks_key=False),
    "mosec-batching": Server(
        "mosec, batching", partial(servers.mosec, batching=True), checks_key=False
    ),
    "mlserver": Server("MLServer", partial(servers.mlserver, batching=False), ("/v2",)),
    "mlserver-batching": Server(
        "MLServer, batching", partial(servers.mlserver, batching=True), ("/v2",)
    ),
    "triton": Server("Triton", partial(servers.triton, batching=False), _V2),
    "triton-batching": Server("Triton, batching", partial(servers.triton, batching=True), _V2),
    "nothing": YARDSTICK,
}


class Contender(NamedTuple):
    """A server, in one of its formats."""

    server: Server
    form: Format

    @property
    def title(self) -> str:
        return self.server.title if self.form == "plain" else f"{self.server.title} {self.form}"

    @property
    def is_binary(self) -> bool:
        return self.form == "/v2 binary"

    def request(self, work: Work, rows: np.ndarray) -> Request:
        if work.is_record:
            return record_request(self.form, work.model, rows[0], KEY)
        # The peers' "prediction" is the network's output, while noskew's is the class.
        wants_probabilities = self.server is NOSKEW and work.model == "digits"
        output = "probabilities" if wants_probabilities else "prediction"
        return rows_request(self.form, work.model, rows, output)
