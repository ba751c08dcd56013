"""scikit-learn's histogram boosting, which compares in float64."""

from typing import Any

import numpy as np
from skl2onnx.common.tree_ensemble import (
    add_tree_to_attribute_pairs_hist_gradient_boosting as add_tree,
)
from sklearn.base import is_classifier

from noskew.training.importers.estimators import encoding, trees
from noskew.training.importers.estimators.columns import Column, Outputs
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.tree_sums import leaf_sums


def convert(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    if model._preprocessor is not None:  # it encodes the categories, and puts them first
        pairs = list(zip(columns, model.is_categorical_, strict=True))
        categories = [column for column, is_category in pairs if is_category]
        numbers = [column for column, is_category in pairs if not is_category]
        encoder = model._preprocessor.named_transformers_["encoder"]
        columns = encoding.encode(conversion, encoder, categories) + numbers
    graph, width = conversion.graph, model.n_trees_per_iteration_
    nodes = _list_nodes([tree for iteration in model._predictors for tree in iteration], width)
    _, used = trees.used_columns(nodes, columns)
    sums = leaf_sums(conversion, nodes, conversion.tensor(used), width)
    scores = graph.op("Add", sums, model._baseline_prediction)
    if is_classifier(model):
        return trees.linked(graph, "binary" if width == 1 else "softmax", scores)
    return trees.linked(graph, "exp" if model.loss in ("poisson", "gamma") else "", scores)


def _list_nodes(predictors: list[Any], width: int) -> trees.Nodes:
    """The trees take turns among `width` outputs. skl2onnx takes every split for one on numbers."""
    nodes = trees.no_nodes()
    sets: list[list[int]] = []
    for number, tree in enumerate(predictors):
        start = len(nodes["nodes_modes"])
        add_tree(nodes, False, tree, number, 1.0, number % width, False)
        for place in np.flatnonzero(tree.nodes["is_categorical"] > tree.nodes["is_leaf"]):
            bitset = tree.raw_left_cat_bitsets[tree.nodes["bitset_idx"][place]]
            nodes["nodes_modes"][start + place] = "BRANCH_EQ"
            nodes["nodes_values"][start + place] = len(sets)
            bits = np.unpackbits(bitset.view(np.uint8), bitorder="little")
            sets.append(np.flatnonzero(bits).tolist())
    trees.unroll_sets(nodes, sets)
    return nodes
