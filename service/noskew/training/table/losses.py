"""Losses of [members, rows, outputs] arrays. Each gives one loss per member and row."""

from collections.abc import Callable

import tensorflow as tf

from noskew.training.objective import Objective

Loss = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]  # of the target and the output


def for_objective(objective: Objective, factor: float = 1.0) -> Loss:
    """Under a Poisson or Tweedie deviance, the output is the logarithm of the mean."""
    loss = {
        "log loss": cross_entropy,
        "absolute error": pseudo_huber(0.03),
        "squared error": _squared_error,
        "Poisson deviance": _poisson_deviance,
        "Tweedie deviance": _tweedie_deviance,
    }[objective.loss]
    return lambda target, output: factor * loss(target, output)


def _squared_error(target: tf.Tensor, output: tf.Tensor) -> tf.Tensor:
    return tf.square(target - output)[..., 0]


def _poisson_deviance(target: tf.Tensor, log_mean: tf.Tensor) -> tf.Tensor:
    log_ratio = tf.math.xlogy(target, target) - target * log_mean
    return 2 * (log_ratio - target + tf.exp(log_mean))[..., 0]


def _tweedie_deviance(target: tf.Tensor, log_mean: tf.Tensor) -> tf.Tensor:
    """With the power 1.5."""
    root_of_mean = tf.exp(log_mean / 2)
    return 4 * (tf.square(tf.sqrt(target) - root_of_mean) / root_of_mean)[..., 0]


def pseudo_huber(delta: float) -> Loss:
    """Like the squared error for errors below `delta`, and like the absolute error above it."""
    return lambda target, output: tf.sqrt(tf.square(target - output) + delta**2)[..., 0]


def cross_entropy(one_hot: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return -tf.reduce_sum(one_hot * tf.nn.log_softmax(logits), axis=-1)


def laplace(absolute_error: tf.Tensor, log_scale: tf.Tensor) -> tf.Tensor:
    """The negative log likelihood of an error under a Laplace distribution, less a constant."""
    return (absolute_error * tf.exp(-log_scale) + log_scale)[..., 0]
