"""Exports a Keras model, or any TensorFlow graph, to ONNX."""

import logging
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from noskew.errors import NoskewError
from noskew.training.onnx_folding import simplify

INPUT = "input"
OUTPUTS = ("prediction", "spread")
_LARGE_MODEL_BYTES = 8 << 20
_LARGE_WEIGHT_BYTES = 64 << 10


def libraries() -> dict[str, str]:
    # TensorFlow is asked directly, since its distribution's name depends on the platform.
    versions = {name: metadata.version(name) for name in ("keras", "tf2onnx")}
    return {"tensorflow": tf.__version__, **versions}


def silence_logs() -> None:
    for logger in ("tf2onnx", "tensorflow"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)


@contextmanager
def refusing_failure() -> Iterator[None]:
    silence_logs()
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:  # the converter raises many kinds
        reason = str(error).partition("\n")[0][:300]
        raise NoskewError(
            f"export to ONNX failed, as it does for recurrent layers and some others: {reason}"
        ) from None


def to_onnx(model: keras.Model) -> bytes:
    def forward(inputs: dict[str, tf.Tensor]) -> list[tf.Tensor]:
        outputs = keras.tree.flatten(model(inputs[INPUT], training=False))
        return [tf.cast(output, tf.float32) for output in outputs]

    specs = {INPUT: ((None, *model.inputs[0].shape[1:]), np.float32)}
    data: bytes = from_function(forward, specs, OUTPUTS).SerializeToString()
    return data


def from_function(
    forward: Callable[[dict[str, Any]], list[Any]],
    specs: Mapping[str, tuple[Any, Any]],
    output_names: Sequence[str],
) -> onnx.ModelProto:
    """`specs` has the shape and the type of each input, by name."""

    def positional(*tensors: tf.Tensor) -> list[tf.Tensor]:
        return forward(dict(zip(specs, tensors, strict=True)))

    with refusing_failure():
        function = tf.function(positional, autograph=False).get_concrete_function(
            *(tf.TensorSpec(*spec) for spec in specs.values())
        )
        # Frozen here, since tf2onnx would make extra inputs of a Normalization layer's statistics.
        frozen = convert_variables_to_constants_v2(function)
        inputs = {name: each.name for name, each in zip(specs, frozen.inputs, strict=True)}
        outputs = dict(zip(output_names, (each.name for each in frozen.outputs), strict=False))
        return convert(frozen.graph.as_graph_def(), inputs, outputs)


def convert(
    frozen: tf.compat.v1.GraphDef, inputs: Mapping[str, str], outputs: Mapping[str, str]
) -> onnx.ModelProto:
    """`inputs` and `outputs` map the names that are wanted to the graph's own."""
    weights = _take_out_large_weights(frozen)
    renamed = {own: name for name, own in {**inputs, **outputs}.items()}
    # Under this name, a product with such a weight is still known as a dense layer's.
    renamed |= {own: f"kernel/large/{place}" for place, own in enumerate(weights)}
    converted, _ = tf2onnx.convert.from_graph_def(
        frozen,
        "noskew",
        [*inputs.values(), *weights],
        list(outputs.values()),
        opset=17,
        tensors_to_rename=renamed,
        custom_op_handlers={"Erfc": (_convert_erfc, ["Erfc"])},
    )
    onnx.checker.check_model(converted)
    model = simplify(converted)
    for own in list(weights):
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights.pop(own), renamed[own]))
    for place in reversed(range(len(model.graph.input))):
        if model.graph.input[place].name not in inputs:
            del model.graph.input[place]
    return model


def _take_out_large_weights(frozen: tf.compat.v1.GraphDef) -> dict[str, np.ndarray]:
    """Turn a large model's kernels into inputs, since tf2onnx copies a graph dozens of times.

    ONNX Runtime folds what is computed from them when it loads the model.
    """
    if frozen.ByteSize() < _LARGE_MODEL_BYTES:
        return {}
    weights = {}
    for node in frozen.node:
        if node.op != "Const" or node.attr["dtype"].type != tf.float32.as_datatype_enum:
            continue
        values = tf.make_ndarray(node.attr["value"].tensor)
        if values.nbytes >= _LARGE_WEIGHT_BYTES:
            weights[f"{node.name}:0"] = values
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
            del node.attr["value"]
    return weights


def _convert_erfc(graph: Any, node: Any, *_: Any, **__: Any) -> None:
    """1 - erf(x), which GELU uses and tf2onnx lacks."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    node.type = "Sub"
    erf = graph.make_node("Erf", node.input)
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
