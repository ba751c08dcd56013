"""The training loop: one network per fold, which gives an ensemble and out-of-fold outputs."""

from collections.abc import Callable
from dataclasses import dataclass

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from noskew.preprocessing.batch import Tensor
from noskew.progress import Advance
from noskew.training.evaluation import LossHistory
from noskew.training.table.bins import Bins
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.table.losses import Loss
from noskew.training.table.stacked_networks import Member, StackedNetworks, Weights

_ROUNDS = 40  # a run's steps are split into rounds, with a validation after each
_PATIENCE = 12  # rounds without a new best, after which a run stops early
_NOISE_POOL = 2048  # rows pick their noise from a pool, since drawing it costs more than a step
_PREDICT_ROWS = 1024


@dataclass(frozen=True)
class Examples:
    inputs: Tensor
    targets: Tensor
    trains_on: NDArray[np.bool_]  # [members, rows]


@dataclass(frozen=True)
class FoldEnsemble:
    members: list[Member]
    outputs: Tensor  # [members, rows, outputs]
    history: LossHistory


def train(
    examples: Examples,
    bins: Bins | None,
    hyperparameters: Hyperparameters,
    loss: Loss,
    validation_rows: int,
    seed: int,
    advance: Advance,
) -> FoldEnsemble:
    """Fit the members, and keep the moving average of their weights from the best round.

    A round is judged on the first `validation_rows`, each by the members that do not train on it.
    """
    random = np.random.default_rng(seed)
    row_count, input_count = examples.inputs.shape
    networks = StackedNetworks(
        member_count=len(examples.trains_on),
        input_count=input_count,
        output_count=examples.targets.shape[1],
        bins=bins,
        hyperparameters=hyperparameters,
        random=random,
    )
    averaged = tf.nest.map_structure(tf.Variable, networks.weights)
    steps_per_round = max(1, hyperparameters.steps // _ROUNDS)
    run_round = _compile_round(networks, averaged, hyperparameters, loss, steps_per_round)

    trains_on = examples.trains_on.T.astype(np.float32)
    data = [tf.constant(array) for array in (examples.inputs, examples.targets, trains_on)]
    noise_pool = tf.constant(
        random.standard_normal((_NOISE_POOL, networks.noise_width), np.float32)
    )
    shape = (_ROUNDS, steps_per_round, hyperparameters.batch_size)
    rounds = _shuffled_epochs(row_count, int(np.prod(shape)), random).reshape(shape)

    history: LossHistory = []
    best_weights = tf.nest.map_structure(tf.identity, averaged)
    best_round = 0
    for number, batches in enumerate(rounds):
        run_round(data, batches, noise_pool, random.integers(_NOISE_POOL, size=batches.shape))
        outputs = _predict(networks, averaged, examples.inputs, validation_rows)
        losses = loss(examples.targets[:validation_rows], outputs).numpy()
        trained_on = examples.trains_on[:, :validation_rows]
        training_loss = float(losses[trained_on].mean())
        held_out_loss = float(losses[~trained_on].mean())
        history.append(((number + 1) * steps_per_round, training_loss, held_out_loss))
        _, _, best_loss = history[best_round]
        if held_out_loss <= best_loss:
            best_weights = tf.nest.map_structure(tf.identity, averaged)
            best_round = number
        advance(1 / _ROUNDS)
        if number - best_round >= _PATIENCE:
            advance(1 - (number + 1) / _ROUNDS)
            break
    outputs = _predict(networks, best_weights, examples.inputs, row_count)
    return FoldEnsemble(networks.unstack(best_weights), outputs, history)


def _compile_round(
    networks: StackedNetworks,
    averaged: Weights,
    hyperparameters: Hyperparameters,
    loss: Loss,
    step_count: int,
) -> Callable[..., None]:
    """A function that takes `step_count` steps of AdamW, and keeps `averaged` up to date."""
    weights = networks.weights
    variables = tf.nest.flatten(weights)
    decayed = [weights.embeddings, *(kernel for kernel, _ in weights.layers)]
    schedule = keras.optimizers.schedules.CosineDecay(
        0.0,
        hyperparameters.steps,
        warmup_target=hyperparameters.learning_rate,
        warmup_steps=step_count,
    )
    optimizer = keras.optimizers.Adam(schedule, beta_2=0.98)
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


def _predict(networks: StackedNetworks, weights: Weights, inputs: Tensor, row_count: int) -> Tensor:
    """Every member's outputs for the first `row_count` rows."""
    parts = [
        networks.forward(weights, inputs[start : start + _PREDICT_ROWS])
        for start in range(0, row_count, _PREDICT_ROWS)
    ]
    return np.concatenate(parts, axis=1)[:, :row_count]


def _shuffled_epochs(row_count: int, length: int, random: np.random.Generator) -> NDArray[np.int64]:
    epochs = [random.permutation(row_count) for _ in range(length // row_count + 1)]
    return np.concatenate(epochs)[:length]
