"""The loop that every network of a table is trained by, compiled once for many steps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from noskew.preprocessing.batch import Tensor
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.table.losses import Loss
from noskew.training.table.stacked_networks import StackedNetworks, Weights

ROUNDS = 40  # a run's steps are split into rounds, between which it can be validated
_NOISE_POOL = 2048  # rows pick their noise from a pool, since drawing it costs more than a step


@dataclass(frozen=True)
class Examples:
    inputs: Tensor
    targets: Tensor
    trains_on: NDArray[np.bool_]  # [members, rows]
    weights: NDArray[np.float64] | None = None  # of each row, around 1


class TrainingLoop:
    """Holds the `networks`, and in `averaged` the moving average of their weights."""

    def __init__(
        self,
        networks: StackedNetworks,
        hyperparameters: Hyperparameters,
        loss: Loss,
        random: np.random.Generator,
    ) -> None:
        self.networks = networks
        self.averaged: Weights = tf.nest.map_structure(tf.Variable, networks.weights)
        self.steps_per_round = max(1, hyperparameters.steps // ROUNDS)
        self._batch_size = hyperparameters.batch_size
        self._random = random
        schedule = keras.optimizers.schedules.CosineDecay(
            0.0,
            hyperparameters.steps,
            warmup_target=hyperparameters.learning_rate,
            warmup_steps=self.steps_per_round,
        )
        self._optimizer = keras.optimizers.Adam(schedule, beta_2=0.98)
        self._run_round = _compile_round(
            networks, self.averaged, hyperparameters, loss, self._optimizer, self.steps_per_round
        )

    def run(self, examples: Examples) -> Iterator[int]:
        """Yields the number of each finished round. A second run goes on from the first."""
        self._optimizer.iterations.assign(0)
        random = self._random
        trains_on = examples.trains_on.T.astype(np.float32)
        if examples.weights is not None:
            trains_on *= examples.weights[:, None]
        data = [tf.constant(array) for array in (examples.inputs, examples.targets, trains_on)]
        noise_shape = _NOISE_POOL, self.networks.noise_width
        noise_pool = tf.constant(random.standard_normal(noise_shape, np.float32))
        shape = (ROUNDS, self.steps_per_round, self._batch_size)
        rounds = _shuffled_epochs(len(examples.inputs), int(np.prod(shape)), random).reshape(shape)
        for number, batches in enumerate(rounds):
            noise_rows = random.integers(_NOISE_POOL, size=batches.shape)
            self._run_round(data, batches, noise_pool, noise_rows)
            yield number


def _compile_round(
    networks: StackedNetworks,
    averaged: Weights,
    hyperparameters: Hyperparameters,
    loss: Loss,
    optimizer: keras.optimizers.Optimizer,
    step_count: int,
) -> Callable[..., None]:
    """A function that takes `step_count` steps of AdamW, and keeps `averaged` up to date."""
    weights = networks.weights
    variables = tf.nest.flatten(weights)
    decayed = [weights.embeddings, *(kernel for kernel, _ in weights.layers)]
    optimizer.build(variables)
    averaging_rate = min(1.0, 1.5 / step_count)

    def run_round(
        data: list[tf.Tensor], batches: tf.Tensor, noise_pool: tf.Tensor, noise_rows: tf.Tensor
    ) -> None:
        for step in tf.range(step_count):
            inputs, targets, trains_on = (tf.gather(array, batches[step]) for array in data)
            with tf.GradientTape() as tape:
                outputs = networks.forward(weights, inputs, tf.gather(noise_pool, noise_rows[step]))
                losses = loss(targets, outputs) * tf.transpose(trains_on)
                total = tf.reduce_sum(losses) / hyperparameters.batch_size
                total += hyperparameters.gate_l1 * tf.reduce_sum(tf.abs(networks.gates(weights)))
                total += hyperparameters.embedding_l1 * tf.reduce_sum(tf.abs(weights.embeddings))
            decay = 1 - hyperparameters.weight_decay * optimizer.learning_rate
            optimizer.apply(tape.gradient(total, variables), variables)
            for variable in decayed:
                variable.assign(variable * decay)
            for average, variable in zip(tf.nest.flatten(averaged), variables, strict=True):
                average.assign_add(averaging_rate * (variable - average))

    compiled: Callable[..., None] = tf.function(run_round, jit_compile=True)
    return compiled


def _shuffled_epochs(row_count: int, length: int, random: np.random.Generator) -> NDArray[np.int64]:
    epochs = [random.permutation(row_count) for _ in range(length // row_count + 1)]
    return np.concatenate(epochs)[:length]
