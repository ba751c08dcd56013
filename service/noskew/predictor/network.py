"""Runs model.onnx."""

import numpy as np
import onnxruntime

from noskew.artifact.graph import Graph
from noskew.errors import BadArtifact, listing
from noskew.preprocessing.batch import Tensor

# ONNX Runtime keeps the memory of its largest call, so calls have at most about this many values.
_SLICE_VALUES = 1 << 16
_MOST_ROWS = 1024
# Marks a graph with batched matrix products, which round a lone row unlike a row among others.
NO_LONE_ROWS = "noskew.no_lone_rows"
# States the most values that one row becomes inside the graph, if that is many more than it has.
WIDEST_ROW = "noskew.widest_row"
_INNER_VALUES = 1 << 19


class Network:
    """May be called from any thread."""

    def __init__(self, onnx: bytes, threads: int, graph: Graph | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        try:
            self._session = onnxruntime.InferenceSession(
                onnx, options, providers=["CPUExecutionProvider"]
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise BadArtifact(f"ONNX Runtime cannot load model.onnx: {error}") from None
        marks = self._session.get_modelmeta().custom_metadata_map
        self._doubles_lone_rows = NO_LONE_ROWS in marks
        self._most_rows = min(_MOST_ROWS, max(2, _INNER_VALUES // int(marks.get(WIDEST_ROW, 1))))
        inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        self.graph = graph or Graph(inputs[:1], outputs)
        if self.graph.inputs != inputs or not set(self.graph.outputs) <= set(outputs):
            raise BadArtifact(
                f"model.onnx takes {listing(inputs)} and gives {listing(outputs)}, "
                "which are not the inputs and outputs that its manifest names"
            )
        self._input, self._outputs = self.graph.inputs[0], self.graph.outputs

    def __call__(self, inputs: Tensor) -> list[Tensor]:
        """The outputs, each [rows, values]."""
        if len(inputs) == 1 and self._doubles_lone_rows:
            return [output[:1] for output in self(inputs.repeat(2, axis=0))]
        step = min(self._most_rows, max(2, _SLICE_VALUES * len(inputs) // inputs.size))
        if len(inputs) <= step:
            outputs: list[Tensor] = self._session.run(self._outputs, {self._input: inputs})
            return outputs
        slices = [self(inputs[start : start + step]) for start in range(0, len(inputs), step)]
        return [np.concatenate(parts) for parts in zip(*slices, strict=True)]
