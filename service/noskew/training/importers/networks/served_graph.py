"""Edits a network's ONNX graph into the one that is served.

That takes one float32 batch, of any size, and gives [rows, values]. The edits are made in place,
since a copy of a model costs as much memory as its weights.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from noskew.training.importers.networks import graph_reading
from noskew.training.importers.networks.saved_network import Head, InputTensor, SavedNetwork

_INPUT, _OUTPUT = "noskew/input", "noskew/prediction"


@dataclass(frozen=True)
class Front:
    """What comes before the network's input."""

    shape: list[int]  # of a row as the server gives it
    normalization: tuple[np.ndarray, np.ndarray] | None = None  # each channel's mean and std
    channels_first: bool = False
    fractions: bool = False  # inputs of integers get floats, which the graph would make of them


class _Nodes:
    """Collects new nodes. Their operators mean the same in every opset since the seventh."""

    def __init__(self, prefix: str) -> None:
        self._prefix = f"noskew/{prefix}"
        self.nodes: list[NodeProto] = []

    def add(self, operator: str, *inputs: str | np.ndarray, to_name: str = "", **given: Any) -> str:
        names = [
            each if isinstance(each, str) else self.add("Constant", value=_tensor(each))
            for each in inputs
        ]
        output = to_name or f"{self._prefix}/{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **given))
        return output

    def reshape(self, name: str, shape: Sequence[int], to_name: str = "") -> str:
        return self.add("Reshape", name, np.array(shape, np.int64), to_name=to_name)


def _tensor(values: np.ndarray) -> TensorProto:
    return numpy_helper.from_array(values.astype(np.float32) if values.dtype == float else values)


def _floats(name: str, shape: Sequence[int | str]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)


def _replace(repeated: Any, items: Sequence[Any]) -> None:
    del repeated[:]
    repeated.extend(items)


def add_front(saved: SavedNetwork, front: Front) -> None:
    new = _Nodes("front")
    rows = _INPUT
    if front.normalization:
        mean, std = front.normalization
        rows = new.add("Div", new.add("Sub", rows, mean), std)
    if front.channels_first:
        rows = new.add("Transpose", rows, perm=[0, 3, 1, 2])
    for place, tensor in enumerate(saved.inputs):
        values = rows
        if len(saved.inputs) > 1:
            values = new.add("Gather", rows, np.array([place], np.int64), axis=1)
        values = new.reshape(values, tensor.shape(-1))
        new.add("Cast", values, to=_fed_type(tensor, front), to_name=tensor.name)
    graph = saved.model.graph
    for place, node in enumerate(new.nodes):
        graph.node.insert(place, node)
    _replace(graph.input, [_floats(_INPUT, ["rows", *front.shape])])
    del graph.value_info[:]  # it may state the size of a batch
    # Before version 4, the weights had to be listed as inputs.
    saved.model.ir_version = max(saved.model.ir_version, 4)
    if not any(opset.domain in ("", "ai.onnx") for opset in saved.model.opset_import):
        saved.model.opset_import.append(helper.make_opsetid("", 17))


def _fed_type(tensor: InputTensor, front: Front) -> int:
    if front.fractions and tensor.dtype.kind != "f":
        return TensorProto.FLOAT
    return helper.np_dtype_to_tensor_dtype(tensor.dtype)


def drop_last_operator(model: onnx.ModelProto) -> None:
    node = graph_reading.producer(model.graph, model.graph.output[0].name)
    if node:
        node.op_type = "Identity"


def add_head(model: onnx.ModelProto, head: Head, width: int) -> None:
    """`width` is the number of values that the network gives for a row."""
    new = _Nodes("head")
    scores = new.add("Cast", model.graph.output[0].name, to=TensorProto.FLOAT)
    scores = new.reshape(scores, [-1, width])
    if head.kernel is not None and head.bias is not None:
        scores = new.add("Gemm", scores, head.kernel, head.bias)
        width = len(head.bias)
    new.add("Softmax" if head.softmax else "Identity", scores, to_name=_OUTPUT)
    model.graph.node.extend(new.nodes)
    _replace(model.graph.output, [_floats(_OUTPUT, ["rows", width])])


@contextmanager
def batch_size_freed(model: onnx.ModelProto, batch_size: int | None) -> Iterator[None]:
    """Let each Reshape to a batch of that size take any batch, until the block ends.

    This is a guess, which only the parity check can confirm.
    """
    graph = model.graph
    before = {}
    for place, node in enumerate(graph.node):
        shape = graph_reading.constant(graph, node.input[1]) if node.op_type == "Reshape" else None
        if shape is None or not math.prod(shape.shape) or shape[0] != batch_size:
            continue
        before[place] = node.SerializeToString()
        # 0 copies the size from the input, and -1, which may stand only once, takes what is left.
        freed = np.array([0 if -1 in shape else -1, *shape[1:]], np.int64)
        node.input[1] = f"noskew/shape/{place}"
        del node.attribute[:]
        graph.initializer.append(numpy_helper.from_array(freed, node.input[1]))
    try:
        yield
    finally:
        for place, saved_node in before.items():
            graph.node[place].ParseFromString(saved_node)


def run_row_by_row(model: onnx.ModelProto) -> None:
    """Put the graph into a loop over the rows, for a network that can take only one."""
    graph = model.graph
    width = graph.output[0].type.tensor_type.shape.dim[1].dim_value
    inner = _Nodes("row")
    inner.add("Gather", "noskew/rows", inner.reshape("noskew/turn", [1]), to_name=_INPUT)
    inner.add("Identity", "noskew/going", to_name="noskew/going_on")
    body = helper.make_graph(
        [*inner.nodes, *graph.node],
        "row",
        [
            helper.make_tensor_value_info("noskew/turn", TensorProto.INT64, []),
            helper.make_tensor_value_info("noskew/going", TensorProto.BOOL, []),
        ],
        [
            helper.make_tensor_value_info("noskew/going_on", TensorProto.BOOL, []),
            _floats(_OUTPUT, [1, width]),
        ],
        graph.initializer,
    )
    outer = _Nodes("loop")
    count = outer.add("Gather", outer.add("Shape", "noskew/rows"), np.array(0, np.int64))
    answers = outer.add("Loop", count, np.array(True), body=body)
    outer.reshape(answers, [-1, width], to_name="noskew/predictions")
    _replace(graph.node, outer.nodes)
    del graph.initializer[:]
    graph.input[0].name = "noskew/rows"
    graph.output[0].name = "noskew/predictions"
