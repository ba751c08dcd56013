"""mosec, with or without batches of 32 that wait 1 ms."""

import gc
import os
from typing import Any

import numpy as np
import orjson
from mosec import Runtime, Server, Worker
from scaled import Model

BATCHING = os.environ["BENCHMARK_BATCHING"] == "1"


class Boston(Worker):
    name = "boston"

    def __init__(self) -> None:
        super().__init__()
        self.model = Model(self.name)
        gc.freeze()

    def deserialize(self, data: bytes) -> Any:
        return np.array(orjson.loads(data)["instances"], np.float32)

    def forward(self, data: Any) -> Any:
        return self.model.merged(data) if BATCHING else self.model(data)

    def serialize(self, data: Any) -> bytes:
        return orjson.dumps({"predictions": data}, option=orjson.OPT_SERIALIZE_NUMPY)


class Digits(Boston):
    name = "digits"


if __name__ == "__main__":
    server = Server()
    size = 32 if BATCHING else 1
    server.register_runtime(
        {f"/{x.name}": [Runtime(x, max_batch_size=size, max_wait_time=1)] for x in (Boston, Digits)}
    )
    server.run()
