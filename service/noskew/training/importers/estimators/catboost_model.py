"""CatBoost, by its own export to ONNX, which takes no categories or text."""

import json
import tempfile
from pathlib import Path
from typing import Any

import catboost
import numpy as np
import onnx

from noskew.training.importers.estimators import trees
from noskew.training.importers.estimators.boosters import Booster, ClassifyingBooster
from noskew.training.importers.estimators.columns import Column, Outputs, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.tree_sums import leaf_sums


def load(path: Path, file_format: str = "cbm") -> Any:
    return catboost.CatBoost().load_model(str(path), format=file_format)


def as_estimator(model: Any) -> Any:
    """A file may hold either kind of model, and only these two classes predict as users expect."""
    names = model.feature_names_
    is_classifier = model.classes_ is not None and len(model.classes_) > 0
    if type(model) is catboost.CatBoost:
        model = (catboost.to_classifier if is_classifier else catboost.to_regressor)(model)
    if is_classifier:
        return ClassifyingBooster(model, model.predict_proba, names, len(names), model.classes_)
    return Booster(model, model.predict, names, len(names))


def convert(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    graph = conversion.graph
    native = model.native if isinstance(model, Booster) else model
    nodes = _exported_nodes(native)
    width = max(nodes["target_ids"]) + 1
    loss = native.get_all_params().get("loss_function", "").partition(":")[0]
    is_classifier = isinstance(native, catboost.CatBoostClassifier)
    if loss.startswith("Multi") and not loss.startswith("MultiClass"):
        raise unsupported(native, "it predicts several targets", "Fit one model for each")
    _, used = trees.used_columns(nodes, columns)
    sums = leaf_sums(conversion, nodes, graph.rounded(conversion.tensor(used)), width)
    scale, bias = native.get_scale_and_bias()
    is_binary = is_classifier and not loss.startswith("MultiClass")
    sums = graph.pick(sums, [width - 1]) if is_binary else sums
    scores = graph.op("Add", graph.op("Mul", sums, scale), np.ravel(bias))
    if is_classifier:
        link = "sigmoid" if loss == "MultiClassOneVsAll" else "softmax"
        return Outputs(trees.linked(graph, "binary" if is_binary else link, scores).values)
    return trees.linked(graph, "exp" if loss in ("Poisson", "Tweedie") else "", scores)


def _exported_nodes(model: Any) -> trees.Nodes:
    if model.get_cat_feature_indices() or model.get_text_feature_indices():
        remedy = "Fit it in a Pipeline, after an OrdinalEncoder or a TargetEncoder"
        raise unsupported(model, "CatBoost exports no model with cat_features or text", remedy)
    unscaled = model.copy()
    unscaled.set_scale_and_bias(1, np.zeros_like(np.ravel(model.get_scale_and_bias()[1])).tolist())
    metadata = unscaled.get_metadata()
    if metadata.get("class_params"):  # the export takes neither booleans nor floats for classes
        classes = json.loads(metadata["class_params"])
        names = list(map(str, model.classes_))
        metadata["class_params"] = json.dumps(
            classes | {"class_label_type": "String", "class_names": names}
        )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.onnx"
        try:
            unscaled.save_model(str(path), format="onnx")
        except catboost.CatBoostError as error:
            remedy = "Fit it with CatBoost's default grow_policy"
            raise unsupported(model, f"CatBoost cannot export it ({error})", remedy) from None
        ensemble = onnx.load(path).graph.node[0]
    attributes = {each.name: onnx.helper.get_attribute_value(each) for each in ensemble.attribute}
    return trees.as_regressor(attributes)
