"""Adds up the leaves of trees in ONNX Runtime, exactly and fast.

The converters' own ensembles round thresholds and sums to float32, whatever the library does.
"""

from functools import partial, reduce

import numpy as np
from onnx import AttributeProto, helper, numpy_helper

from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.graph import ML, GraphBuilder, indices
from noskew.training.importers.estimators.trees import Nodes

_Arrays = dict[str, np.ndarray]

_NUMBERS = ("nodes_values", "target_weights")
_INTEGERS = (
    "nodes_treeids", "nodes_nodeids", "nodes_truenodeids", "nodes_falsenodeids",
    "nodes_missing_value_tracks_true", "nodes_featureids",
    "target_treeids", "target_nodeids", "target_ids",
)  # fmt: skip
_CACHED_NODES = 1 << 15  # about as many as stay in a core's cache


def leaf_sums(
    conversion: Conversion, nodes: Nodes, tensor: str, width: int, dtype: type = np.float64
) -> str:
    """[rows, width]. `dtype` is that of `tensor`, of the thresholds and of the adding."""
    graph = conversion.graph
    arrays: _Arrays = {name: np.asarray(nodes[name], np.int64) for name in _INTEGERS}
    arrays |= {name: np.asarray(nodes[name], dtype) for name in _NUMBERS}
    arrays["nodes_modes"] = np.asarray(nodes["nodes_modes"], np.bytes_)
    is_exact_sum = dtype is np.float64
    parts = _coarse_and_fine(arrays) if is_exact_sum and conversion.needs_all_digits else [arrays]
    is_large = len(arrays["nodes_modes"]) > _CACHED_NODES
    if is_large and is_exact_sum:  # in float32, the order of adding must stay the library's
        parts = [group for part in parts for group in _groups(part)]

    # Similar rows take the same branches, so a large forest is twice as fast on sorted rows.
    order = _order_by_first_tree(graph, arrays, tensor) if is_large else None
    if order:
        tensor = graph.op("GatherND", tensor, order)
    sums = reduce(partial(graph.op, "Add"), [_ensemble(graph, x, tensor, width) for x in parts])
    return graph.op("ScatterND", sums, order, sums) if order else sums


def _coarse_and_fine(arrays: _Arrays) -> list[_Arrays]:
    """Sums leave ONNX Runtime as float32, which holds a sum of coarse leaves exactly.

    The sum of what those lack is so small that its rounding does not matter.
    """
    leaves = arrays["target_weights"]
    largest_sum = np.abs(leaves).max() * (arrays["target_treeids"].max() + 1)
    grain = float(np.spacing(np.float32(max(2 * largest_sum, 1e-30))))
    coarse = (leaves / grain).round() * grain
    return [arrays | {"target_weights": part} for part in (coarse, leaves - coarse)]


def _groups(arrays: _Arrays) -> list[_Arrays]:
    """Runs of trees that stay in the cache while all rows go through them."""
    sizes = np.bincount(arrays["nodes_treeids"])
    step = max(1, int(_CACHED_NODES / sizes.mean()))
    groups = [_some_trees(arrays, first, first + step) for first in range(0, len(sizes), step)]
    return [group for group in groups if len(group["target_ids"])]


def _some_trees(arrays: _Arrays, first: int, end: int) -> _Arrays:
    spans = {
        kind: slice(*arrays[f"{kind}_treeids"].searchsorted([first, end]))
        for kind in ("nodes", "target")
    }
    return {name: values[spans[name.partition("_")[0]]] for name, values in arrays.items()}


def _order_by_first_tree(graph: GraphBuilder, arrays: _Arrays, tensor: str) -> str:
    """[rows, 1] of int64: the rows by the number of the leaf that they reach."""
    tree = _some_trees(arrays, 0, 1)
    leaves = tree["nodes_nodeids"][tree["nodes_modes"] == b"LEAF"]
    tree |= {
        "target_treeids": np.zeros_like(leaves),
        "target_ids": np.zeros_like(leaves),
        "target_nodeids": leaves,
        "target_weights": leaves.astype(tree["target_weights"].dtype),
    }
    row_count = graph.op("Gather", graph.op("Shape", tensor), indices([0]))
    return graph.smallest(_ensemble(graph, tree, tensor, 1), row_count, axis=0)


def _ensemble(graph: GraphBuilder, arrays: _Arrays, tensor: str, width: int) -> str:
    sums = graph.new_name()
    node = helper.make_node("TreeEnsembleRegressor", [tensor], [sums], domain=ML, n_targets=width)
    for name in _INTEGERS:
        node.attribute.add(name=name, type=AttributeProto.INTS, ints=arrays[name].tolist())
    modes = arrays["nodes_modes"].tolist()
    node.attribute.add(name="nodes_modes", type=AttributeProto.STRINGS, strings=modes)
    for name in _NUMBERS:
        numbers = numpy_helper.from_array(arrays[name])
        node.attribute.append(helper.make_attribute(f"{name}_as_tensor", numbers))
    graph.add(node)
    return graph.double(sums)
