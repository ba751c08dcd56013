"""A Keras model as an ONNX graph with no work in it that can be done beforehand."""

import logging
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx import numpy_helper
from onnx.utils import Extractor
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from noskew.errors import NoskewError
from noskew.predictor.network import NO_LONE_ROWS

INPUT, OUTPUTS = "input", ("prediction", "spread")


def to_onnx(model: keras.Model) -> bytes:
    def forward(x: tf.Tensor) -> list[tf.Tensor]:
        found = keras.tree.flatten(model(x, training=False))
        return [tf.cast(output, tf.float32) for output in found]

    for chatty in ("tf2onnx", "tensorflow"):
        logging.getLogger(chatty).setLevel(logging.CRITICAL)
    spec = tf.TensorSpec((None, *model.inputs[0].shape[1:]), tf.float32, INPUT)
    try:
        # Frozen here, since tf2onnx would turn a Normalization layer's statistics into extra inputs.
        frozen = convert_variables_to_constants_v2(tf.function(forward).get_concrete_function(spec))
        inputs, outputs = [frozen.inputs[0].name], [each.name for each in frozen.outputs]
        names = dict(zip([*inputs, *outputs], [INPUT, *OUTPUTS], strict=False))
        graph, _ = tf2onnx.convert.from_graph_def(
            frozen.graph.as_graph_def(),
            "noskew",
            inputs,
            outputs,
            opset=17,
            tensors_to_rename=names,
            custom_op_handlers={"Erfc": (_erfc, ["Erfc"])},
        )
        onnx.checker.check_model(graph)
    except Exception as error:  # the converter raises many kinds
        reason = str(error).partition("\n")[0][:300]
        raise NoskewError(f"export to ONNX failed, as it does for recurrent layers and some others: {reason}") from None
    data: bytes = _tidy(graph).SerializeToString()
    return data


def _erfc(graph: Any, node: Any, *_: Any, **__: Any) -> None:
    """1 - erf(x), which GELU uses and tf2onnx lacks."""
    one = graph.make_const(f"{node.name}/one", np.array(1, np.float32))
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], graph.make_node("Erf", node.input).output[0]])


def _tidy(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold what stands around each dense layer into its kernel, and drop what is then unused."""
    graph = model.graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    makers = {name: node for node in graph.node for name in node.output}
    shapes = {
        each.name: [dim.dim_value for dim in each.type.tensor_type.shape.dim]
        for each in onnx.shape_inference.infer_shapes(model).graph.value_info
    }

    def constant(name: str, value: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(value, name := f"{name}/{len(graph.initializer)}"))
        return name

    for node in [node for node in graph.node if node.op_type == "MatMul" and node.input[1] in constants]:
        kernel = constants[node.input[1]]
        reshape = makers.get(node.input[0])
        if kernel.ndim == 2 and reshape and reshape.op_type == "Reshape" and _only_user(graph, reshape) is node:
            source = shapes.get(reshape.input[0], [])
            if len(source) == 4 and np.prod(source[1:]) == len(kernel) != source[3]:  # a Flatten
                reshape.input[1] = constant("flat", np.array([-1, len(kernel)], np.int64))
                turn = makers.get(reshape.input[0])
                if turn and turn.op_type == "Transpose" and list(turn.attribute[0].ints) == [0, 2, 3, 1]:
                    reshape.input[0] = turn.input[0]
                    kernel = kernel.reshape(*source[1:], -1).transpose(2, 0, 1, 3).reshape(kernel.shape)
        scale = _only_user(graph, node)
        if (
            scale
            and scale.op_type == "Mul"
            and (factor := constants.get(scale.input[1])) is not None
            and factor.ndim == 1
        ):
            kernel = kernel * factor  # of a batch normalisation
            scale.op_type = "Identity"
            del scale.input[1]
        node.input[1] = constant("kernel" if kernel.ndim == 2 else "stack", kernel)
    for node in [node for node in graph.node if node.op_type == "Relu"]:  # ReLU(max_value) comes as three steps
        if (cap := _only_user(graph, node)) and (floor := _only_user(graph, cap)):
            low, high = (constants.get(each.input[-1], np.ones(2)) for each in (floor, cap))
            if (cap.op_type, floor.op_type, low.size, high.size, low.sum()) == ("Min", "Max", 1, 1, 0):
                floor.op_type = "Clip"
                floor.input[:] = [node.input[0], constant("low", low.reshape(())), constant("high", high.reshape(()))]
    tidied = Extractor(model).extract_model([INPUT], [each.name for each in graph.output])
    if any(x.op_type == "Einsum" or (x.op_type == "MatMul" and "kernel/" not in x.input[1]) for x in tidied.graph.node):
        onnx.helper.set_model_props(tidied, {NO_LONE_ROWS: "1"})
    return tidied


def _only_user(graph: onnx.GraphProto, node: onnx.NodeProto) -> onnx.NodeProto | None:
    users = [each for each in graph.node if node.output[0] in each.input]
    return users[0] if len(users) == 1 and all(each.name != node.output[0] for each in graph.output) else None
