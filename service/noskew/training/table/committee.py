"""Trains one small network per fold, all at once, so that one run gives an ensemble and out-of-fold answers.

The members' weights are stacked along a leading axis: a step for five costs about as much overhead as
a step for one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

Array = NDArray[np.float32]
Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # (truth, output) -> a loss per member and row

_CHECKS = 40  # times that the held-out rows are scored in a run
_PATIENCE = 12  # checks without a new best before a run stops


@dataclass(frozen=True)
class Shape:
    """A member's layers, and how it is trained."""

    hidden: tuple[int, ...]
    steps: int
    batch: int = 64
    rate: float = 0.004
    decay: float = 0.05
    dropout: float = 0.0
    noise: float = 0.0  # standard deviation of the jitter added to inputs
    sparsity: float = 0.0  # L1 penalty on a gate per input, which shuts out the useless ones
    flatness: float = 0.0  # L1 penalty on the curves' slopes, which leaves a few sharp steps
    embedding: int = 0  # learned curves per binned input
    activation: str = "relu"


@dataclass(frozen=True)
class Bins:
    """A piecewise-linear encoding of the first inputs: clip(input * slope + offset, 0, 1) - mean.

    Each array is [inputs, bins].
    """

    slope: Array
    offset: Array
    mean: Array


@dataclass(frozen=True)
class Member:
    """One trained network. `curves` is [binned inputs, bins, embedding]; their values follow the inputs."""

    layers: list[tuple[Array, Array]]
    curves: Array | None


@dataclass(frozen=True)
class Committee:
    members: list[Member]
    outputs: Array  # [members, rows, outputs]
    history: list[tuple[int, float, float]]  # step, training loss, held-out loss


def train(
    inputs: Array,
    bins: Bins | None,
    truth: Array,
    seen: NDArray[np.bool_],
    watched: int,
    shape: Shape,
    loss: Loss,
    seed: int,
    advance: Callable[[float], None],
) -> Committee:
    """Fit a member for each row of `seen`, [members, rows].

    The step that is kept is the best on the first `watched` rows, each judged by the members that did not see it.
    """
    random = np.random.default_rng(seed)
    stack = _Stack(len(seen), inputs.shape[1], bins, truth.shape[1], shape, random)
    per_check = max(1, shape.steps // _CHECKS)
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0, shape.steps, warmup_target=shape.rate, warmup_steps=per_check
    )
    optimizer = keras.optimizers.Adam(schedule, beta_2=0.98)
    optimizer.build(stack.weights)
    average = [tf.Variable(weight) for weight in stack.weights]
    blend = min(1.0, 1.5 / per_check)
    data = [tf.constant(column) for column in (inputs, truth, seen.T.astype(np.float32))]

    @tf.function(jit_compile=True)  # type: ignore[untyped-decorator]
    def run(data: list[tf.Tensor], batches: tf.Tensor, dice: tf.Tensor, throws: tf.Tensor) -> None:
        for index in tf.range(per_check):
            x, y, counts = (tf.gather(column, batches[index]) for column in data)
            with tf.GradientTape() as tape:
                output = stack(stack.weights, x, tf.gather(dice, throws[index]))
                total = tf.reduce_sum(loss(y, output) * tf.transpose(counts)) / shape.batch
                total += shape.sparsity * tf.reduce_sum(tf.abs(stack.gates(stack.weights)))
                total += shape.flatness * tf.reduce_sum(tf.abs(stack.weights[1]))
            shrink = 1 - shape.decay * optimizer.learning_rate
            optimizer.apply(tape.gradient(total, stack.weights), stack.weights)
            for weight in stack.decayed:
                weight.assign(weight * shrink)
            for mean, weight in zip(average, stack.weights, strict=True):
                mean.assign_add(blend * (weight - mean))

    def answer(weights: list[tf.Tensor], rows: int) -> Array:
        parts = [stack(weights, inputs[start : start + 1024]) for start in range(0, rows, 1024)]
        return np.concatenate(parts, axis=1)[:, :rows]

    # Drawing fresh noise costs more than the step does, so each row picks from a pool.
    dice = tf.constant(random.standard_normal((2048, stack.dice), np.float32))
    order = _shuffles(len(inputs), per_check * _CHECKS * shape.batch, random)
    history: list[tuple[int, float, float]] = []
    best, best_check = [tf.identity(mean) for mean in average], 0
    for check, batches in enumerate(order.reshape(_CHECKS, per_check, shape.batch)):
        run(data, batches, dice, random.integers(2048, size=batches.shape))
        losses = loss(truth[:watched], answer(average, watched)).numpy()
        mask = seen[:, :watched]
        history.append(((check + 1) * per_check, float(losses[mask].mean()), float(losses[~mask].mean())))
        if history[-1][2] <= history[best_check][2]:
            best, best_check = [tf.identity(mean) for mean in average], check
        advance(1 / _CHECKS)
        if check - best_check >= _PATIENCE:
            advance(1 - (check + 1) / _CHECKS)
            break
    return Committee(stack.members(best), answer(best, len(inputs)), history)


def _shuffles(rows: int, length: int, random: np.random.Generator) -> NDArray[np.int64]:
    return np.concatenate([random.permutation(rows) for _ in range(length // rows + 1)])[:length]


class _Stack:
    """The members' weights (gates, curves, then a kernel and a bias per layer) and their forward pass."""

    def __init__(
        self, count: int, inputs: int, bins: Bins | None, outputs: int, shape: Shape, random: np.random.Generator
    ) -> None:
        self.count, self.shape, self.bins = count, shape, bins
        binned, per_input = (0, 0) if bins is None else bins.slope.shape
        sizes = [inputs + binned * shape.embedding, *shape.hidden, outputs]
        self.dice = inputs + sum(shape.hidden)
        curves = random.normal(0, 0.02, (binned, per_input, count * shape.embedding))
        values = [np.zeros((count, 1, inputs)), curves]
        for layer, (before, after) in enumerate(pairwise(sizes)):
            limit = (3 / before) ** 0.5 if layer < len(shape.hidden) else 0.1 / before**0.5
            values += [random.uniform(-limit, limit, (count, before, after)), np.zeros((count, 1, after))]
        self.weights = [tf.Variable(value, dtype=tf.float32) for value in values]
        self.decayed = [self.weights[1], *self.weights[2::2]]

    def gates(self, weights: list[tf.Tensor]) -> tf.Tensor:
        """Gates move four times as fast as other weights, to close before the noise is learned."""
        return 1 + (4 if self.shape.sparsity else 0) * weights[0]

    def __call__(self, weights: list[tf.Tensor], inputs: tf.Tensor, dice: tf.Tensor | None = None) -> tf.Tensor:
        x, gates, rows = inputs, self.gates(weights), inputs.shape[0]
        if dice is not None:
            jitter, *drops = tf.split(dice, [x.shape[1], *self.shape.hidden], axis=1)
            x = x + self.shape.noise * jitter
        x = x * gates
        if bins := self.bins:
            binned = len(bins.slope)
            steps = tf.transpose(inputs[:, :binned])[..., None] * bins.slope[:, None] + bins.offset[:, None]
            curves = (tf.clip_by_value(steps, 0, 1) - bins.mean[:, None]) @ weights[1]
            curves = tf.transpose(tf.reshape(curves, [binned, rows, self.count, -1]), [2, 1, 0, 3])
            x = tf.concat([x, tf.reshape(curves * gates[:, :, :binned, None], [self.count, rows, -1])], axis=2)
        for layer in range(len(self.shape.hidden)):
            x = keras.activations.get(self.shape.activation)(x @ weights[2 + 2 * layer] + weights[3 + 2 * layer])
            if dice is not None and self.shape.dropout:
                x *= 1 + (self.shape.dropout / (1 - self.shape.dropout)) ** 0.5 * drops[layer]
        return x @ weights[-2] + weights[-1]

    def members(self, weights: list[tf.Tensor]) -> list[Member]:
        """Unstack the members, with the gates folded into their first kernels."""
        _, curves, *rest = (weight.numpy() for weight in weights)
        gates = self.gates(weights).numpy()[:, 0]
        gates = np.hstack([gates, gates[:, : len(curves)].repeat(self.shape.embedding, axis=1)])
        rest[0] = rest[0] * gates[:, :, None]
        return [
            Member(
                [(kernel[index], bias[index, 0]) for kernel, bias in zip(rest[::2], rest[1::2], strict=True)],
                np.split(curves, self.count, axis=2)[index] if len(curves) else None,
            )
            for index in range(self.count)
        ]
