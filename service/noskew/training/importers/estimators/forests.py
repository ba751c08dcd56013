"""scikit-learn's trees, forests and gradient boosting. They round their inputs to float32."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from skl2onnx.common.tree_ensemble import add_tree_to_attribute_pairs
from sklearn.base import is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor

from noskew.training.importers.estimators import trees
from noskew.training.importers.estimators.columns import Column, Outputs, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.tree_sums import leaf_sums


def forest(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    """Or one tree. Leaves are summed and then divided, so that an even vote is an exact tie."""
    if model.n_outputs_ > 1:
        raise unsupported(model, "it predicts several targets", "Fit one model for each")
    graph = conversion.graph
    members = getattr(model, "estimators_", [model])
    is_binary = is_classifier(model) and len(model.classes_) == 2
    listed = []
    for number, member in enumerate(members):
        leaves = member.tree_.value[:, 0]
        if is_classifier(model):
            leaves = leaves / leaves.sum(axis=1, keepdims=True).clip(1e-300)
        leaves = leaves[:, 1:] if is_binary else leaves
        listed.append(_nodes(member.tree_, number, leaves, 0))
    sums = _sums(conversion, listed, columns, leaves.shape[1])
    if is_binary:
        sums = graph.join([graph.op("Sub", len(members), sums), sums])
    return Outputs(graph.op("Div", sums, len(members)))


def gradient_boosting(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    if model.init_ != "zero" and type(model.init_) not in (DummyClassifier, DummyRegressor):
        raise unsupported(model, "it starts from another estimator", "Fit it without `init`")
    graph = conversion.graph
    width = model.estimators_.shape[1]
    listed = []
    for number, member in enumerate(model.estimators_.ravel()):
        leaves = model.learning_rate * member.tree_.value[:, 0]
        listed.append(_nodes(member.tree_, number, leaves, number % width))
    start = model._raw_predict_init(np.zeros((1, len(columns)), np.float32))
    scores = graph.op("Add", _sums(conversion, listed, columns, width), start)
    if not is_classifier(model):
        return Outputs(scores)
    if model.loss == "exponential":
        return Outputs(trees.linked(graph, "binary", graph.op("Mul", scores, 2)).values, scores)
    return trees.linked(graph, "binary" if width == 1 else "softmax", scores)


def _nodes(tree: Any, number: int, leaves: Any, first_target: int) -> trees.Nodes:
    """As arrays, since a forest may have millions. skl2onnx itself is much faster on lists."""
    names = ("children_left", "children_right", "feature", "threshold")
    lists = {name: getattr(tree, name).tolist() for name in names}
    plain_tree = SimpleNamespace(node_count=tree.node_count, value=leaves, **lists)
    nodes = trees.no_nodes()
    add_tree_to_attribute_pairs(nodes, False, plain_tree, number, 1.0, first_target, False)
    nodes["nodes_missing_value_tracks_true"] = tree.missing_go_to_left  # which skl2onnx ignores
    nodes["nodes_modes"] = np.array(nodes["nodes_modes"], np.bytes_)
    arrays = {name: np.asarray(values) for name, values in nodes.items()}
    if leaves.shape[1] > 1:  # most leaves of a classifier hold one class
        counts = arrays["target_weights"] != 0
        arrays |= {name: x[counts] for name, x in arrays.items() if name.startswith("target_")}
    return arrays


def _sums(
    conversion: Conversion, listed: list[trees.Nodes], columns: list[Column], width: int
) -> str:
    names = list(listed[0])
    nodes = {name: np.concatenate([tree.pop(name) for tree in listed]) for name in names}
    _, used = trees.used_columns(nodes, columns)
    return leaf_sums(conversion, nodes, conversion.graph.rounded(conversion.tensor(used)), width)
