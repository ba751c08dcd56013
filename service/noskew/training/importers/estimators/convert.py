"""Converts a fitted estimator: chooses its converter, and follows those that wrap others.

skl2onnx converts wrappers too, but only with its own converters for what they wrap.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import (
    calibration,
    compose,
    ensemble,
    feature_selection,
    frozen,
    multiclass,
    neighbors,
    tree,
)
from sklearn import model_selection as selection
from sklearn import svm as svms
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import get_tags

from noskew.training.importers.estimators import (
    boosters,
    forests,
    histogram_boosting,
    neighbours,
    stock,
    svm,
    transformers,
)
from noskew.training.importers.estimators.calibrators import calibrated
from noskew.training.importers.estimators.columns import (
    Column,
    Number,
    Outputs,
    library_of,
    unsupported,
)
from noskew.training.importers.estimators.conversion import Conversion

Converter = Callable[[Conversion, Any, list[Column]], Outputs]


def convert(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    """A classifier's outputs always say which class is chosen."""
    outputs = _converter(conversion, model, columns)(conversion, model, columns)
    if outputs.chosen or not hasattr(model, "classes_"):
        return outputs
    graph = conversion.graph
    if outputs.decision and len(model.classes_) == 2:
        return replace(outputs, chosen=graph.integer(graph.op("Greater", outputs.decision, 0)))
    return replace(outputs, chosen=graph.largest(str(outputs.decision or outputs.values)))


def _converter(conversion: Conversion, model: Any, columns: list[Column]) -> Converter:
    library = library_of(model.native if isinstance(model, boosters.Booster) else model)
    if transformers.is_pipeline(model):
        return _pipeline
    if library not in ("sklearn", *boosters.LIBRARIES):
        remedy = "Fit a model of scikit-learn, XGBoost, LightGBM or CatBoost, or export it to ONNX"
        raise unsupported(model, f"it is code from {type(model).__module__}", remedy)
    if type(model) in _WRAPPERS:
        return _WRAPPERS[type(model)]
    if hasattr(model, "best_params_"):
        return _search
    is_predictor = library != "sklearn" or is_classifier(model) or is_regressor(model)
    if not is_predictor:
        remedy = "Import the Pipeline that ends in the model, or give a transformer as --scaler"
        raise unsupported(model, "it is neither a classifier nor a regressor", remedy)
    transformers.take(model, columns)
    if conversion.may_be_infinite:
        _refuse_undefined(conversion, model, library, columns)
    if library == "sklearn":
        return _MODELS.get(type(model), stock.estimator)
    converter: Converter = boosters.importer(library).convert
    return converter


def _refuse_undefined(
    conversion: Conversion, model: Any, library: str, columns: list[Column]
) -> None:
    """Where the model raises for the logarithm of a negative number, its graph must not answer."""
    numbers: list[Column] = [column for column in columns if isinstance(column, Number)]
    takes_anything = library in ("lightgbm", "catboost") or hasattr(model, "_predictors")
    if takes_anything or not numbers:
        return
    graph, tensor = conversion.graph, conversion.tensor(numbers)
    conversion.refusals.append(graph.op("IsInf", tensor))
    if library == "sklearn" and not get_tags(model).input_tags.allow_nan:
        conversion.refusals.append(graph.op("IsNaN", tensor))


def _pipeline(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    *steps, last = (step for _, step in model.steps)
    for step in steps:
        columns = transformers.transform(conversion, step, columns)
    return convert(conversion, last, columns)


def _search(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    if not hasattr(model, "best_estimator_"):
        raise unsupported(model, "it has no best estimator", "Fit it with refit=True")
    return convert(conversion, model.best_estimator_, columns)


def _elimination(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    return convert(conversion, model.estimator_, transformers.transform(conversion, model, columns))


def _frozen(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    return convert(conversion, model.estimator, columns)


def _transformed_target(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    transformed = str(convert(conversion, model.regressor_, columns).values)
    return Outputs(transformers.undo(conversion.graph, model.transformer_, transformed))


def _calibrated(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    conversion.needs_all_digits |= model.method == "isotonic"
    folds = [
        calibrated(conversion.graph, fold, convert(conversion, fold.estimator, columns))
        for fold in model.calibrated_classifiers_
    ]
    return Outputs(conversion.graph.weighted_mean(folds))


def _with_threshold(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    graph = conversion.graph
    inner = getattr(model, "estimator_", model.estimator)
    outputs = convert(conversion, inner, columns)
    is_tuned = hasattr(model, "best_threshold_")
    label = model._curve_scorer._get_pos_label() if is_tuned else model.pos_label
    positive = 1 if label is None else list(inner.classes_).index(label)
    threshold = model.best_threshold_ if is_tuned else model.threshold
    if outputs.values and model.response_method != "decision_function":
        score, usual = graph.pick(outputs.values, [positive]), 0.5
    else:
        score, usual = graph.op("Mul", outputs.decision, 1 if positive else -1), 0
    threshold = usual if threshold == "auto" else float(threshold)
    is_second = graph.op("GreaterOrEqual" if positive else "Less", score, threshold)
    return replace(outputs, chosen=graph.integer(is_second))


def _voting(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    graph, weights = conversion.graph, model._weights_not_none
    members = [convert(conversion, member, columns) for member in model.estimators_]
    if getattr(model, "voting", "soft") == "soft":
        return Outputs(graph.weighted_mean([str(each.values) for each in members], weights))
    votes = [graph.one_hot(str(each.chosen), len(model.classes_)) for each in members]
    return Outputs(None, chosen=graph.largest(graph.weighted_mean(votes, weights)))


def _stacking(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    conversion.is_exact = False
    class_count = len(getattr(model, "classes_", ()))
    width = class_count if class_count > 2 else 1
    stacked = []
    methods = [method for method in model.stack_method_ if method != "drop"]
    for member, method in zip(model.estimators_, methods, strict=True):
        outputs = convert(conversion, member, columns)
        if method == "decision_function":
            stacked += conversion.columns_of(str(outputs.decision), width)
        elif method == "predict_proba":
            stacked += conversion.columns_of(str(outputs.values), class_count)[-width:]
        else:
            answer = conversion.graph.double(str(outputs.chosen or outputs.values))
            stacked += conversion.columns_of(answer, 1)
    return convert(conversion, model.final_estimator_, stacked + columns * model.passthrough)


def _bagging(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    graph = conversion.graph
    answers = []
    for member, places in zip(model.estimators_, model.estimators_features_, strict=True):
        outputs = convert(conversion, member, [columns[place] for place in places])
        answer = outputs.values or graph.one_hot(str(outputs.chosen), len(member.classes_))
        if is_classifier(model):  # a member's sample may have lacked a class
            answer = graph.op("MatMul", answer, np.eye(len(model.classes_))[member.classes_])
        answers.append(answer)
    return Outputs(graph.weighted_mean(answers))


def _one_against_rest(conversion: Conversion, model: Any, columns: list[Column]) -> Outputs:
    if model.multilabel_:
        raise unsupported(model, "it predicts several labels", "Fit one model for each")
    graph = conversion.graph
    members = [convert(conversion, member, columns) for member in model.estimators_]
    if len(members) == 1:
        return Outputs(members[0].values, members[0].decision)
    decisions = [each.decision for each in members if each.decision]
    shares = [graph.pick(each.values, [1]) for each in members if each.values]
    return Outputs(
        graph.normalised(graph.join(shares)) if shares else None,
        graph.join(decisions) if decisions else None,
    )


_WRAPPERS: dict[type, Converter] = {
    feature_selection.RFE: _elimination,
    feature_selection.RFECV: _elimination,
    frozen.FrozenEstimator: _frozen,
    compose.TransformedTargetRegressor: _transformed_target,
    calibration.CalibratedClassifierCV: _calibrated,
    selection.FixedThresholdClassifier: _with_threshold,
    selection.TunedThresholdClassifierCV: _with_threshold,
    ensemble.VotingClassifier: _voting,
    ensemble.VotingRegressor: _voting,
    ensemble.StackingClassifier: _stacking,
    ensemble.StackingRegressor: _stacking,
    ensemble.BaggingClassifier: _bagging,
    ensemble.BaggingRegressor: _bagging,
    multiclass.OneVsRestClassifier: _one_against_rest,
}
_MODELS: dict[type, Converter] = {
    tree.DecisionTreeClassifier: forests.forest,
    tree.DecisionTreeRegressor: forests.forest,
    tree.ExtraTreeClassifier: forests.forest,
    tree.ExtraTreeRegressor: forests.forest,
    ensemble.RandomForestClassifier: forests.forest,
    ensemble.RandomForestRegressor: forests.forest,
    ensemble.ExtraTreesClassifier: forests.forest,
    ensemble.ExtraTreesRegressor: forests.forest,
    ensemble.GradientBoostingClassifier: forests.gradient_boosting,
    ensemble.GradientBoostingRegressor: forests.gradient_boosting,
    ensemble.HistGradientBoostingClassifier: histogram_boosting.convert,
    ensemble.HistGradientBoostingRegressor: histogram_boosting.convert,
    neighbors.KNeighborsClassifier: neighbours.convert,
    neighbors.KNeighborsRegressor: neighbours.convert,
    svms.SVC: svm.classifier,
    svms.NuSVC: svm.classifier,
    svms.SVR: svm.regressor,
    svms.NuSVR: svm.regressor,
}
