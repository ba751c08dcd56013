"""Trains one network per fold, which gives an ensemble and out-of-fold outputs."""

from dataclasses import dataclass

import numpy as np
import tensorflow as tf

from noskew.preprocessing.batch import Tensor
from noskew.progress import Advance
from noskew.training.evaluation import LossHistory
from noskew.training.table.bins import Bins
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.table.losses import Loss
from noskew.training.table.stacked_networks import Member, StackedNetworks, Weights
from noskew.training.table.training_loop import ROUNDS, Examples, TrainingLoop

_PATIENCE = 12  # rounds without a new best, after which a run stops early
_PREDICT_ROWS = 1024


@dataclass(frozen=True)
class FoldEnsemble:
    networks: StackedNetworks
    weights: Weights
    history: LossHistory
    best_round: int = 0

    @property
    def members(self) -> list[Member]:
        return self.networks.unstack(self.weights)

    def outputs(self, inputs: Tensor) -> Tensor:
        """[members, rows, outputs]"""
        parts = [
            self.networks.forward(self.weights, inputs[start : start + _PREDICT_ROWS])
            for start in range(0, len(inputs), _PREDICT_ROWS)
        ]
        return np.concatenate(parts, axis=1)


def train(
    examples: Examples,
    bins: Bins | None,
    hyperparameters: Hyperparameters,
    loss: Loss,
    validation_rows: int,
    seed: int,
    advance: Advance,
    last_round: int | None = None,
) -> FoldEnsemble:
    """Fit the members, and keep the moving average of their weights from the best round.

    A round is judged on the first `validation_rows`, each by the members that do not train on it.
    If the `last_round` is given, that one is kept.
    """
    random = np.random.default_rng(seed)
    networks = StackedNetworks(
        member_count=len(examples.trains_on),
        input_count=examples.inputs.shape[1],
        output_count=examples.targets.shape[1],
        bins=bins,
        hyperparameters=hyperparameters,
        random=random,
    )
    loop = TrainingLoop(networks, hyperparameters, loss, random)
    history: LossHistory = []
    current = FoldEnsemble(networks, loop.averaged, history)
    best_weights = tf.nest.map_structure(tf.identity, loop.averaged)
    best_round = 0
    for number in loop.run(examples):
        if last_round is not None:
            if number == last_round:
                return current
            continue
        outputs = current.outputs(examples.inputs[:validation_rows])
        losses = loss(examples.targets[:validation_rows], outputs).numpy()
        if examples.weights is not None:
            losses = losses * examples.weights[:validation_rows]
        trained_on = examples.trains_on[:, :validation_rows]
        training_loss = float(losses[trained_on].mean())
        held_out_loss = float(losses[~trained_on].mean())
        history.append(((number + 1) * loop.steps_per_round, training_loss, held_out_loss))
        lowest_loss = min(held_out for _, _, held_out in history)
        if held_out_loss <= lowest_loss * (1 + hyperparameters.stopping_tolerance):
            best_weights = tf.nest.map_structure(tf.identity, loop.averaged)
            best_round = number
        advance(1 / ROUNDS)
        if number - best_round >= _PATIENCE:
            advance(1 - (number + 1) / ROUNDS)
            break
    return FoldEnsemble(networks, best_weights, history, best_round)
