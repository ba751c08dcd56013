"""The default model: a blend of teachers, distilled into one small network, beside a linear model.

It is made twice over. The first has not seen the test rows, and is scored on them. The second goes
on to learn from every row, and is published.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers
from scipy.optimize import minimize
from scipy.special import logsumexp

from noskew.preprocessing.batch import Tensor
from noskew.training import evaluation
from noskew.training.evaluation import Numbers
from noskew.training.keras_utils import KerasTensor, concatenate, dense
from noskew.training.objective import Objective
from noskew.training.table import teachers
from noskew.training.table.bins import quantile_bins
from noskew.training.table.field_encodings import InputRoles
from noskew.training.table.folds import Activations, Fit, FoldTrainer
from noskew.training.table.student import Student
from noskew.training.table.target_scale import TargetScale
from noskew.training.table.teachers import Predict

_NEGLIGIBLE_SHARE = 0.05  # a model with less weight is not worth its time
_SQUASH_LIMIT = 4.0  # squashed inputs are nearly linear around 0, and never beyond this


def fit_blend(trainer: FoldTrainer, roles: InputRoles) -> Fit:
    """The `trainer`'s last fold is the test rows."""
    squashed = _squashed_inputs(trainer)
    inputs, class_count = squashed.values, trainer.class_count
    if class_count:
        scale = TargetScale(center=0, spread=1)
        targets = np.eye(class_count)[trainer.truth]
    else:
        scale = TargetScale.fit(trainer.truth[: trainer.train_count])
        targets = scale.to_network(trainer.truth[:, None])
    max_bins = int(np.clip(min(len(inputs) / 16, 1200 / max(1, len(roles.binned))), 4, 48))
    bins = quantile_bins(inputs, roles.binned, max_bins) if roles.binned else None

    linear = teachers.fit_linear(trainer)
    networks, curve = teachers.fit_networks(trainer, inputs, targets, bins)
    taught_by = [networks, *teachers.fit_trees(trainer, inputs, targets)]
    out_of_fold = [linear.out_of_fold, *(scale.to_target(each.out_of_fold) for each in taught_by)]
    weights = _sparse_weights(trainer, out_of_fold)

    # Each list holds the version without the test rows, and then the one with them.
    linear_outputs = [
        dense(trainer.keras_input, linear.kernels[-1], linear.biases[-1]),
        dense(trainer.keras_input, linear.kernels.mean(axis=0), linear.biases.mean(axis=0)),
    ]
    student_outputs = [None, None]
    student_weight = weights[1:].sum()
    if student_weight:
        student = Student(trainer, squashed, roles.fields, bins, scale)
        shares = weights[1:] / student_weight
        first = _blended([each.without_test_rows for each in taught_by], shares, scale)
        second = _blended([each.with_all_rows for each in taught_by], shares, scale)
        student_outputs = [
            student.learn(first, inputs[: trainer.train_count], targets[: trainer.train_count]),
            student.learn(second, inputs, targets),
        ]
    scored, published = (
        _weighted_sum(outputs, [weights[0], student_weight], trainer)
        for outputs in zip(linear_outputs, student_outputs, strict=True)
    )
    names = ["linear", *(each.name for each in taught_by)]
    parts = [
        f"{weight / weights.sum():.0%} {name}"
        for name, weight in zip(names, weights, strict=True)
        if weight
    ]
    of_logarithm = "" if scale.offset is None else ", and learns the target's logarithm"
    return Fit(
        published,
        scored_output=scored,
        out_of_fold=np.stack(out_of_fold, axis=-1) @ weights,
        hidden_inputs=squashed,
        curves=[curve],
        notes=[f"the network is taught by a blend of {', '.join(parts)}{of_logarithm}"],
        objective=Objective("log loss" if class_count else "absolute error", scale.offset),
        truth=trainer.truth,
    )


def _blended(predictors: Sequence[Predict], shares: Numbers, scale: TargetScale) -> Predict:
    def predict(rows: Tensor) -> Numbers:
        parts = [
            share * scale.to_target(predictor(rows))
            for predictor, share in zip(predictors, shares, strict=True)
            if share
        ]
        return scale.to_network(np.sum(parts, axis=0))

    return predict


def _weighted_sum(
    outputs: Sequence[KerasTensor], weights: Sequence[float], trainer: FoldTrainer
) -> KerasTensor:
    used = np.flatnonzero(weights)
    output_count = trainer.class_count or 1
    kernel = np.kron(np.array(weights)[used, None], np.eye(output_count))
    activation = "softmax" if trainer.class_count else None
    joined = concatenate([outputs[index] for index in used.tolist()])
    return dense(joined, kernel, np.zeros(output_count), activation)


def _squashed_inputs(trainer: FoldTrainer) -> Activations:
    """Rescale each number by its quartiles, and squash its tails so that outliers do no harm.

    One-hot inputs get their span of 1 back, and an input that never varied in training becomes 0.
    """
    low, median, high = np.quantile(trainer.inputs, [0.25, 0.5, 0.75], axis=0)
    span = np.ptp(trainer.inputs, axis=0)
    robust_std = (high - low) / 1.35  # the standard deviation, if the values were normal
    width = np.where(high > low, np.minimum(robust_std, 1), 1)
    one_hot = slice(trainer.numeric_count, None)
    width[one_hot] = span[one_hot]
    median[one_hot] = 0
    scale = np.divide(1 / _SQUASH_LIMIT, width, out=np.zeros(len(width)), where=span > 0)
    # One layer would scale before it shifts, which loses digits in float32.
    x = layers.Rescaling(1, (-median).tolist())(trainer.keras_input)
    x = layers.Rescaling(scale.tolist())(x)
    x = layers.Activation("softsign")(x)
    x = layers.Rescaling(_SQUASH_LIMIT)(x)
    values = keras.Model(trainer.keras_input, x)(trainer.inputs)
    return Activations(x, np.asarray(values, np.float32))


def _sparse_weights(trainer: FoldTrainer, out_of_fold: list[Numbers]) -> Numbers:
    """Each model's weight in the blend, with 0 for those that hardly matter."""
    weights = _blend_weights(trainer, out_of_fold)
    kept = np.flatnonzero(weights >= _NEGLIGIBLE_SHARE * weights.sum())
    sparse = np.zeros(len(weights))
    sparse[kept] = _blend_weights(trainer, [out_of_fold[index] for index in kept])
    return sparse


def _blend_weights(trainer: FoldTrainer, out_of_fold: list[Numbers]) -> Numbers:
    """A regression's weights sum to 1. A classifier's scale logits, so they calibrate it too."""
    outputs = np.stack(out_of_fold, axis=-1)[: trainer.train_count]
    truth = trainer.truth[: trainer.train_count]
    count = len(out_of_fold)

    def to_weights(parameters: Numbers) -> Numbers:
        if trainer.class_count:
            return parameters
        normalised: Numbers = (parameters + 1e-9) / (parameters + 1e-9).sum()
        return normalised

    def loss(parameters: Numbers) -> float:
        blended = outputs @ to_weights(parameters)
        if trainer.class_count:
            true_logits = blended[np.arange(len(truth)), truth]
            return float((logsumexp(blended, axis=1) - true_logits).mean())
        return float(np.log(evaluation.error(truth, blended) + 1e-30))

    start = np.full(count, 1 / count)
    bounds = [(1e-6, 1.5)] * count
    optimum = minimize(loss, start, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-4}).x
    each_alone = np.eye(count)
    return to_weights(min([optimum, *each_alone], key=loss))
