"""What every peer is given: a shipped model.onnx, and its scaling as plain NumPy."""

import hmac
import json
import os
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np

MODELS = Path(os.environ["BENCHMARK_MODELS"])
# With a key, a peer checks it, and reads named records in place of lists of numbers.
KEY = os.environ.get("BENCHMARK_KEY", "")


def is_key(given: str) -> bool:
    return hmac.compare_digest(given, KEY)


class Scaling:
    def __init__(self, name: str) -> None:
        self.folder = MODELS / name / "1"
        manifest = json.loads((self.folder / "manifest.json").read_bytes())
        self.shape = [-1, *manifest["image"]["shape"]] if "image" in manifest else None
        inputs = manifest.get("inputs", [])
        self.mean = np.array([each.get("center", 0) for each in inputs], np.float32)
        self.std = np.array([each.get("scale", 1) for each in inputs], np.float32)
        names = [feature["name"] for feature in manifest.get("features", [])]
        self.row_of = itemgetter(*names) if names else None  # a record's values, in order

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
        self.row_of = self.scale.row_of

    def __call__(self, rows: Any) -> Any:
        """Large batches of pictures run faster in slices."""
        inputs = self.scale(rows)
        if self.scale.shape and len(inputs) > 64:
            starts = range(0, len(inputs), 64)
            return np.concatenate([self._run(inputs[start : start + 64]) for start in starts])
        return self._run(inputs)

    def _run(self, inputs: Any) -> Any:
        return self.session.run(["prediction"], {"input": inputs})[0]

    def merged(self, requests: list[Any]) -> list[Any]:
        """Several requests in one call."""
        if len(requests) == 1:
            return [self(requests[0])]
        outputs = self(np.concatenate(requests))
        answers, start = [], 0
        for rows in requests:
            end = start + len(rows)
            answers.append(outputs[start:end])
            start = end
        return answers
