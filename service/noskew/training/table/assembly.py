"""Rebuilds trained members as one Keras graph of stock layers, which loads without noskew."""

from collections.abc import Sequence

import numpy as np
from keras import layers

from noskew.preprocessing.batch import Tensor
from noskew.training.keras_utils import KerasTensor, concatenate, dense
from noskew.training.table.bins import Bins
from noskew.training.table.stacked_networks import Member


def averaged_output(
    x: KerasTensor,
    members: Sequence[Member],
    activation: str,
    bins: Bins | None = None,
    *,
    scale: float = 1.0,
    shift: float = 0.0,
    output_activation: str | None = None,
) -> KerasTensor:
    """output_activation(the mean of the members' outputs * scale + shift)"""
    hidden = _last_hidden_layers(x, members, activation, bins)
    kernels, biases = zip(*(member.layers[-1] for member in members), strict=True)
    kernel = np.vstack(kernels) / len(members)
    bias = np.mean(biases, axis=0)
    return dense(hidden, kernel * scale, bias * scale + shift, output_activation)


def _last_hidden_layers(
    x: KerasTensor, members: Sequence[Member], activation: str, bins: Bins | None
) -> KerasTensor:
    """Those of all members, side by side."""
    has_one_hidden_layer = len(members[0].layers) == 2
    if has_one_hidden_layer and not bins:  # one wide layer computes all members
        kernels, biases = zip(*(member.layers[0] for member in members), strict=True)
        return dense(x, np.hstack(kernels), np.concatenate(biases), activation)
    embedded = _embeddings(x, bins, members) if bins else []
    last_layers = []
    for index, member in enumerate(members):
        hidden = concatenate([x, embedded[index]]) if bins else x
        first_layer = _adapted_first_layer(member, bins) if bins else member.layers[0]
        for kernel, bias in [first_layer, *member.layers[1:-1]]:
            hidden = dense(hidden, kernel, bias, activation)
        last_layers.append(hidden)
    return concatenate(last_layers)


def _embeddings(x: KerasTensor, bins: Bins, members: Sequence[Member]) -> list[KerasTensor]:
    """For each member, [rows, embedding size * binned inputs].

    In the equations, n is a row, f a binned input, k a bin, and e a value of an embedding.
    """
    binned_count, bin_count = bins.slope.shape
    input_count = x.shape[1]
    if binned_count < input_count:  # Keras has no stock layer that picks columns
        x = dense(x, np.eye(input_count)[:, bins.columns], np.zeros(binned_count))
    to_bins = layers.EinsumDense("nf,fk->nfk", (binned_count, bin_count), bias_axes="fk")
    ramps = layers.ReLU(max_value=1)(to_bins(x))
    to_bins.set_weights([bins.slope, bins.offset])

    kernel = np.concatenate([np.asarray(member.embeddings) for member in members], axis=2)
    total_size = kernel.shape[2]
    embed = layers.EinsumDense("nfk,fke->nef", (total_size, binned_count))
    of_all_members = embed(ramps)
    embed.set_weights([kernel])

    size = total_size // len(members)
    embedded = []
    for start in range(0, total_size, size):
        of_one_member = layers.Cropping1D((start, total_size - start - size))(of_all_members)
        embedded.append(layers.Reshape((size * binned_count,))(of_one_member))
    return embedded


def _adapted_first_layer(member: Member, bins: Bins) -> tuple[Tensor, Tensor]:
    """The first layer's weights, made to take embeddings as `_embeddings` gives them.

    Training centres the ramps, and orders the values by input. The Keras layers save both steps, so
    the centring moves into the bias, and the kernel's rows are reordered.
    """
    kernel, bias = member.layers[0]
    means = np.einsum("fk,fke->fe", bins.mean, np.asarray(member.embeddings))
    for_inputs, for_embeddings = np.split(kernel, [len(kernel) - means.size])
    reordered = for_embeddings.reshape(*means.shape, -1).swapaxes(0, 1)
    kernel = np.vstack([for_inputs, reordered.reshape(for_embeddings.shape)])
    return kernel, bias - means.ravel() @ for_embeddings
