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
    for number, root in enumerate(roots):
        LightGbm.modify_tree_for_rule_in_set(root, use_float=True, info=list(splits(root)))
        LightGbm._parse_tree_structure(number, number % width, 1.0, root, nodes)
    return trees.as_regressor(nodes)
