"""Every other scikit-learn step, as skl2onnx converts it in float64."""

from typing import Any

import numpy as np
import skl2onnx
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import AdaBoostClassifier, AdaBoostRegressor
from sklearn.svm import LinearSVC

from noskew.errors import NoskewError
from noskew.predictor.network import Network
from noskew.training.importers.estimators.columns import Column, Outputs, step_name, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.graph import OPSETS, indices

# What skl2onnx only approximates, by a part of the module's or the class's name, and the way out.
_INEXACT = {
    "feature_extraction": "`noskew train --text` learns from a column of text",
    "gaussian_process": "Fit an SVM or a boosted model in its place",
    "QuantileTransformer": "Fit the model with a PowerTransformer in its place",
    "KNNImputer": "Fit the model with a SimpleImputer in its place",
}


def transform(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    return conversion.columns_of(*_convert(conversion, step, columns, {}))


def estimator(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    graph = conversion.graph
    if not is_classifier(model):
        return Outputs(_convert(conversion, model, columns, {})[0])
    options = {} if type(model) is LinearSVC else {"zipmap": False}
    probabilities = decision = None
    if hasattr(model, "decision_function"):
        try:
            decision, width = _convert(conversion, model, columns, options | {"raw_scores": True})
            decision = graph.pick(decision, [width - 1]) if len(model.classes_) == 2 else decision
        except NoskewError:
            if not hasattr(model, "predict_proba"):
                raise
    if decision and type(model) is LinearDiscriminantAnalysis and len(model.classes_) == 2:
        probabilities = graph.both_classes(graph.sigmoid(decision))  # skl2onnx doubles its logit
    elif hasattr(model, "predict_proba"):
        probabilities, _ = _convert(conversion, model, columns, options)
    return Outputs(probabilities, decision)


def _convert(
    conversion: Conversion, step: Any, columns: list[Column], options: dict[str, Any]
) -> tuple[str, int]:
    """The converted step's last output, which is not a classifier's label, and its width."""
    for part, remedy in _INEXACT.items():
        if part in f"{type(step).__module__}.{step_name(step)}":
            raise unsupported(step, "it has no exact converter", remedy)
    graph = conversion.graph
    conversion.is_exact = False
    is_float32 = type(step) in (AdaBoostClassifier, AdaBoostRegressor)  # as their trees are
    sample: Any = np.ones((2, len(columns)), np.float32 if is_float32 else np.float64)
    try:
        model = skl2onnx.to_onnx(
            step, sample, options={id(step): options} if options else None, target_opset=OPSETS
        )
        width = Network(model.SerializeToString(), threads=1)(sample)[-1].size // len(sample)
    except Exception as error:  # converters raise many kinds
        reason = str(error).partition("\n")[0][:120]
        remedy = "Fit another kind of model" if hasattr(step, "predict") else ""
        raise unsupported(step, f"skl2onnx cannot convert it ({reason})", remedy) from None
    tensor = conversion.tensor(columns)
    output = graph.splice(model, graph.single(tensor) if is_float32 else tensor)[-1]
    return graph.op("Reshape", graph.double(output), indices([-1, width])), width
