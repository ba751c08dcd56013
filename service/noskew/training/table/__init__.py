"""Trains the network of a table. Start reading at trainer.py."""

from noskew.training.table.hyperparameters import Hyperparameters, SingleNetwork
from noskew.training.table.trainer import train_table

__all__ = ["Hyperparameters", "SingleNetwork", "train_table"]
