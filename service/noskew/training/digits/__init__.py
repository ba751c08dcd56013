"""The parts of the digit recipes. Start reading at trainer.py."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    """The trainer is imported on first use, since the sketches are needed without TensorFlow."""
    if name in ("Pictures", "train_digits"):
        return getattr(import_module("noskew.training.digits.trainer"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
