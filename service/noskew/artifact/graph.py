"""The names of model.onnx's inputs and outputs."""

from noskew.schema import Record


class Graph(Record, frozen=True):
    """The first output is the prediction, or the probabilities; any others serve the intervals."""

    inputs: list[str]
    outputs: list[str]
