"""The linear model that is blended with the student, and served as it is."""

import warnings
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression, RidgeCV

from noskew.preprocessing.batch import Tensor
from noskew.training.evaluation import Numbers
from noskew.training.table.folds import FoldTrainer


@dataclass(frozen=True)
class Linear:
    """A linear model for each fold, of the scaler's outputs. A regression's is in target units."""

    kernels: Numbers  # [folds, inputs, outputs]
    biases: Numbers  # [folds, outputs]
    out_of_fold: Numbers


def fit_linear(trainer: FoldTrainer, held_out: Tensor | None = None) -> Linear:
    """`held_out` has the rows to answer out of fold, if they are not the trainer's inputs."""
    held_out = trainer.inputs if held_out is None else held_out
    fold_count, output_count = len(trainer.trains_on), trainer.class_count or 1
    kernels = np.zeros((fold_count, trainer.inputs.shape[1], output_count))
    biases = np.zeros((fold_count, output_count))
    out_of_fold = np.zeros((len(trainer.truth), output_count))
    for fold, trains_on in enumerate(trainer.trains_on):
        inputs, truth = trainer.inputs[trains_on], trainer.truth[trains_on]
        weights = trainer.weights[trains_on]
        with warnings.catch_warnings(action="ignore"):
            if trainer.class_count:
                kernels[fold], biases[fold] = _logistic(inputs, truth, weights, output_count)
            else:
                ridge = RidgeCV(np.logspace(-4, 4, 9)).fit(
                    inputs.astype(np.float64), truth, weights
                )
                kernels[fold, :, 0], biases[fold] = ridge.coef_, ridge.intercept_
        out_of_fold[~trains_on] = held_out[~trains_on] @ kernels[fold] + biases[fold]
    return Linear(kernels, biases, out_of_fold)


def _logistic(
    inputs: Tensor, truth: Numbers, weights: Numbers, class_count: int
) -> tuple[Numbers, Numbers]:
    """A kernel and a bias with one logit for every class, even one that these rows lack."""
    kernel = np.zeros((inputs.shape[1], class_count))
    present = np.unique(truth)
    if len(present) == 1:
        return kernel, np.zeros(class_count)
    logistic = LogisticRegression(max_iter=100).fit(inputs, truth, weights)
    bias = np.full(class_count, -10.0)
    bias[present] = 0
    fitted_classes = present[-len(logistic.coef_) :]  # of two classes, only the second has weights
    kernel[:, fitted_classes] = logistic.coef_.T
    bias[fitted_classes] = logistic.intercept_
    return kernel, bias
