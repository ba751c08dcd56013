"""A model for Triton's Python backend. Its ONNX backend has no build on PyPI."""

import gc
import os
import sys
from typing import Any

sys.path[:0] = os.environ["BENCHMARK_PATH"].split(os.pathsep)

import triton_python_backend_utils as triton
from scaled import Model


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        self.model = Model(arguments["model_name"])
        gc.freeze()

    def execute(self, requests: list[Any]) -> list[Any]:
        outputs = self.model.merged([request.inputs()[0].as_numpy() for request in requests])
        return [triton.InferenceResponse([triton.Tensor("prediction", each)]) for each in outputs]
