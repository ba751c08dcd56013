"""The forward pass that training uses, for all members of an ensemble at once.

The members' weights are stacked along one axis, since a step for five small networks has about as
much overhead as a step for one. assembly.py builds the same networks from stock Keras layers.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

from noskew.preprocessing.batch import Tensor
from noskew.training.table.bins import Bins
from noskew.training.table.hyperparameters import Hyperparameters

_GATE_SPEED = 4  # gates learn this much faster than other weights, to close before overfitting


class Weights(NamedTuple):
    gates: tf.Tensor  # [members, 1, inputs]; 0 is an open gate
    embeddings: tf.Tensor  # [binned inputs, bins, members * embedding size]
    layers: list[tuple[tf.Tensor, tf.Tensor]]  # kernel [members, in, out], bias [members, 1, out]


@dataclass(frozen=True)
class Member:
    """One trained network. Its first layer takes the inputs, followed by their embeddings."""

    layers: list[tuple[Tensor, Tensor]]  # kernel and bias
    embeddings: Tensor | None  # [binned inputs, bins, embedding size]


class StackedNetworks:
    def __init__(
        self,
        member_count: int,
        input_count: int,
        output_count: int,
        bins: Bins | None,
        hyperparameters: Hyperparameters,
        random: np.random.Generator,
    ) -> None:
        self._member_count = member_count
        self._bins = bins
        self._settings = hyperparameters
        hidden_units = hyperparameters.hidden_units
        embedding_size = hyperparameters.embedding_size
        self.noise_width = input_count + sum(hidden_units)

        binned_count, bin_count = (0, 0) if bins is None else bins.slope.shape
        gates = np.zeros((member_count, 1, input_count))
        embeddings = random.normal(
            0, 0.02, (binned_count, bin_count, member_count * embedding_size)
        )
        widths = [input_count + binned_count * embedding_size, *hidden_units, output_count]
        layers = []
        for depth, (fan_in, fan_out) in enumerate(pairwise(widths)):
            is_hidden = depth < len(hidden_units)
            limit = (3 / fan_in) ** 0.5 if is_hidden else 0.1 / fan_in**0.5
            kernel = random.uniform(-limit, limit, (member_count, fan_in, fan_out))
            layers.append((kernel, np.zeros((member_count, 1, fan_out))))
        self.weights: Weights = tf.nest.map_structure(
            lambda value: tf.Variable(value, dtype=tf.float32), Weights(gates, embeddings, layers)
        )

    def gates(self, weights: Weights) -> tf.Tensor:
        """The factor on each input. Without a penalty on them, all stay at 1."""
        speed = _GATE_SPEED if self._settings.gate_l1 else 0
        return 1 + speed * weights.gates

    def forward(
        self, weights: Weights, inputs: tf.Tensor, noise: tf.Tensor | None = None
    ) -> tf.Tensor:
        """[rows, inputs] to [members, rows, outputs].

        In training, `noise` is [rows, noise_width] of standard normal numbers, for the input noise
        and for Gaussian dropout.
        """
        settings = self._settings
        gates = self.gates(weights)
        x = inputs
        if noise is not None:
            widths = [inputs.shape[1], *settings.hidden_units]
            input_noise, *dropout_noise = tf.split(noise, widths, axis=1)
            x = x + settings.input_noise * input_noise
        x = x * gates
        if self._bins:
            x = tf.concat([x, self._embed(inputs, self._bins, weights.embeddings, gates)], axis=2)
        activation = keras.activations.get(settings.activation)
        for depth, (kernel, bias) in enumerate(weights.layers[:-1]):
            x = activation(x @ kernel + bias)
            if noise is not None and settings.dropout:
                dropout_std = (settings.dropout / (1 - settings.dropout)) ** 0.5
                x *= 1 + dropout_std * dropout_noise[depth]
        kernel, bias = weights.layers[-1]
        return x @ kernel + bias

    def _embed(
        self, inputs: tf.Tensor, bins: Bins, embeddings: tf.Tensor, gates: tf.Tensor
    ) -> tf.Tensor:
        """[members, rows, binned inputs * embedding size]"""
        row_count = inputs.shape[0]
        binned_count = len(bins.columns)
        columns = tf.gather(tf.transpose(inputs), bins.columns)[..., None]
        ramps = tf.clip_by_value(columns * bins.slope[:, None] + bins.offset[:, None], 0, 1)
        embedded = (ramps - bins.mean[:, None]) @ embeddings
        embedded = tf.reshape(embedded, [binned_count, row_count, self._member_count, -1])
        embedded = tf.transpose(embedded, [2, 1, 0, 3])
        gated = embedded * tf.gather(gates, bins.columns, axis=2)[..., None]
        return tf.reshape(gated, [self._member_count, row_count, -1])

    def unstack(self, weights: Weights) -> list[Member]:
        """The members, each with its gates folded into its first kernel."""
        embeddings = weights.embeddings.numpy()
        binned = self._bins.columns if self._bins else []
        gates = self.gates(weights).numpy()[:, 0]
        embedding_gates = gates[:, binned].repeat(self._settings.embedding_size, axis=1)
        kernels = [kernel.numpy() for kernel, _ in weights.layers]
        biases = [bias.numpy()[:, 0] for _, bias in weights.layers]
        kernels[0] = kernels[0] * np.hstack([gates, embedding_gates])[:, :, None]
        members = []
        for index, own_embeddings in enumerate(np.split(embeddings, self._member_count, axis=2)):
            layers = [
                (kernel[index], bias[index]) for kernel, bias in zip(kernels, biases, strict=True)
            ]
            members.append(Member(layers, own_embeddings if binned else None))
        return members
