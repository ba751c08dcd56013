"""What every peer is given: a shipped model.onnx, and its scaling as plain NumPy."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

MODELS = Path(os.environ["BENCHMARK_MODELS"])


class Scaling:
    def __init__(self, name: str) -> None:
        self.folder = MODELS / name / "1"
        manifest = json.loads((self.folder / "manifest.json").read_bytes())
        self.shape = [-1, *manifest["image"]["shape"]] if "image" in manifest else None
        self.mean = np.array([each.get("center", 0) for each in manifest.get("inputs", [])], np.float32)
        self.std = np.array([each.get("scale", 1) for each in manifest.get("inputs", [])], np.float32)

    def __call__(self, rows: Any) -> Any:
        rows = np.asarray(rows, np.float32)
        return rows.reshape(self.shape) / 255 if self.shape else (rows - self.mean) / self.std


class Model:
    def __init__(self, name: str) -> None:
        import onnxruntime

        self.scale = Scaling(name)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(str(self.scale.folder / "model.onnx"), options)

    def __call__(self, rows: Any) -> Any:
        """Large batches of pictures run faster in slices."""
        inputs = self.scale(rows)
        if self.scale.shape and len(inputs) > 64:
            return np.concatenate([self._run(inputs[at : at + 64]) for at in range(0, len(inputs), 64)])
        return self._run(inputs)

    def _run(self, inputs: Any) -> Any:
        return self.session.run(["prediction"], {"input": inputs})[0]

    def merged(self, requests: list[Any]) -> list[Any]:
        """Several requests in one call."""
        if len(requests) == 1:
            return [self(requests[0])]
        outputs, end = self(np.concatenate(requests)), 0
        return [outputs[end : (end := end + len(rows))] for rows in requests]
