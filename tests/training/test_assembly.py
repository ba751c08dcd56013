"""Training has its own forward pass. What is published is a Keras model rebuilt from it."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from noskew.training.table import assembly
from noskew.training.table.bins import quantile_bins
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.table.stacked_networks import StackedNetworks


@pytest.mark.parametrize(
    ("hidden_units", "binned", "output_count", "activation", "gate_l1"),
    [
        pytest.param((16,), [], 1, "elu", 0.02, id="one hidden layer, with gates"),
        pytest.param((8, 6), [], 1, "silu", 0, id="two hidden layers"),
        pytest.param((8, 6), [0, 1, 2, 3, 4], 1, "relu", 0.02, id="every input binned"),
        pytest.param((8, 6), [0, 1, 3], 4, "relu", 0.02, id="some inputs binned, four classes"),
        pytest.param((8,), [2], 2, "softsign", 0, id="one input binned"),
    ],
)
def test_the_keras_model_equals_the_training_forward_pass(
    hidden_units, binned, output_count, activation, gate_l1
):
    random = np.random.default_rng(0)
    inputs = random.normal(size=(200, 5)).astype(np.float32)
    inputs[:, 1] = inputs[:, 1].round()  # fewer distinct values than bins
    bins = quantile_bins(inputs[:100], binned, 8) if binned else None
    settings = Hyperparameters(
        hidden_units, steps=1, gate_l1=gate_l1, embedding_size=2, activation=activation
    )
    networks = StackedNetworks(3, 5, output_count, bins, settings, random)
    # New gates and biases are all 0, which would hide a mistake in copying them.
    for variable in tf.nest.flatten(networks.weights):
        variable.assign(random.normal(0, 0.4, variable.shape))
    expected = networks.forward(networks.weights, inputs).numpy().mean(axis=0) * 3 + 10

    x = keras.Input((5,))
    members = networks.unstack(networks.weights)
    output = assembly.averaged_output(x, members, activation, bins, scale=3, shift=10)
    assert expected.std() > 0.1
    np.testing.assert_allclose(keras.Model(x, output)(inputs), expected, atol=1e-4)
