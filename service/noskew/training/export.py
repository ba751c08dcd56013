"""Exports a Keras model to ONNX."""

import logging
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


def to_onnx(model: keras.Model) -> bytes:
    for logger in ("tf2onnx", "tensorflow"):
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    try:
        converted = _convert(model)
        onnx.checker.check_model(converted)
    except Exception as error:  # the converter raises many kinds
        reason = str(error).partition("\n")[0][:300]
        raise NoskewError(
            f"export to ONNX failed, as it does for recurrent layers and some others: {reason}"
        ) from None
    data: bytes = simplify(converted, INPUT).SerializeToString()
    return data


def _convert(model: keras.Model) -> Any:
    def forward(x: tf.Tensor) -> list[tf.Tensor]:
        outputs = keras.tree.flatten(model(x, training=False))
        return [tf.cast(output, tf.float32) for output in outputs]

    spec = tf.TensorSpec((None, *model.inputs[0].shape[1:]), tf.float32, INPUT)
    # Frozen here, since tf2onnx would turn a Normalization layer's statistics into extra inputs.
    frozen = convert_variables_to_constants_v2(tf.function(forward).get_concrete_function(spec))
    inputs = [frozen.inputs[0].name]
    outputs = [output.name for output in frozen.outputs]
    converted, _ = tf2onnx.convert.from_graph_def(
        frozen.graph.as_graph_def(),
        "noskew",
        inputs,
        outputs,
        opset=17,
        tensors_to_rename=dict(zip([*inputs, *outputs], [INPUT, *OUTPUTS], strict=False)),
        custom_op_handlers={"Erfc": (_convert_erfc, ["Erfc"])},
    )
    return converted


def _convert_erfc(graph: Any, node: Any, *_: Any, **__: Any) -> None:
    """1 - erf(x), which GELU uses and tf2onnx lacks."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    node.type = "Sub"
    erf = graph.make_node("Erf", node.input)
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
