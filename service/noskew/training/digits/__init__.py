"""Trains a reader of handwritten digits."""

from noskew.training.digits.trainer import train_digits

__all__ = ["train_digits"]
