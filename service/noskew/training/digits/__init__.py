"""Trains a reader of handwritten digits."""

from noskew.training.digits.trainer import Pictures, train_digits

__all__ = ["Pictures", "train_digits"]
