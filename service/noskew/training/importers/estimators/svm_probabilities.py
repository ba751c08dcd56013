"""An SVC's probabilities: libsvm's coupling of the pairs of classes, after Wu, Lin and Weng.

libsvm stops iterating long before it converges, so the result depends on where it stops.
"""

from typing import Any

import numpy as np
from onnx import TensorProto, helper

from noskew.training.importers.estimators.graph import GraphBuilder, indices

_LEAST = 1e-7  # of a pair's probability
_ITERATIONS = 100
_TOLERANCE = 0.005  # divided by the number of classes


def probabilities_of(
    graph: GraphBuilder, model: Any, scores: str, pairs: list[tuple[int, int]]
) -> str:
    count = len(model.classes_)
    graph.widest_row = max(graph.widest_row, count**2)
    logits = graph.op("Sub", graph.op("Mul", scores, -model._probA), model._probB)
    first_wins = graph.op("Clip", graph.sigmoid(logits), _LEAST, 1 - _LEAST)

    # wins[row, i, j] is the probability that class i beats class j, and 0 where they are the same.
    sources = np.full((count, count), 2 * len(pairs))
    for place, (first, second) in enumerate(pairs):
        sources[first, second], sources[second, first] = place, len(pairs) + place
    zero = graph.op("Mul", graph.pick(first_wins, [0]), 0)
    options = graph.join([first_wins, graph.op("Sub", 1, first_wins), zero])
    wins, losses = graph.pick(options, sources), graph.pick(options, sources.T)
    squares = graph.op("ReduceSum", graph.op("Mul", losses, losses), indices([2]))
    matrix = graph.op("Sub", graph.op("Mul", squares, np.eye(count)), graph.op("Mul", wins, losses))

    even = graph.op("Add", zero, np.full(count, 1 / count))
    inputs = [graph.constant(indices(_ITERATIONS)), graph.op("Less", 0, 1), even, matrix]
    outputs = [graph.new_name(), graph.new_name()]
    graph.add(helper.make_node("Loop", inputs, outputs, body=_iteration(graph.new_name(), count)))
    return outputs[0]


def _iteration(name: str, count: int) -> Any:
    """Moves each class's probability in turn, in the rows that have not converged."""
    body = GraphBuilder(prefix=f"{name}/")
    number, go_on, before, matrix = (body.new_name() for _ in range(4))

    def excess(shares: str) -> str:
        weighted = body.op("Mul", matrix, body.op("Unsqueeze", shares, indices([1])))
        products = body.op("ReduceSum", weighted, indices([2]), keepdims=0)
        return body.op("Sub", body.row_sum(body.op("Mul", shares, products)), products)

    error = body.op("ReduceMax", body.op("Abs", excess(before)), indices([1]))
    is_moving = body.op("GreaterOrEqual", error, _TOLERANCE / count)
    diagonal = body.op("ReduceSum", body.op("Mul", matrix, np.eye(count)), indices([2]), keepdims=0)
    shares = before
    for only_one_class in np.eye(count):
        step = body.op("Mul", body.op("Div", excess(shares), diagonal), only_one_class)
        shares = body.normalised(body.op("Add", shares, step))
    any_moved = body.op("Greater", body.op("ReduceSum", body.double(is_moving), keepdims=0), 0)
    inputs: dict[str, tuple[int, list[int] | None]] = {
        number: (TensorProto.INT64, []),
        go_on: (TensorProto.BOOL, []),
        before: (TensorProto.DOUBLE, None),
        matrix: (TensorProto.DOUBLE, None),
    }
    outputs = {
        any_moved: TensorProto.BOOL,
        body.op("Where", is_moving, shares, before): TensorProto.DOUBLE,
        body.op("Identity", matrix): TensorProto.DOUBLE,
    }
    return body.to_graph(inputs, outputs)
