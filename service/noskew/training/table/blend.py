"""The default model: a linear model and two fold ensembles, stacked on out-of-fold outputs."""

import warnings
from dataclasses import dataclass, replace

import keras
import numpy as np
from keras import layers
from scipy.optimize import minimize
from scipy.special import logsumexp
from scipy.stats import skew
from sklearn.linear_model import LogisticRegression, RidgeCV

from noskew.preprocessing.batch import Tensor
from noskew.training import evaluation
from noskew.training.evaluation import LearningCurve, Numbers
from noskew.training.keras_utils import KerasTensor, concatenate, dense
from noskew.training.table import assembly, losses
from noskew.training.table.bins import quantile_bins
from noskew.training.table.folds import FOLDS, Activations, Fit, FoldTrainer
from noskew.training.table.hyperparameters import Hyperparameters

_NEGLIGIBLE_SHARE = 0.08  # a component with less weight is not worth its time in serving
_SQUASH_LIMIT = 4.0  # squashed inputs are nearly linear around 0, and never beyond this
_COARSE_BINS = 8


@dataclass(frozen=True)
class _Component:
    name: str
    output: KerasTensor  # in the target's units, or logits
    out_of_fold: Numbers


def fit_blend(trainer: FoldTrainer) -> Fit:
    squashed = _squashed_inputs(trainer)
    components = [_fit_linear(trainer)]
    curves = []
    for name, hyperparameters, max_bins in _ensemble_settings(trainer):
        component, curve = _fit_ensemble(trainer, name, squashed, hyperparameters, max_bins)
        components.append(component)
        curves.append(curve)

    weights = _blend_weights(trainer, components)
    matters = weights >= _NEGLIGIBLE_SHARE * weights.sum()
    components = [components[index] for index in np.flatnonzero(matters)]
    weights = _blend_weights(trainer, components)

    output_count = trainer.class_count or 1
    kernel = np.kron(weights[:, None], np.eye(output_count))
    outputs = concatenate([component.output for component in components])
    activation = "softmax" if trainer.class_count else None
    shares = [
        f"{weight / weights.sum():.0%} {component.name}"
        for component, weight in zip(components, weights, strict=True)
    ]
    return Fit(
        dense(outputs, kernel, np.zeros(output_count), activation),
        out_of_fold=np.hstack([component.out_of_fold for component in components]) @ kernel,
        hidden_inputs=squashed,
        curves=curves,
        notes=[f"the network is a blend: {', '.join(shares)}"],
    )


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


def _ensemble_settings(trainer: FoldTrainer) -> list[tuple[str, Hyperparameters, int]]:
    """Each ensemble's name, hyperparameters and bins per number, from the table's size."""
    rows, input_count = trainer.inputs.shape
    batch_size = trainer.batch_size
    # 120 epochs on a small table and 16 on a large one; a wide table gets down to half as many.
    steps = int(np.clip(120 * rows / batch_size, 600, max(3200, 16 * rows / batch_size)))
    first_layer_inputs = input_count + 2 * trainer.numeric_count
    steps = int(steps * min(1, max(0.5, (100 / first_layer_inputs) ** 0.5)))
    penalty = rows**-0.5  # more rows need less regularisation
    fine = Hyperparameters(
        hidden_units=(96, 96),
        steps=steps,
        batch_size=batch_size,
        learning_rate=0.008,
        weight_decay=0.15,
        dropout=0.03,
        gate_l1=0.2 * penalty,
        embedding_l1=0.02 * penalty,
        embedding_size=2,
    )
    coarse = replace(
        fine,
        steps=steps // 2,
        learning_rate=0.005,
        weight_decay=0.4,
        dropout=0.15,
        gate_l1=0.25 * penalty,
        embedding_l1=0.01 * penalty,
    )
    fine_bins = int(np.clip(min(rows / 16, 1200 / max(1, trainer.numeric_count)), 4, 48))
    return [
        ("finely binned networks", fine, fine_bins),
        ("coarsely binned networks", coarse, min(fine_bins, _COARSE_BINS)),
    ]


def _fit_ensemble(
    trainer: FoldTrainer,
    name: str,
    inputs: Activations,
    hyperparameters: Hyperparameters,
    max_bins: int,
) -> tuple[_Component, LearningCurve]:
    truth = trainer.truth
    bins = None
    if trainer.numeric_count:
        bins = quantile_bins(inputs.values[:, : trainer.numeric_count], max_bins)
    use_logarithm = not trainer.class_count and truth.min() > 0 and skew(truth) > 1
    loss: losses.Loss
    if trainer.class_count:
        center, scale = 0.0, 1.0
        targets = np.eye(trainer.class_count)[truth]
        loss = losses.cross_entropy
    else:
        targets = np.log(truth[:, None]) if use_logarithm else truth[:, None]
        center = float(np.median(targets))
        scale = 1.25 * float(np.abs(targets - center).mean())  # a robust standard deviation
        targets = (targets - center) / scale
        loss = losses.pseudo_huber(0.03 if max_bins > _COARSE_BINS else 0.1)
    examples = trainer.examples(inputs.values, targets)
    ensemble = trainer.train(examples, hyperparameters, loss, progress_share=0.4, bins=bins)
    curve = LearningCurve(name.capitalize(), "step", ensemble.history)
    output = assembly.averaged_output(
        inputs.tensor,
        ensemble.members,
        hyperparameters.activation,
        bins,
        scale=scale,
        shift=center,
        output_activation="exponential" if use_logarithm else None,
    )
    out_of_fold = trainer.out_of_fold(ensemble) * scale + center
    if use_logarithm:
        name += " of the target's logarithm"
        out_of_fold = np.exp(out_of_fold)
    return _Component(name, output, out_of_fold), curve


def _fit_linear(trainer: FoldTrainer) -> _Component:
    """The mean of one linear model per fold."""
    output_count = trainer.class_count or 1
    kernels = np.zeros((FOLDS, trainer.inputs.shape[1], output_count))
    biases = np.zeros((FOLDS, output_count))
    out_of_fold = np.zeros((len(trainer.truth), output_count))
    for fold, trains_on in enumerate(trainer.trains_on):
        inputs, truth = trainer.inputs[trains_on], trainer.truth[trains_on]
        with warnings.catch_warnings(action="ignore"):
            if trainer.class_count:
                kernels[fold], biases[fold] = _logistic_weights(inputs, truth, trainer.class_count)
            else:
                ridge = RidgeCV(np.logspace(-4, 4, 9)).fit(inputs.astype(np.float64), truth)
                kernels[fold, :, 0], biases[fold] = ridge.coef_, ridge.intercept_
        out_of_fold[~trains_on] = trainer.inputs[~trains_on] @ kernels[fold] + biases[fold]
    output = dense(trainer.keras_input, kernels.mean(axis=0), biases.mean(axis=0))
    return _Component("linear", output, out_of_fold)


def _logistic_weights(inputs: Tensor, truth: Numbers, class_count: int) -> tuple[Numbers, Numbers]:
    """A kernel and a bias with one logit for every class, even one that these rows lack."""
    kernel = np.zeros((inputs.shape[1], class_count))
    present = np.unique(truth)
    if len(present) == 1:
        return kernel, np.zeros(class_count)
    logistic = LogisticRegression(max_iter=100).fit(inputs, truth)
    bias = np.full(class_count, -10.0)
    bias[present] = 0
    fitted_classes = present[-len(logistic.coef_) :]  # of two classes, only the second has weights
    kernel[:, fitted_classes] = logistic.coef_.T
    bias[fitted_classes] = logistic.intercept_
    return kernel, bias


def _blend_weights(trainer: FoldTrainer, components: list[_Component]) -> Numbers:
    """A regression's weights sum to 1. A classifier's scale logits, so they calibrate it too."""
    outputs = np.stack([component.out_of_fold for component in components], axis=-1)
    truth = trainer.truth
    count = len(components)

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
