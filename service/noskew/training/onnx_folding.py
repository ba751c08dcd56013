"""Constant folding and operator fusion that tf2onnx leaves undone. The answers do not change."""

import numpy as np
import onnx
from onnx import NodeProto, numpy_helper
from onnx.utils import Extractor

from noskew.predictor.network import NO_LONE_ROWS

_CHANNELS_LAST = [0, 2, 3, 1]


def simplify(model: onnx.ModelProto) -> onnx.ModelProto:
    """Changes `model`, and returns a copy without the nodes that are then unused."""
    editor = _GraphEditor(model)
    for node in model.graph.node:
        if node.op_type == "MatMul" and node.input[1] in editor.constants:
            editor.fold_into_kernel(node)
    for node in model.graph.node:
        if node.op_type == "Relu":
            editor.fuse_capped_relu(node)
    input_names = [each.name for each in model.graph.input]
    output_names = [output.name for output in model.graph.output]
    simplified = Extractor(model).extract_model(input_names, output_names)
    if any(map(_is_batched_product, simplified.graph.node)):
        onnx.helper.set_model_props(simplified, {NO_LONE_ROWS: "1"})
    return simplified


def _is_batched_product(node: NodeProto) -> bool:
    """Any matrix product but a dense layer's. It may round a lone row unlike a row in a batch."""
    return node.op_type == "Einsum" or (node.op_type == "MatMul" and "kernel/" not in node.input[1])


class _GraphEditor:
    def __init__(self, model: onnx.ModelProto) -> None:
        self._graph = model.graph
        self.constants = {
            each.name: numpy_helper.to_array(each) for each in model.graph.initializer
        }
        self._producers = {name: node for node in model.graph.node for name in node.output}
        self._shapes = {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in onnx.shape_inference.infer_shapes(model).graph.value_info
        }

    def fold_into_kernel(self, matmul: NodeProto) -> None:
        kernel = self.constants[matmul.input[1]]
        if kernel.ndim == 2:
            kernel = self._fold_flatten(matmul, kernel)
        kernel = self._fold_batch_norm(matmul, kernel)
        matmul.input[1] = self._add_constant("kernel" if kernel.ndim == 2 else "stack", kernel)

    def fuse_capped_relu(self, relu: NodeProto) -> None:
        """Keras's ReLU(max_value) arrives as Relu, Min and Max, which one Clip replaces."""
        minimum = self._only_consumer(relu, "Min")
        maximum = self._only_consumer(minimum, "Max") if minimum else None
        if minimum is None or maximum is None:
            return
        low = self.constants.get(maximum.input[-1])
        high = self.constants.get(minimum.input[-1])
        if low is None or high is None or low.size != 1 or high.size != 1 or low.item() != 0:
            return
        maximum.op_type = "Clip"
        maximum.input[:] = [
            relu.input[0],
            self._add_constant("low", low.reshape(())),
            self._add_constant("high", high.reshape(())),
        ]

    def _fold_flatten(self, matmul: NodeProto, kernel: np.ndarray) -> np.ndarray:
        """Give a Flatten a constant shape, and reorder the kernel instead of transposing images."""
        reshape = self._producers.get(matmul.input[0])
        if not reshape or reshape.op_type != "Reshape":
            return kernel
        if self._only_consumer(reshape, "MatMul") is not matmul:
            return kernel
        shape = self._shapes.get(reshape.input[0], [])
        if len(shape) != 4 or np.prod(shape[1:]) != len(kernel) or shape[3] == len(kernel):
            return kernel
        reshape.input[1] = self._add_constant("flat", np.array([-1, len(kernel)], np.int64))
        transpose = self._producers.get(reshape.input[0])
        if not transpose or transpose.op_type != "Transpose":
            return kernel
        if list(transpose.attribute[0].ints) != _CHANNELS_LAST:
            return kernel
        reshape.input[0] = transpose.input[0]
        return kernel.reshape(*shape[1:], -1).transpose(2, 0, 1, 3).reshape(kernel.shape)

    def _fold_batch_norm(self, matmul: NodeProto, kernel: np.ndarray) -> np.ndarray:
        """Scale the kernel instead of multiplying its outputs."""
        multiply = self._only_consumer(matmul, "Mul")
        factor = self.constants.get(multiply.input[1]) if multiply else None
        if multiply is None or factor is None or factor.ndim != 1:
            return kernel
        multiply.op_type = "Identity"
        del multiply.input[1]
        scaled: np.ndarray = kernel * factor
        return scaled

    def _add_constant(self, prefix: str, value: np.ndarray) -> str:
        name = f"{prefix}/{len(self._graph.initializer)}"
        self._graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def _only_consumer(self, node: NodeProto, op_type: str) -> NodeProto | None:
        """The node of that type which reads this one's output, if nothing else needs the output."""
        if any(output.name == node.output[0] for output in self._graph.output):
            return None
        consumers = [other for other in self._graph.node if node.output[0] in other.input]
        return consumers[0] if len(consumers) == 1 and consumers[0].op_type == op_type else None
