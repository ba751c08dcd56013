"""Trains as `noskew train` does, but with a linear model in place of the network."""

from functools import partial
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from sklearn.linear_model import LogisticRegression, Ridge

import noskew
from noskew.artifact.manifest import Manifest
from noskew.training import parity
from noskew.training.draft import Draft
from noskew.training.objective import Objective
from noskew.training.table import trainer
from noskew.training.table.assessment import assess_and_publish
from noskew.training.table.manifest_fields import as_sent
from noskew.training.table.scaler import fit_scaler
from noskew.training.table.trained import Trained


def _coefficients(inputs, truth, class_count):
    if not class_count:
        ridge = Ridge(1e-3).fit(inputs, truth)
        return ridge.coef_[:, None], np.array([ridge.intercept_])
    logistic = LogisticRegression().fit(inputs, truth)
    kernel, bias = np.zeros((inputs.shape[1], class_count)), np.full(class_count, -20.0)
    bias[logistic.classes_] = 0
    fitted = logistic.classes_[-len(logistic.coef_) :]
    kernel[:, fitted], bias[fitted] = logistic.coef_.T, logistic.intercept_
    return kernel, bias


def _onnx(kernel, bias):
    width, outputs = kernel.shape
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["input", "kernel", "bias"], ["sums"]),
            helper.make_node("Softmax" if outputs > 1 else "Identity", ["sums"], ["output"]),
        ],
        "linear",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, [None, width])],
        [helper.make_tensor_value_info("output", TensorProto.FLOAT, [None, outputs])],
        [
            numpy_helper.from_array(kernel.astype(np.float32), "kernel"),
            numpy_helper.from_array(bias.astype(np.float32), "bias"),
        ],
    )
    opsets = [helper.make_opsetid("", 13)]
    return helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()


def _train_table(job, dataset, live, seconds):
    scaler, features, inputs = fit_scaler(dataset, add_missing_indicators=True)
    learned = np.concatenate([dataset.train, dataset.test])
    all_inputs, class_count = scaler.transform(dataset.frame), len(dataset.classes)
    rows, truth = all_inputs[learned], dataset.truth[learned]
    folds = np.concatenate([np.arange(len(dataset.train)) % 4, np.full(len(dataset.test), 4)])
    out_of_fold = np.zeros((len(rows), class_count or 1))
    for fold in range(5):  # the last one leaves out the test rows
        kernel, bias = _coefficients(rows[folds != fold], truth[folds != fold], class_count)
        out_of_fold[folds == fold] = rows[folds == fold] @ kernel + bias

    manifest = Manifest(
        "classification" if class_count else "regression",
        dataset.target,
        features,
        inputs,
        classes=list(dataset.classes),
        ignored=list(dataset.ignored),
        predicts=None if class_count else "mean",
        rows={"train": len(dataset.train), "test": len(dataset.test)},
    )
    scored = Draft(job, manifest, _onnx(kernel, bias), None, {}, {}).predictor()
    answers = parity.serve(scored, as_sent(dataset, dataset.test)).checked()
    objective = Objective("log loss" if class_count else "squared error")
    fit = SimpleNamespace(out_of_fold=out_of_fold, truth=truth, objective=objective, curves=[])
    trained = Trained(dataset, all_inputs, learned, folds, fit, answers, seconds)
    draft = Draft(job, manifest, _onnx(*_coefficients(rows, truth, class_count)), None, {}, {})
    return assess_and_publish(draft, trained, live)


def linear_trainer(seconds=0.0):
    """While it is entered, training fits a linear model. The baselines get the `seconds`."""
    return patch.object(trainer, "train_table", partial(_train_table, seconds=seconds))


def train_linear(frame, root, name="m", seconds=0.0, **options):
    with linear_trainer(seconds):
        return noskew.train(frame, "y", name, root, **options)
