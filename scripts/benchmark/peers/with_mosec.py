"""mosec, with or without batches of 32 that wait 1 ms."""

import gc
import os
from typing import Any

import numpy as np
import orjson
from mosec import Runtime, Server, Worker
from scaled import KEY, Model

BATCHING = os.environ["BENCHMARK_BATCHING"] == "1"


class Boston(Worker):
    name = "boston"

    def __init__(self) -> None:
        super().__init__()
        self.model = Model(self.name)
        gc.freeze()

    def deserialize(self, data: bytes) -> Any:
        document = orjson.loads(data)
        rows = [self.model.row_of(document)] if KEY else document["instances"]
        return np.array(rows, np.float32)

    def forward(self, data: Any) -> Any:
        return self.model.merged(data) if BATCHING else self.model(data)

    def serialize(self, data: Any) -> bytes:
        return orjson.dumps({"predictions": data}, option=orjson.OPT_SERIALIZE_NUMPY)


class Digits(Boston):
    name = "digits"


if __name__ == "__main__":
    server = Server()
    size = 32 if BATCHING else 1
    routes = {
        f"/{worker.name}": [Runtime(worker, max_batch_size=size, max_wait_time=1)]
        for worker in (Boston, Digits)
    }
    server.register_runtime(routes)
    server.run()
