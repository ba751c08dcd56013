"""Builds an ONNX graph, one operation at a time. A tensor is known by its name."""

from collections.abc import Mapping
from graphlib import TopologicalSorter
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from noskew.predictor.network import WIDEST_ROW

INPUT = "fields"
ML = "ai.onnx.ml"
OPSETS = {"": 18, ML: 3}
_IR_VERSION = 9


def indices(values: Any) -> np.ndarray:
    return np.asarray(values, np.int64)


class GraphBuilder:
    """Tensors are [rows, values] in float64, as in the libraries, unless a comment says so."""

    def __init__(self, prefix: str = "t") -> None:
        self._prefix = prefix
        self._numbers = count()
        self._nodes: dict[str, onnx.NodeProto] = {}  # by each of their outputs
        self._constants: dict[str, TensorProto] = {}
        self.widest_row = 1  # the most values that one row becomes

    def new_name(self) -> str:
        return f"{self._prefix}{next(self._numbers)}"

    def add(self, node: onnx.NodeProto) -> None:
        self._nodes.update(dict.fromkeys(node.output, node))

    def constant(self, value: Any) -> str:
        """Plain numbers become float64. Give `indices` where an operation takes integers."""
        is_indices = isinstance(value, np.ndarray) and value.dtype == np.int64
        name = self.new_name()
        array = value if is_indices else np.asarray(value, np.float64)
        self._constants[name] = numpy_helper.from_array(array, name)
        return name

    def op(self, operation: str, *inputs: Any, name: str = "", **attributes: Any) -> str:
        """The operation's result. Each input is a tensor, or else the value of a constant."""
        name = name or self.new_name()
        tensors = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.add(helper.make_node(operation, tensors, [name], **attributes))
        return name

    def splice(self, model: onnx.ModelProto, tensor: str) -> list[str]:
        """Add another graph that takes `tensor`, and return its outputs."""
        graph = onnx.compose.add_prefix_graph(model.graph, f"{self.new_name()}/")
        self.op("Identity", tensor, name=graph.input[0].name)
        for node in graph.node:
            self.add(node)
        self._constants.update((each.name, each) for each in graph.initializer)
        return [output.name for output in graph.output]

    def double(self, tensor: str) -> str:
        return self.op("Cast", tensor, to=TensorProto.DOUBLE)

    def single(self, tensor: str) -> str:
        return self.op("Cast", tensor, to=TensorProto.FLOAT)

    def integer(self, tensor: str) -> str:
        return self.op("Cast", tensor, to=TensorProto.INT64)

    def rounded(self, tensor: str) -> str:
        """To the nearest float32, and still in float64."""
        return self.double(self.single(tensor))

    def pick(self, tensor: str, columns: Any) -> str:
        return self.op("Gather", tensor, indices(columns), axis=1)

    def join(self, tensors: list[str]) -> str:
        return tensors[0] if len(tensors) == 1 else self.op("Concat", *tensors, axis=1)

    def row_sum(self, tensor: str) -> str:
        return self.op("ReduceSum", tensor, indices([1]))

    def weighted_mean(self, tensors: list[str], weights: Any = None) -> str:
        weights = [1.0] * len(tensors) if weights is None else list(map(float, weights))
        total = self.op("Mul", tensors[0], weights[0])
        for tensor, weight in zip(tensors[1:], weights[1:], strict=True):
            total = self.op("Add", total, self.op("Mul", tensor, weight))
        return self.op("Div", total, sum(weights))

    def largest(self, tensor: str) -> str:
        """[rows, 1] of int64: the first position of each row's largest value."""
        return self.op("ArgMax", tensor, axis=1)

    def one_hot(self, positions: str, width: int) -> str:
        return self.double(self.op("Equal", positions, indices(range(width))))

    def sigmoid(self, tensor: str) -> str:
        """Written out, since ONNX Runtime's own is an approximation."""
        return self.op("Div", 1, self.op("Add", 1, self.op("Exp", self.op("Neg", tensor))))

    def both_classes(self, second: str) -> str:
        """p becomes [1 - p, p]."""
        return self.join([self.op("Sub", 1, second), second])

    def normalised(self, tensor: str) -> str:
        return self.op("Div", tensor, self.row_sum(tensor))

    def smallest(self, tensor: str, how_many: str, axis: int = 1) -> str:
        """The positions of the smallest values along the axis, in order."""
        values, positions = self.new_name(), self.new_name()
        node = helper.make_node(
            "TopK", [tensor, how_many], [values, positions], axis=axis, largest=0
        )
        self.add(node)
        return positions

    def to_graph(self, inputs: Mapping[str, Any], outputs: Mapping[str, int]) -> onnx.GraphProto:
        """With only what the outputs need. Each has a type, and each input a type and a shape."""
        needs: dict[str, list[str]] = {}
        pending = list(outputs)
        while pending:
            tensor = pending.pop()
            if tensor not in needs:
                needs[tensor] = list(self._nodes[tensor].input) if tensor in self._nodes else []
                pending += needs[tensor]
        ordered = list(TopologicalSorter(needs).static_order())
        nodes = {
            id(self._nodes[name]): self._nodes[name] for name in ordered if name in self._nodes
        }
        return helper.make_graph(
            list(nodes.values()),
            "imported",
            [helper.make_tensor_value_info(name, *form) for name, form in inputs.items()],
            [helper.make_tensor_value_info(name, kind, None) for name, kind in outputs.items()],
            [self._constants[name] for name in ordered if name in self._constants],
        )

    def to_onnx(self, width: int, outputs: Mapping[str, int]) -> bytes:
        graph = self.to_graph({INPUT: (TensorProto.DOUBLE, ["rows", width])}, outputs)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
        helper.set_model_props(model, {WIDEST_ROW: str(self.widest_row)})
        serialised: bytes = model.SerializeToString()
        return serialised
