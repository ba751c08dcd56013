"""LightGBM, which compares in float64."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from onnxmltools.convert.lightgbm.operator_converters import LightGbm

from noskew.training.importers.estimators import encoding, trees
from noskew.training.importers.estimators.boosters import Booster, frame_levels
from noskew.training.importers.estimators.columns import Column, Outputs, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.graph import GraphBuilder
from noskew.training.importers.estimators.tree_sums import leaf_sums

_ZERO = float(np.float32(1e-35))  # LightGBM takes any smaller value for 0
_LINKS = {
    "binary": "binary",
    "multiclass": "softmax",
    "multiclassova": "sigmoid",
    "cross_entropy": "sigmoid",
    **dict.fromkeys(["poisson", "gamma", "tweedie"], "exp"),
    **dict.fromkeys(["regression", "regression_l1", "huber", "fair", "quantile", "mape"], ""),
    **dict.fromkeys(["lambdarank", "rank_xendcg", "custom"], ""),
}


def load(path: Path) -> Any:
    return lightgbm.Booster(model_str=path.read_text(encoding="utf-8"))


def as_estimator(model: Any) -> Any:
    if not isinstance(model, lightgbm.Booster):
        return model
    dump = model.dump_model(num_iteration=1)
    is_binary = dump.get("objective", "").startswith("binary")
    class_count = 2 if is_binary else dump["num_class"]
    return Booster.of(model, model.predict, model.feature_name(), model.num_feature(), class_count)


def convert(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    booster = model.native if isinstance(model, Booster) else model.booster_
    dump = booster.dump_model()
    objective, *settings = dump.get("objective", "custom").split()
    if objective not in _LINKS or (objective == "custom" and hasattr(model, "classes_")):
        raise unsupported(model, f"its objective is {objective}", "Fit it with a usual objective")
    if booster.params.get("linear_tree"):
        raise unsupported(model, "it has linear leaves", "Fit it without `linear_tree`")
    columns = _with_codes(conversion, model, booster, columns)
    roots = [tree["tree_structure"] for tree in dump["tree_info"]]
    zero_is_missing, is_category = np.zeros((2, len(columns)), np.bool_)
    for node in (node for root in roots for node in _splits(root)):
        is_category[node["split_feature"]] |= node["decision_type"] == "=="
        zero_is_missing[node["split_feature"]] |= node["missing_type"] == "Zero"
        _settle_missing(node)

    graph, width = conversion.graph, dump["num_tree_per_iteration"]
    nodes = _list_nodes(roots, width)
    places, used = trees.used_columns(nodes, columns)
    tensor = conversion.tensor(used)
    if zero_is_missing.any():
        limits = np.where(zero_is_missing[places], _ZERO, -1)
        is_zero = graph.op("LessOrEqual", graph.op("Abs", tensor), limits)
        tensor = graph.op("Where", is_zero, np.nan, tensor)
    tensor = trees.with_whole_codes(graph, tensor, is_category[places], used)
    scores = leaf_sums(conversion, nodes, tensor, width)
    if dump["average_output"]:
        scores = graph.op("Div", scores, len(roots) // width)
    outputs = trees.linked(graph, _LINKS[objective], _with_settings(graph, scores, settings))
    has_decision = hasattr(model, "decision_function")
    return Outputs(outputs.values, scores if has_decision else None)


def _splits(root: dict[str, Any]) -> Iterator[dict[str, Any]]:
    pending = [root]
    while pending:
        node = pending.pop()
        if "left_child" in node:
            yield node
            pending += [node["left_child"], node["right_child"]]


def _list_nodes(roots: list[dict[str, Any]], width: int) -> trees.Nodes:
    """The trees take turns among `width` outputs."""
    nodes = trees.no_nodes()
    sets: list[list[int]] = []
    for number, root in enumerate(roots):
        for node in _splits(root):
            if node["decision_type"] == "==":
                sets.append([int(code) for code in str(node["threshold"]).split("||") if code])
                node["threshold"] = len(sets) - 1
        LightGbm._parse_tree_structure(number, number % width, 1.0, root, nodes)
    trees.unroll_sets(nodes, sets)
    return trees.as_regressor(nodes)


def _settle_missing(node: dict[str, Any]) -> None:
    """Make `default_left` say where NaN goes, and make the values next to 0 go where 0 does."""
    if node["decision_type"] == "==":
        node["default_left"] = False
    elif node["missing_type"] == "None":
        node["default_left"] = node["threshold"] >= 0
    if node["threshold"] == -_ZERO:
        node["threshold"] = float(np.nextafter(-_ZERO, -1))
    node["missing_type"] = "NaN"


def _with_settings(graph: GraphBuilder, scores: str, settings: list[str]) -> str:
    for name, _, value in (setting.partition(":") for setting in settings):
        if name == "sigmoid":
            scores = graph.op("Mul", scores, float(value))
        if name == "sqrt":
            scores = graph.op("Mul", scores, graph.op("Abs", scores))
    return scores


def _with_codes(
    conversion: Conversion, model: Any, booster: Any, columns: list[Column]
) -> list[Column]:
    """The booster keeps the levels of the frame's category columns, but not always their places."""
    levels = booster.pandas_categorical
    if not levels:
        return columns
    places = [place for place, column in enumerate(columns) if frame_levels(column) is not None]
    if len(places) != len(levels):
        places = _places_of_levels(booster, levels)
    if len(places) != len(levels):
        remedy = "Call noskew.publish with rows whose columns have the types of the training frame"
        raise unsupported(model, "it does not say which columns its categories are of", remedy)
    coded = list(columns)
    for place, known in zip(places, levels, strict=True):
        coded[place] = encoding.as_codes(conversion, columns[place], known)
    return coded


def _places_of_levels(booster: Any, levels: list[list[Any]]) -> list[int]:
    """The columns that it took as categories, if only one choice of them has codes that fit."""
    stated = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
    ranges = booster.dump_model(num_iteration=1)["feature_infos"]
    codes = [ranges.get(name, {}).get("max_value", 0) for name in booster.feature_name()]
    most_levels = max(map(len, levels))
    places = sorted(place for place in stated or [] if codes[place] < most_levels)
    fits = all(codes[place] < len(known) for place, known in zip(places, levels, strict=False))
    return places if fits else []
