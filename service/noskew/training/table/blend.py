"""The default model: a blend of teachers, distilled into one small network, beside a linear model.

It is made twice over. The first has not seen the test rows, and is scored on them. The second goes
on to learn from every row, and is published.
"""

from collections.abc import Sequence

import keras
import numpy as np
from keras import layers
from scipy.optimize import minimize

from noskew.preprocessing.batch import Tensor
from noskew.training.evaluation import Numbers
from noskew.training.keras_utils import KerasTensor, concatenate, dense, run_keras
from noskew.training.table import teachers
from noskew.training.table.bins import quantile_bins
from noskew.training.table.field_encodings import InputRoles
from noskew.training.table.folds import Activations, Fit, FoldTrainer
from noskew.training.table.linear import fit_linear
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
        scale = TargetScale.fit(trainer.truth[: trainer.train_count], trainer.objective)
        targets = scale.to_network(trainer.truth[:, None])
    max_bins = int(np.clip(min(len(inputs) / 16, 1200 / max(1, len(roles.binned))), 4, 48))
    bins = quantile_bins(inputs, roles.binned, max_bins) if roles.binned else None

    linear = fit_linear(trainer)
    trees = teachers.fit_trees(trainer, inputs, targets)
    rivals = [scale.to_network(linear.out_of_fold), *(each.out_of_fold for each in trees)]
    networks, curve = teachers.fit_networks(trainer, inputs, targets, bins, rivals)
    taught_by = [networks, *trees]
    out_of_fold = [linear.out_of_fold, *(scale.to_target(each.out_of_fold) for each in taught_by)]
    weights = _sparse_weights(trainer, out_of_fold)
    student_weight = weights[1:].sum()
    student = Student(trainer, squashed, roles.fields, bins, scale) if student_weight else None

    def assemble(with_test_rows: bool) -> KerasTensor:
        count = len(inputs) if with_test_rows else trainer.train_count
        members = trainer.published_members if with_test_rows else slice(-1, None)
        kernel, bias = linear.kernels[members].mean(axis=0), linear.biases[members].mean(axis=0)
        outputs = [dense(trainer.keras_input, kernel, bias), None]
        if student:
            lessons = [
                each.with_all_rows if with_test_rows else each.without_test_rows
                for each in taught_by
            ]
            teacher = _blended(lessons, weights[1:] / student_weight, scale)
            outputs[1] = student.learn(teacher, inputs[:count], targets[:count])
        return _output_layer(outputs, np.array([weights[0], student_weight]), trainer, count)

    def cross_validate(folds: Numbers, held_out_inputs: Tensor) -> Numbers:
        other = trainer.with_folds(folds)
        held_out = run_keras(keras.Model(trainer.keras_input, squashed.tensor), held_out_inputs)
        total: Numbers = weights[0] * fit_linear(other, held_out_inputs).out_of_fold
        for teacher, weight in zip(taught_by, weights[1:], strict=True):
            if weight:
                total += weight * scale.to_target(teacher.cross_validate(other, held_out))
        return total

    scored = assemble(with_test_rows=False)
    published = assemble(with_test_rows=True)
    blended = np.stack(out_of_fold, axis=-1) @ weights
    return Fit(
        published,
        scored_output=scored,
        out_of_fold=blended.clip(0) if trainer.objective.power else blended,
        hidden_inputs=squashed,
        curves=[curve],
        notes=[_description(["linear", *(each.name for each in taught_by)], weights, trainer)],
        objective=trainer.objective,
        truth=trainer.truth,
        cross_validate=cross_validate,
    )


def _description(names: Sequence[str], weights: Numbers, trainer: FoldTrainer) -> str:
    parts = [
        f"{weight / weights.sum():.0%} {name}"
        for name, weight in zip(names, weights, strict=True)
        if weight
    ]
    objective = trainer.objective
    of_logarithm = "" if objective.offset is None else " of the target's logarithm"
    blend = f"the network is taught by a blend of {', '.join(parts)}"
    return f"{blend}, and minimises the {objective.loss}{of_logarithm}"


def _blended(predictors: Sequence[Predict], shares: Numbers, scale: TargetScale) -> Predict:
    def predict(rows: Tensor) -> Numbers:
        parts = [
            share * scale.to_target(predictor(rows))
            for predictor, share in zip(predictors, shares, strict=True)
            if share
        ]
        return scale.to_network(np.sum(parts, axis=0))

    return predict


def _output_layer(
    outputs: Sequence[KerasTensor], weights: Numbers, trainer: FoldTrainer, row_count: int
) -> KerasTensor:
    """The weighted sum. A mean is moved so that its total over the first rows is theirs."""
    used = np.flatnonzero(weights)
    joined = concatenate([outputs[index] for index in used.tolist()])
    kernel, objective = weights[used, None], trainer.objective
    if trainer.class_count:
        count = trainer.class_count
        return dense(joined, np.kron(kernel, np.eye(count)), np.zeros(count), "softmax")
    if objective.loss == "absolute error":
        return dense(joined, kernel, [0.0])

    parts = run_keras(keras.Model(trainer.keras_input, joined), trainer.inputs[:row_count])
    predictions, row_weights = (parts @ kernel)[:, 0], trainer.weights[:row_count]
    actual = np.average(trainer.truth[:row_count], weights=row_weights)
    if objective.power:
        predicted = np.average(predictions.clip(0), weights=row_weights)
        return dense(joined, kernel * actual / predicted, [0.0], "relu")
    return dense(joined, kernel, [actual - np.average(predictions, weights=row_weights)])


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
    outputs = np.stack(out_of_fold, axis=-1)
    count = len(out_of_fold)

    def to_weights(parameters: Numbers) -> Numbers:
        if trainer.class_count:
            return parameters
        normalised: Numbers = (parameters + 1e-9) / (parameters + 1e-9).sum()
        return normalised

    def loss(parameters: Numbers) -> float:
        value = trainer.training_loss(outputs @ to_weights(parameters), trainer.truth)
        return value if trainer.class_count else float(np.log(value + 1e-30))

    start = np.full(count, 1 / count)
    bounds = [(1e-6, 1.5)] * count
    optimum = minimize(loss, start, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-4}).x
    each_alone = np.eye(count)
    return to_weights(min([optimum, *each_alone], key=loss))
