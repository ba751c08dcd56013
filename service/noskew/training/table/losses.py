"""Losses of [members, rows, outputs] arrays. Each gives one loss per member and row."""

from collections.abc import Callable

import tensorflow as tf

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # of the target and the output


def pseudo_huber(delta: float) -> Loss:
    """Like the squared error for errors below `delta`, and like the absolute error above it."""
    return lambda target, output: tf.sqrt(tf.square(target - output) + delta**2)[..., 0]


def cross_entropy(one_hot: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return -tf.reduce_sum(one_hot * tf.nn.log_softmax(logits), axis=-1)


def laplace(absolute_error: tf.Tensor, log_scale: tf.Tensor) -> tf.Tensor:
    """The negative log likelihood of an error under a Laplace distribution, less a constant."""
    return (absolute_error * tf.exp(-log_scale) + log_scale)[..., 0]
