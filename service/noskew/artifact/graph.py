"""The names of model.onnx's inputs and outputs."""

from noskew.schema import Record

CLASS = "class"


class Graph(Record, frozen=True):
    """The first output is the prediction, or the probabilities.

    A regression's other outputs serve the intervals. A classifier's second output, if it is named
    CLASS, is the position of the predicted class, which need not be the likeliest one.
    """

    inputs: list[str]
    outputs: list[str]
