"""Runs a Keras model, and builds one from weights that are already fitted."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from noskew.preprocessing.batch import Tensor

KerasTensor = Any  # Keras has no type annotations

_BATCH_SIZE = 2048


def run_keras(model: keras.Model, inputs: Any) -> Tensor:
    """The model's outputs for an array, a data frame or a sparse matrix."""
    if hasattr(inputs, "toarray"):
        inputs = inputs.toarray()
    inputs = np.asarray(inputs, np.float32)
    batches = [inputs[start : start + _BATCH_SIZE] for start in range(0, len(inputs), _BATCH_SIZE)]
    outputs: Tensor = np.concatenate([model(batch, training=False) for batch in batches])
    return outputs


def dense(x: KerasTensor, kernel: Any, bias: Any, activation: str | None = None) -> KerasTensor:
    """Apply a Dense layer that has the given weights."""
    layer = keras.layers.Dense(len(bias), activation)
    output = layer(x)
    layer.set_weights([np.asarray(kernel), np.asarray(bias)])
    return output


def concatenate(tensors: Sequence[KerasTensor]) -> KerasTensor:
    return keras.layers.Concatenate()(list(tensors)) if len(tensors) > 1 else tensors[0]
