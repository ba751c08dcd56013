"""Copies a shipped model, and adds work to its network that leaves its answers as they are."""

import hashlib
import json
import time
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array

import noskew  # noqa: F401  # turns ONNX Runtime's telemetry off

_WIDTH = 256
_TRIAL_LAYERS = 50


def _with_ballast(file: Path, layers: int) -> bytes:
    """Each row becomes a matrix and goes through the layers. Their sum is scaled to nothing."""
    model = onnx.load(file)
    graph = model.graph
    weights = np.random.default_rng(0).normal(0, _WIDTH**-0.5, (_WIDTH, _WIDTH))
    constants = {
        "slow/weights": weights.astype(np.float32),
        "slow/as_matrix": np.array([-1, 1, 1]),
        "slow/as_row": np.array([-1, _WIDTH * _WIDTH]),
        "slow/tiny": np.full((_WIDTH * _WIDTH, 1), 1e-20, np.float32),
    }
    graph.initializer.extend(from_array(value, name) for name, value in constants.items())

    output = graph.output[0].name
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["slow/answer" if name == output else name for name in names]
    nodes = [
        make_node("Reshape", ["slow/answer", "slow/as_matrix"], ["slow/seed"]),
        make_node("Mul", ["slow/seed", "slow/weights"], ["slow/0"]),
    ]
    for layer in range(layers):
        product = f"slow/product{layer}"
        nodes.append(make_node("MatMul", [f"slow/{layer}", "slow/weights"], [product]))
        nodes.append(make_node("Tanh", [product], [f"slow/{layer + 1}"]))
    nodes += [
        make_node("Reshape", [f"slow/{layers}", "slow/as_row"], ["slow/row"]),
        make_node("MatMul", ["slow/row", "slow/tiny"], ["slow/nothing"]),
        make_node("Add", ["slow/answer", "slow/nothing"], [output]),
    ]
    graph.node.extend(nodes)
    return bytes(model.SerializeToString())


def _seconds_per_row(network: bytes) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(network, options)
    (network_input,) = session.get_inputs()
    row = np.zeros((1, network_input.shape[1]), np.float32)
    times = []
    for _ in range(5):
        started = time.process_time()
        session.run(None, {network_input.name: row})
        times.append(time.process_time() - started)
    return min(times)


def _sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def write_slow_model(source: Path, destination: Path, seconds_per_row: float) -> None:
    """Both are the folders of versions, in format 1. The source must answer one number."""
    trial = _with_ballast(source / "model.onnx", _TRIAL_LAYERS)
    layers = round(_TRIAL_LAYERS * seconds_per_row / _seconds_per_row(trial))
    network = _with_ballast(source / "model.onnx", layers)

    manifest = json.loads((source / "manifest.json").read_bytes())
    manifest |= {"files": {"model.onnx": _sha256(network)}, "checksum": None}
    manifest["checksum"] = _sha256(json.dumps(manifest, sort_keys=True).encode())
    destination.mkdir(parents=True)
    (destination / "model.onnx").write_bytes(network)
    (destination / "manifest.json").write_text(json.dumps(manifest))
