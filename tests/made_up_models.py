"""Models of any width and cost, published without training. Each answers with its inputs' mean."""

import numpy as np
from msgspec.structs import replace
from onnx import TensorProto, helper, numpy_helper

from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.predictor.card import example
from noskew.predictor.predictor import Predictor
from noskew.schema import Feature, Image, Input


def network(shape, matrix_products, side):
    """The matrix products only take time: about 5 ms a row each, at a side of 512."""
    constants = {
        "flat": np.array([0, -1]),
        "cube": np.array([-1, 1, 1]),
        "average": np.full((side, side), 1 / side, np.float32),
        "ones": np.ones((1, side, side), np.float32),
    }
    nodes = [
        helper.make_node("Reshape", ["input", "flat"], ["rows"]),
        helper.make_node("ReduceMean", ["rows"], ["mean"], axes=[1]),
        helper.make_node("Reshape", ["mean", "cube"], ["means"]),
        helper.make_node("Mul", ["means", "ones"], ["step0"]),
        *(
            helper.make_node("MatMul", [f"step{n}", "average"], [f"step{n + 1}"])
            for n in range(matrix_products)
        ),
        helper.make_node("ReduceMax", [f"step{matrix_products}"], ["largest"], axes=[1, 2]),
        helper.make_node("Reshape", ["largest", "flat"], ["prediction"]),
    ]
    graph = helper.make_graph(
        nodes,
        "mean",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [None, *shape])],
        [helper.make_tensor_value_info("prediction", TensorProto.FLOAT, [None, 1])],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(
        graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]
    ).SerializeToString()


def _publish(root, name, manifest, onnx, probe):
    manifest = replace(manifest, files={"model.onnx": manifests.sha256(onnx)}, probe_tolerance=1e-3)
    outputs = Predictor(name, 1, manifest, onnx).answer([probe]).outputs[0].tolist()
    manifest = replace(manifest, probes=[manifests.Probe(probe, outputs)])
    store.publish(root, name, {"manifest.json": manifests.encode(manifest), "model.onnx": onnx})


def publish_table_model(root, name, width=1, matrix_products=0, **details):
    features = [Feature(f"x{n}", "number", example=0.0, **details) for n in range(width)]
    manifest = manifests.Manifest(
        "regression", "y", features, [Input(n, "value") for n in range(width)]
    )
    onnx = network([width], matrix_products, side=512 if matrix_products else 1)
    _publish(root, name, manifest, onnx, [1.0] * width)


def publish_colour_model(root, name, side):
    image = Image(side, side, 3, [side, side, 3], "raw", digits=False)
    manifest = manifests.Manifest("regression", "y", [Feature("pixels", "pixels")], image=image)
    _publish(root, name, manifest, network(image.shape, 0, 1), [n % 256 for n in range(image.size)])


def publish_variant(root, predictor, **changes):
    """The model's next version: the same network, with other fields in its manifest."""
    manifest = replace(predictor.manifest, **changes)
    probe = example(manifest)
    values = probe["pixels"] if manifest.image else list(probe.values())
    _publish(root, predictor.name, manifest, predictor.onnx, values)
