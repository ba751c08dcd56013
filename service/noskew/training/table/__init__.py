"""Trains the network of a table."""

from noskew.training.table.trainer import train_table

__all__ = ["train_table"]
