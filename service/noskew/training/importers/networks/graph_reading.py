"""Reads from an ONNX graph what its first and last layers do."""

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, numpy_helper

# These move values about, and leave each as it is.
_REARRANGING = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Dropout"}
_PICKING = {"Slice", "Gather", "Split"}
_BEFORE_SCALING = _REARRANGING | _PICKING | {"Cast", "Resize", "Pad", "Concat"}
_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE)


def producer(graph: onnx.GraphProto, name: str) -> NodeProto | None:
    """The node that computes these values, before any that only rearrange them."""
    producers = {output: node for node in graph.node for output in node.output}
    node = producers.get(name)
    while node is not None and node.op_type in _REARRANGING | {"Cast"}:
        node = producers.get(node.input[0])
    return node


def last_operator(graph: onnx.GraphProto) -> str:
    node = producer(graph, graph.output[0].name)
    return node.op_type if node else ""


def constant(graph: onnx.GraphProto, name: str) -> np.ndarray | None:
    node = producer(graph, name)
    if node and node.op_type == "Constant" and node.attribute[0].name == "value":
        return numpy_helper.to_array(node.attribute[0].t)
    tensor = next((each for each in graph.initializer if each.name == name), None)
    return None if tensor is None else numpy_helper.to_array(tensor)


def own_scaling(graph: onnx.GraphProto, name: str) -> tuple[np.ndarray, np.ndarray]:
    """The centre and scale with which the graph starts: `(input - centre) / scale`."""
    centre, scale = np.zeros(1), np.ones(1)
    while _has_one_path(_consumers(graph, name)):
        node = _consumers(graph, name)[0]
        if node.op_type not in _BEFORE_SCALING:
            operand = _constant_operand(graph, node, name)
            if operand is None or (len(scale) > 1 and len(operand) not in (1, len(scale))):
                break
            if node.op_type in ("Add", "Sub"):
                centre = centre + scale * (operand if node.op_type == "Sub" else -operand)
            else:
                scale = scale * operand if node.op_type == "Div" else scale / operand
            centre, scale = np.broadcast_arrays(centre, scale)
        name = node.output[0]
    return centre, scale


def only_becomes_floats(graph: onnx.GraphProto, name: str) -> bool:
    """Whether these integers are quantities. Codes, as for an embedding, stay integers."""
    return all(
        onnx.helper.get_node_attr_value(node, "to") in _FLOATS
        if node.op_type == "Cast"
        else node.op_type in _REARRANGING and only_becomes_floats(graph, node.output[0])
        for node in _consumers(graph, name)
    )


def _consumers(graph: onnx.GraphProto, name: str) -> list[NodeProto]:
    return [node for node in graph.node if name in node.input and node.op_type != "Shape"]


def _has_one_path(consumers: list[NodeProto]) -> bool:
    """Channels that are only taken apart, to be put in another order, stay on one path."""
    all_pick = all(node.op_type in _PICKING for node in consumers)
    return len(consumers) == 1 or (len(consumers) > 1 and all_pick)


def _constant_operand(graph: onnx.GraphProto, node: NodeProto, name: str) -> np.ndarray | None:
    """The other side of a sum or product with a constant, flattened."""
    is_symmetric = node.op_type in ("Add", "Mul")
    if not is_symmetric and (node.op_type not in ("Sub", "Div") or node.input[0] != name):
        return None
    operand = constant(graph, node.input[node.input[0] == name])
    if operand is None or (node.op_type == "Mul" and not operand.all()):
        return None
    return operand.ravel().astype(np.float64)
