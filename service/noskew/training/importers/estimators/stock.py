"""Every other scikit-learn step, as skl2onnx converts it: in float64 wherever that works."""

from typing import Any

import numpy as np
import skl2onnx
from sklearn.base import is_classifier
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.preprocessing import QuantileTransformer
from sklearn.svm import LinearSVC

from noskew.errors import NoskewError
from noskew.predictor.network import Network
from noskew.training.importers.estimators.columns import Column, Outputs, unsupported
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.graph import OPSETS, indices


def transform(conversion: Conversion, step: Any, columns: list[Column]) -> list[Column]:
    if "feature_extraction" in type(step).__module__:
        raise unsupported(
            step, "it reads text or dictionaries", "`noskew train --text` learns from a text column"
        )
    if type(step) is QuantileTransformer:
        why = "skl2onnx only approximates it"
        raise unsupported(step, why, "Fit the model with a PowerTransformer in its place")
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
    graph = conversion.graph
    conversion.is_exact = False
    for dtype in (np.float64, np.float32):
        sample: Any = np.ones((2, len(columns)), dtype)
        try:
            model = skl2onnx.to_onnx(
                step, sample, options={id(step): options} if options else None, target_opset=OPSETS
            )
            width = Network(model.SerializeToString(), threads=1)(sample)[-1].size // len(sample)
        except skl2onnx.common.exceptions.MissingShapeCalculator:
            raise unsupported(step, "skl2onnx has no converter for it or its parts") from None
        except Exception as error:  # converters raise many kinds
            reason = str(error).partition("\n")[0][:200]
            continue
        tensor = conversion.tensor(columns)
        output = graph.splice(model, tensor if dtype is np.float64 else graph.single(tensor))[-1]
        return graph.op("Reshape", graph.double(output), indices([-1, width])), width
    raise unsupported(step, f"skl2onnx fails on it ({reason})")
