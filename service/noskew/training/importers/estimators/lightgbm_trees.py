"""Lists the nodes of trees that are written as in LightGBM's dump. It needs no LightGBM."""

from collections.abc import Iterator
from typing import Any

from onnxmltools.convert.lightgbm.operator_converters import LightGbm

from noskew.training.importers.estimators import trees


def splits(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        node = pending.pop()
        if "left_child" in node:
            yield node
            pending += [node["left_child"], node["right_child"]]


def list_nodes(roots: list[dict[str, Any]], width: int) -> trees.Nodes:
    """The trees take turns among `width` outputs."""
    nodes = trees.no_nodes()
    sets: list[list[int]] = []
    for number, root in enumerate(roots):
        for node in splits(root):
            if node["decision_type"] == "==":
                sets.append([int(code) for code in str(node["threshold"]).split("||") if code])
                node["threshold"] = len(sets) - 1
        LightGbm._parse_tree_structure(number, number % width, 1.0, root, nodes)
    trees.unroll_sets(nodes, sets)
    return trees.as_regressor(nodes)
