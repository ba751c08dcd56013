"""XGBoost, which compares and adds in float32."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from onnxmltools.convert.xgboost.operator_converters.XGBoost import XGBConverter

from noskew.training.importers.estimators import encoding, trees
from noskew.training.importers.estimators.boosters import Booster, frame_levels
from noskew.training.importers.estimators.columns import Coded, Column, Outputs, unsupported
from noskew.training.importers.estimators.conversion import Conversion, raw_field
from noskew.training.importers.estimators.graph import GraphBuilder, indices
from noskew.training.importers.estimators.original import column_names
from noskew.training.importers.estimators.tree_sums import leaf_sums

_LINKS = {
    "binary:logistic": "binary",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
    "reg:logistic": "sigmoid",
    **dict.fromkeys(["count:poisson", "reg:gamma", "reg:tweedie"], "exp"),
    **dict.fromkeys(["reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"], ""),
    **dict.fromkeys(["reg:absoluteerror", "reg:quantileerror"], ""),
    **dict.fromkeys(["rank:pairwise", "rank:ndcg", "rank:map"], ""),
}
_LEVEL_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))
_DTYPES = {"i": "bool", "int": "int64"}


def load(path: Path) -> Any:
    """The scikit-learn interface stops at the best iteration, and a Booster does not."""
    content = bytearray(path.read_bytes())
    booster = xgboost.Booster(model_file=content)
    kind = booster.attr("scikit_learn") or ""
    if "classifier" not in kind.lower() and "regressor" not in kind.lower():
        return booster
    model = xgboost.XGBClassifier() if "classifier" in kind.lower() else xgboost.XGBRegressor()
    model.load_model(content)
    return model


def as_estimator(model: Any) -> Any:
    if not isinstance(model, xgboost.Booster):
        return model
    learner = json.loads(model.save_config())["learner"]
    objective = learner["objective"]["name"]
    class_count = 2 if objective == "binary:logistic" else 0
    class_count = class_count or int(learner["learner_model_param"]["num_class"])
    if objective == "multi:softmax":  # which gives only the class, of the same scores
        model = model.copy()
        model.set_param({"objective": "multi:softprob", "num_class": class_count})

    def run(rows: Any) -> Any:
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        return model.predict(matrix, validate_features=False)

    return Booster.of(model, run, model.feature_names, model.num_features(), class_count)


def convert(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    booster = model.native if isinstance(model, Booster) else model.get_booster()
    learner = json.loads(booster.save_raw("json"))["learner"]
    link = _link(model, learner)
    forest = learner["gradient_booster"].get("gbtree", learner["gradient_booster"])["model"]
    types = booster.feature_types or ["float"] * len(columns)
    is_sparse = all(column.is_sparse for column in columns)
    columns = _with_codes(conversion, model, forest, types, columns)
    width = max(forest["tree_info"]) + 1

    # The dump would name the columns, and leave out the thresholds of boolean ones.
    plain = booster.copy()
    plain.feature_names = None
    plain.feature_types = ["c" if kind == "c" else "float" for kind in types]
    if not isinstance(model, Booster) and booster.attr("best_iteration"):
        plain = plain[: booster.best_iteration + 1]
    roots = [json.loads(tree) for tree in plain.get_dump(dump_format="json")]
    dart_weights = forest.get("weight_drop") or learner["gradient_booster"].get("weight_drop")
    weights = dart_weights or [1.0] * len(roots)
    nodes = _list_nodes(roots, weights, columns)
    nodes["target_ids"] = [forest["tree_info"][tree] for tree in nodes["target_treeids"]]
    _start_from(nodes, _base_margin(learner, link, width), forest["tree_info"])

    graph = conversion.graph
    places, used = trees.used_columns(nodes, columns)
    tensor = conversion.tensor(used)
    missing = getattr(model, "missing", None)
    markers = [0.0] if is_sparse else []  # a sparse matrix has no entry for a zero
    if missing is not None and not np.isnan(missing):
        tensor = graph.rounded(tensor)
        markers.append(float(np.float32(missing)))
    for marker in markers:
        tensor = graph.op("Where", graph.op("Equal", tensor, marker), np.nan, tensor)
    tensor = trees.with_whole_codes(graph, tensor, np.array(types)[places] == "c", used)
    scores = leaf_sums(conversion, nodes, graph.single(tensor), width, np.float32)
    if conversion.needs_all_digits and link in ("binary", "softmax"):
        return Outputs(_float32_probabilities(graph, scores, link))
    return Outputs(trees.linked(graph, link, scores).values)


def _float32_probabilities(graph: GraphBuilder, scores: str, link: str) -> str:
    """Rounded after each operation, as XGBoost's are."""

    def rounded(*operation: Any) -> str:
        return graph.rounded(graph.op(*operation))

    if link == "binary":
        odds_against = rounded("Exp", graph.op("Neg", scores))
        return graph.both_classes(rounded("Div", 1, rounded("Add", odds_against, 1)))
    weights = rounded("Exp", rounded("Sub", scores, graph.op("ReduceMax", scores, indices([1]))))
    return rounded("Div", weights, graph.rounded(graph.row_sum(weights)))


def _list_nodes(roots: list[Any], weights: list[float], columns: list[Column]) -> trees.Nodes:
    sets: list[list[int]] = []
    pending = list(roots)
    while pending:
        node = pending.pop()
        pending += node.get("children", [])
        codes = node.get("split_condition")
        node["decision_type"] = "BRANCH_EQ" if isinstance(codes, list) else "BRANCH_LT"
        if not isinstance(codes, list):
            continue
        column = columns[int(str(node["split"]).removeprefix("f"))]
        level_count = len(column.values) - 2 if isinstance(column, Coded) else 0
        if 0 < level_count < 2 * len(codes):  # the other levels are fewer to compare with
            codes = sorted(set(range(level_count)) - set(codes))
            node["yes"], node["no"] = node["no"], node["yes"]
        node["split_condition"] = len(sets)
        sets.append(codes)
    nodes = trees.no_nodes()
    XGBConverter.fill_tree_attributes(roots, nodes, weights, False)
    trees.unroll_sets(nodes, sets)
    return nodes


def _link(model: Any, learner: dict[str, Any]) -> str:
    objective = learner["objective"]["name"]
    if learner["gradient_booster"]["name"] == "gblinear":
        raise unsupported(model, "it is linear", "Fit a linear model of scikit-learn instead")
    first_tree = learner["gradient_booster"].get("model", {}).get("trees", [{}])[0]
    if int(first_tree.get("tree_param", {}).get("size_leaf_vector", 1)) > 1:
        raise unsupported(model, "its leaves are vectors", "Fit it without `multi_strategy`")
    if int(learner["learner_model_param"].get("num_target", 1)) > 1:
        raise unsupported(model, "it predicts several targets", "Fit one model for each")
    link = _LINKS.get(objective)
    if link in ("binary", "sigmoid"):
        link = "binary" if hasattr(model, "classes_") else "sigmoid"
    if link is None or hasattr(model, "classes_") != (link in ("binary", "softmax")):
        raise unsupported(model, f"its objective is {objective}", "Fit it with a usual objective")
    return link


def _base_margin(learner: dict[str, Any], link: str, width: int) -> np.ndarray:
    stated = learner["learner_model_param"]["base_score"].strip("[]").split(",")
    score = np.resize(np.array(stated, np.float32), width)
    if link in ("binary", "sigmoid"):
        return -np.log(1 / score - 1)
    return np.log(score) if link == "exp" else score


def _start_from(nodes: trees.Nodes, margin: np.ndarray, outputs_of_trees: list[int]) -> None:
    """XGBoost adds the leaves to the base margin in float32, so the order matters."""
    weights = np.array(nodes["target_weights"], np.float32)
    tree_of_leaf = np.array(nodes["target_treeids"])
    for output, start in enumerate(margin):
        weights[tree_of_leaf == outputs_of_trees.index(output)] += start
    nodes["target_weights"] = weights.tolist()


def _with_codes(
    conversion: Conversion,
    model: Any,
    forest: dict[str, Any],
    types: list[str],
    columns: list[Column],
) -> list[Column]:
    """XGBoost keeps its categories' names since 3.1. Before, only the user's rows have them."""
    stored = forest.get("cats", {}).get("enc") or [{}] * len(columns)
    coded = list(columns)
    for place, (column, kind) in enumerate(zip(columns, types, strict=True)):
        field = raw_field(column)
        if field and field.dtype is None:
            field.dtype = _DTYPES.get(kind)
        if kind != "c":
            continue
        levels = _stored_levels(stored[place])
        levels = frame_levels(column) if levels is None else levels
        was_given_codes = not (column_names(model) and field)
        if levels is not None:
            coded[place] = encoding.as_codes(conversion, column, levels)
        elif stored[place].get("values") or not was_given_codes:
            remedy = "Call noskew.publish with rows that have the training frame's categories"
            why = "XGBoost keeps its categories' names only since 3.1, and only if all are ASCII"
            raise unsupported(model, why, remedy)
    return coded


def _stored_levels(stored: dict[str, Any]) -> Any:
    """No name is usable if any is beyond ASCII: XGBoost 3.2 counts characters and cuts bytes."""
    values = stored.get("values")
    if not values:
        return None
    if "offsets" not in stored:
        return np.array(values, _LEVEL_TYPES.get(stored.get("type", 0)))
    if any(byte not in range(128) for byte in values):
        return None
    return [bytes(values[start:end]).decode() for start, end in pairwise(stored["offsets"])]
