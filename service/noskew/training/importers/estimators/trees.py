"""The nodes of trees, as skl2onnx and onnxmltools list them, and what boosters do around them."""

from collections import defaultdict
from typing import Any

import numpy as np

from noskew.training.importers.estimators.arithmetic import note_thresholds
from noskew.training.importers.estimators.columns import Column, Number, Outputs
from noskew.training.importers.estimators.graph import GraphBuilder

Nodes = dict[str, Any]  # the attributes of a TreeEnsembleRegressor, as lists or arrays


def no_nodes() -> Nodes:
    return defaultdict(list)


def as_regressor(nodes: Nodes) -> Nodes:
    """A classifier's attributes have other names."""
    return {name.replace("class_", "target_"): values for name, values in nodes.items()}


def unroll_sets(nodes: Nodes, sets: list[list[int]]) -> None:
    """Make a chain of comparisons of each split on categories, whose value is its place in `sets`.

    onnxmltools does this too, in a time that grows exponentially with the depth of the tree.
    """
    names = [name for name in nodes if name.startswith("nodes_") and name != "nodes_hitrates"]
    next_id = dict(zip(*np.unique(nodes["nodes_treeids"], return_counts=True), strict=True))
    splits = [at for at, mode in enumerate(nodes["nodes_modes"]) if mode == "BRANCH_EQ"]
    for at in splits:
        tree = nodes["nodes_treeids"][at]
        first, *others = sets[int(nodes["nodes_values"][at])] or [-1]
        nodes["nodes_values"][at] = first
        for code in others:
            for name in names:
                nodes[name].append(nodes[name][at])
            nodes["nodes_values"][-1] = code
            nodes["nodes_falsenodeids"][at] = nodes["nodes_nodeids"][-1] = next_id[tree]
            next_id[tree] += 1
            at = len(nodes["nodes_values"]) - 1
    by_tree = np.lexsort((nodes["nodes_nodeids"], nodes["nodes_treeids"])).tolist()
    for name in names:
        nodes[name] = [nodes[name][at] for at in by_tree]


def used_columns(nodes: Nodes, columns: list[Column]) -> tuple[list[int], list[Column]]:
    """The places of the columns that the trees split on, and those. The nodes are renumbered."""
    is_split = np.asarray(nodes["nodes_modes"], np.bytes_) != b"LEAF"
    features = np.array(nodes["nodes_featureids"])
    thresholds = np.array(nodes["nodes_values"], np.float64)
    used = np.unique(features[is_split]) if is_split.any() else np.array([0])
    for place in used:
        note_thresholds(columns[place], thresholds[is_split & (features == place)])
    nodes["nodes_featureids"] = np.where(is_split, used.searchsorted(features), 0)
    return used.tolist(), [columns[place] for place in used]


def linked(graph: GraphBuilder, link: str, scores: str) -> Outputs:
    """A booster's answers, from the sums of its leaves."""
    if link == "binary":
        return Outputs(graph.both_classes(graph.sigmoid(scores)), scores)
    if link == "softmax":
        return Outputs(graph.op("Softmax", scores, axis=1), scores)
    if link == "sigmoid":
        return Outputs(graph.sigmoid(scores))
    return Outputs(graph.op("Exp", scores) if link == "exp" else scores)


def with_whole_codes(
    graph: GraphBuilder, tensor: str, is_category: np.ndarray, columns: list[Column]
) -> str:
    """Boosters cut the fraction off a number that stands for a category."""
    is_cut = is_category & np.array([isinstance(column, Number) for column in columns])
    if not is_cut.any():
        return tensor
    limits = np.where(is_cut, 2.0**31, -1)
    is_code = graph.op("Less", graph.op("Abs", tensor), limits)
    return graph.op("Where", is_code, graph.double(graph.integer(tensor)), tensor)
