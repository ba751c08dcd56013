"""scikit-learn's histogram boosting, whose trees are of LightGBM's kind."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier

from noskew.training.importers.estimators import encoding, trees
from noskew.training.importers.estimators.columns import Column, Outputs
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.lightgbm_trees import list_nodes
from noskew.training.importers.estimators.tree_sums import leaf_sums


def convert(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    if model._preprocessor is not None:  # it encodes the categories, and puts them first
        pairs = list(zip(columns, model.is_categorical_, strict=True))
        categories = [column for column, is_category in pairs if is_category]
        numbers = [column for column, is_category in pairs if not is_category]
        encoder = model._preprocessor.named_transformers_["encoder"]
        columns = encoding.encode(conversion, encoder, categories) + numbers
    graph, width = conversion.graph, model.n_trees_per_iteration_
    roots = [_nested(tree, 0) for iteration in model._predictors for tree in iteration]
    nodes = list_nodes(roots, width)
    _, used = trees.used_columns(nodes, columns)
    sums = leaf_sums(conversion, nodes, conversion.tensor(used), width)
    scores = graph.op("Add", sums, model._baseline_prediction)
    if is_classifier(model):
        return trees.linked(graph, "binary" if width == 1 else "softmax", scores)
    return trees.linked(graph, "exp" if model.loss in ("poisson", "gamma") else "", scores)


def _nested(tree: Any, index: int) -> dict[str, Any]:
    """A node as LightGBM writes it, since skl2onnx takes splits on categories for numbers."""
    node = tree.nodes[index]
    if node["is_leaf"]:
        return {"leaf_value": float(node["value"])}
    threshold: float | str = float(node["num_threshold"])
    if node["is_categorical"]:
        bitset = tree.raw_left_cat_bitsets[node["bitset_idx"]]
        codes = np.flatnonzero(np.unpackbits(bitset.view(np.uint8), bitorder="little"))
        threshold = "||".join(map(str, codes))
    return {
        "split_feature": int(node["feature_idx"]),
        "decision_type": "==" if node["is_categorical"] else "<=",
        "threshold": threshold,
        "missing_type": "NaN",
        "default_left": bool(node["missing_go_to_left"]),
        "left_child": _nested(tree, node["left"]),
        "right_child": _nested(tree, node["right"]),
    }
