"""Builds Keras models, of stock layers only, from fitted weights."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers

from noskew.training.table.committee import Array, Bins, Member

Symbol = Any  # a Keras tensor

_SQUASH = 4.0  # inputs are near-linear within a few deviations, and never beyond this
_NARROWEST_BIN = 0.004  # steeper steps would magnify float32 rounding


def dense(x: Symbol, kernel: Any, bias: Any, activation: str | None = None) -> Symbol:
    layer = layers.Dense(len(bias), activation)
    output = layer(x)
    layer.set_weights([np.asarray(kernel), np.asarray(bias)])
    return output


def joined(parts: Sequence[Symbol]) -> Symbol:
    return layers.Concatenate()(list(parts)) if len(parts) > 1 else parts[0]


def squashed(x: Symbol, inputs: Array, numeric: int) -> Symbol:
    """Rescale each input by its quartiles, and bend its tails in, so that skew and outliers do no harm.

    One-hot inputs get their span of 1 back, and an input that never varied in training is shut out.
    """
    low, middle, high = np.quantile(inputs, [0.25, 0.5, 0.75], axis=0)
    span = np.ptp(inputs, axis=0)
    width = np.where(high > low, np.minimum((high - low) / 1.35, 1), 1)
    width[numeric:], middle[numeric:] = span[numeric:], 0
    scale = np.divide(1 / _SQUASH, width, out=np.zeros(len(width)), where=span > 0)
    x = layers.Rescaling(1, (-middle).tolist())(x)  # apart from the scaling, so that no digits are lost
    return layers.Rescaling(_SQUASH)(layers.Activation("softsign")(layers.Rescaling(scale.tolist())(x)))


def quantile_bins(inputs: Array, count: int) -> Bins:
    slope, offset, mean = np.zeros((3, inputs.shape[1], count), np.float32)
    for at, column in enumerate(inputs[:20_000].T):
        distinct = np.unique(column)
        edges = [distinct[0]]
        for edge in distinct if len(distinct) <= count else np.quantile(column, np.linspace(0, 1, count + 1)):
            if edge - edges[-1] >= _NARROWEST_BIN:
                edges.append(edge)
        used = len(edges) - 1
        slope[at, :used] = 1 / np.diff(edges)
        offset[at, :used] = -np.array(edges[:-1]) * slope[at, :used]
        mean[at] = (column[:, None] * slope[at] + offset[at]).clip(0, 1).mean(axis=0)
    used = max(1, int(slope.any(axis=0).sum()))
    return Bins(slope[:, :used], offset[:, :used], mean[:, :used])


def _curves(x: Symbol, bins: Bins, members: Sequence[Member]) -> list[Symbol]:
    binned, count = bins.slope.shape
    if binned < x.shape[1]:
        column = layers.Cropping1D((0, x.shape[1] - binned))(layers.Reshape((x.shape[1], 1))(x))
        x = layers.Reshape((binned,))(column)
    slopes = layers.EinsumDense("nf,fk->nfk", (binned, count), bias_axes="fk")
    steps = layers.ReLU(max_value=1)(slopes(x))
    slopes.set_weights([bins.slope, bins.offset])
    kernel = np.concatenate([np.asarray(member.curves) for member in members], axis=2)
    total, each = kernel.shape[2], kernel.shape[2] // len(members)
    layer = layers.EinsumDense("nfk,fke->nef", (total, binned))
    curves = layer(steps)
    layer.set_weights([kernel])
    crops = (layers.Cropping1D((start, total - start - each))(curves) for start in range(0, total, each))
    return [layers.Reshape((each * binned,))(crop) for crop in crops]


def _reading_curves(member: Member, bins: Bins) -> tuple[Array, Array]:
    """A member's first layer, made to take its curves as `_curves` gives them: uncentred, and inputs last."""
    (kernel, bias), centres = member.layers[0], np.einsum("fk,fke->fe", bins.mean, np.asarray(member.curves))
    plain, curved = np.split(kernel, [len(kernel) - centres.size])
    turned = curved.reshape(*centres.shape, -1).swapaxes(0, 1).reshape(curved.shape)
    return np.vstack([plain, turned]), bias - centres.ravel() @ curved


def ensemble(
    x: Symbol, members: Sequence[Member], activation: str, bins: Bins | None = None
) -> tuple[Symbol, Array, Array]:
    """The members' last hidden layers side by side, and the kernel and bias that average their outputs."""
    curves = _curves(x, bins, members) if bins else []
    if not bins and len(members[0].layers) == 2:  # one wide layer does for all
        kernels, biases = zip(*(member.layers[0] for member in members), strict=True)
        ends = [dense(x, np.hstack(kernels), np.concatenate(biases), activation)]
    else:
        ends = []
        for at, member in enumerate(members):
            hidden = joined([x, *curves[at : at + 1]])
            for kernel, bias in [_reading_curves(member, bins) if bins else member.layers[0], *member.layers[1:-1]]:
                hidden = dense(hidden, kernel, bias, activation)
            ends.append(hidden)
    kernels, biases = zip(*(member.layers[-1] for member in members), strict=True)
    return joined(ends), np.vstack(kernels) / len(members), np.mean(biases, axis=0)


def evaluate(x: Symbol, output: Symbol, inputs: Array) -> Array:
    return np.asarray(keras.Model(x, output)(inputs), np.float32)
