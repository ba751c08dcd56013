"""A model for Triton's Python backend. Its ONNX backend has no build on PyPI."""

import gc
import os
import sys
from typing import Any

sys.path[:0] = os.environ["BENCHMARK_PATH"].split(os.pathsep)

import orjson
import triton_python_backend_utils as triton
from scaled import KEY, Model


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        self.model = Model(arguments["model_name"])
        gc.freeze()

    def execute(self, requests: list[Any]) -> list[Any]:
        inputs = [request.inputs()[0].as_numpy() for request in requests]
        if KEY:  # Triton has checked it, and each input is one record's JSON
            inputs = [[self.model.row_of(orjson.loads(each.item()))] for each in inputs]
        outputs = self.model.merged(inputs)
        return [triton.InferenceResponse([triton.Tensor("prediction", each)]) for each in outputs]
