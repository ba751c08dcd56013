"""Loads an .onnx file. Nothing here needs TensorFlow."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import onnx
import onnxruntime
from onnx import TensorProto, helper

from noskew.errors import NoskewError, shown
from noskew.schema import Label
from noskew.training.importers.networks import graph_reading
from noskew.training.importers.networks.saved_network import (
    Feeds,
    InputTensor,
    SavedNetwork,
    input_tensor,
    scores_and_labels,
)

_FLOATS = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


def load(path: Path) -> SavedNetwork:
    model = _read(path)
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [_input(value) for value in graph.input if value.name not in weights]
    if not inputs or not graph.output:
        raise NoskewError(f"{path} is not an ONNX model with an input and an output")
    # The original answers one row at a time, since exports often claim batches that they lack.
    inputs = [replace(each, batch_size=each.batch_size or 1) for each in inputs]
    _expose_scores(graph)
    outputs = {output.name: output for output in graph.output}
    names = scores_and_labels({name: _is_float(output) for name, output in outputs.items()})
    run = runner(model, names)
    scores = outputs[names[0]].SerializeToString()
    del graph.output[:]
    graph.output.add().ParseFromString(scores)
    libraries = {"onnx": metadata.version("onnx")}
    if model.producer_name:
        libraries["exporter"] = f"{model.producer_name} {model.producer_version}".strip()
    classes = _classes(graph, names[1]) if len(names) > 1 else []
    return SavedNetwork(model, inputs, run, libraries, classes=classes, has_labels=len(names) > 1)


def runner(
    model: onnx.ModelProto, outputs: list[str] | None = None
) -> Callable[[Feeds], Sequence[Any]]:
    """Runs the model as it is now."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        raise NoskewError(f"ONNX Runtime cannot load the model: {str(error)[:400]}") from None
    return lambda feeds: session.run(outputs, feeds)


def _read(path: Path) -> onnx.ModelProto:
    """With the weights that lie in files beside it, since an artifact has one model.onnx."""
    path.open("rb").close()  # so that a missing or unreadable file is reported as that
    try:
        model = onnx.load(path, "protobuf", load_external_data=False)
    except Exception:  # protobuf's DecodeError, which depends on its build
        raise NoskewError(f"{path} is not an ONNX file, or is cut short") from None
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (OSError, ValueError, onnx.checker.ValidationError) as error:
        raise NoskewError(
            f"{path} keeps its weights in another file, which must lie beside it: {error}"
        ) from None
    return model


def _input(value: onnx.ValueInfoProto) -> InputTensor:
    tensor = value.type.tensor_type
    if not tensor.elem_type:
        raise NoskewError(f"the model's input {shown(value.name)} is not a tensor")
    shape = [size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim]
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
    if len(shape) == 1 and shape[0] not in (None, 1):  # exported with one row as the example
        return replace(input_tensor(value.name, dtype, [1, *shape]), has_batch_axis=False)
    return input_tensor(value.name, dtype, shape)


def _is_float(value: onnx.ValueInfoProto) -> bool:
    return value.type.tensor_type.elem_type in _FLOATS


def _expose_scores(graph: onnx.GraphProto) -> None:
    """Make an output of the scores that go into a dictionary by class, or into a lone label."""
    for output in list(graph.output):
        node = graph_reading.producer(graph, output.name)
        if node and node.op_type == "ZipMap":
            output.CopyFrom(helper.make_tensor_value_info(node.input[0], TensorProto.FLOAT, None))
        elif node and node.op_type == "ArgMax" and len(graph.output) == 1:
            graph.node.append(
                helper.make_node("Cast", node.input, ["noskew/scores"], to=TensorProto.FLOAT)
            )
            graph.output.append(
                helper.make_tensor_value_info("noskew/scores", TensorProto.FLOAT, None)
            )


def _classes(graph: onnx.GraphProto, label_output: str) -> list[Label]:
    """The names that the label is chosen from, if the graph lists them."""
    node = graph_reading.producer(graph, label_output)
    if node is None:
        return []
    names: list[Any] = []
    if node.op_type in ("Gather", "ArrayFeatureExtractor"):
        listed = graph_reading.constant(graph, node.input[0])
        names = [] if listed is None else listed.ravel().tolist()
    for attribute in node.attribute:
        if attribute.name.startswith("classlabels"):
            names += helper.get_attribute_value(attribute)
    return [name.decode(errors="replace") if isinstance(name, bytes) else name for name in names]
