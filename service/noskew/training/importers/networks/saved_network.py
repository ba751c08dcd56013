"""What is read from a network's file, whichever kind it is."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from noskew.errors import NoskewError, listing, shown
from noskew.schema import Label

Feeds = dict[str, np.ndarray]

_VALUES_AT_ONCE = 1 << 19
_SCORE_NAMES = ("probabilities", "probability", "probs", "scores", "logits")


@dataclass(frozen=True)
class InputTensor:
    name: str
    dtype: np.dtype
    row_shape: list[int]
    batch_size: int | None = None  # where the file fixes one
    has_batch_axis: bool = True

    def shape(self, rows: int) -> list[int]:
        return [rows, *self.row_shape] if self.has_batch_axis else self.row_shape


@dataclass(frozen=True)
class Head:
    """What follows the network's output: `output @ kernel + bias`, and then perhaps a softmax."""

    kernel: np.ndarray | None = None
    bias: np.ndarray | None = None
    softmax: bool = False
    replaces_sigmoid: bool = False  # the head starts from the last sigmoid's input


@dataclass(frozen=True)
class SavedNetwork:
    model: onnx.ModelProto  # it has the inputs below, and the scores as its only output
    inputs: list[InputTensor]
    # Runs the original. It returns the scores, and then the labels if it has such an output.
    run: Callable[[Feeds], Sequence[Any]]
    libraries: Mapping[str, str]
    loss: Any = None  # as Keras saves it
    classes: list[Label] = field(default_factory=list)
    has_labels: bool = False
    was_served: bool = False  # it has clients already, which send its inputs as it takes them
    # The files that are stored for the record.
    originals: Callable[[Head], dict[str, bytes]] = lambda _: {}

    def __post_init__(self) -> None:
        wide = [each.name for each in self.inputs if math.prod(each.row_shape) != 1]
        if len(self.inputs) > 1 and wide:
            raise NoskewError(
                f"the model has the inputs {listing([each.name for each in self.inputs])}; "
                f"of several inputs each must be one number, and {shown(wide[0])} is more"
            )

    @property
    def row_shape(self) -> list[int]:
        """Several inputs make one row, in their order."""
        return self.inputs[0].row_shape if len(self.inputs) == 1 else [len(self.inputs)]

    def answer(self, rows: np.ndarray) -> list[np.ndarray]:
        """The original's outputs, each as [rows, values]."""
        step = self.inputs[0].batch_size or max(1, _VALUES_AT_ONCE // math.prod(self.row_shape))
        batches = [self._answer(rows[start : start + step]) for start in range(0, len(rows), step)]
        return [np.concatenate(output) for output in zip(*batches, strict=True)]

    def _answer(self, rows: np.ndarray) -> list[np.ndarray]:
        count = self.inputs[0].batch_size or len(rows)
        padded = np.resize(rows, (count, math.prod(self.row_shape)))
        columns = np.split(padded, len(self.inputs), axis=1)
        feeds = {
            each.name: column.reshape(each.shape(count)).astype(each.dtype)
            for each, column in zip(self.inputs, columns, strict=True)
        }
        try:
            outputs = [np.asarray(output) for output in self.run(feeds)]
        except Exception as error:  # each library raises many kinds
            reason = " ".join(str(error).split())[-300:]
            raise NoskewError(f"the original model fails on rows of numbers: {reason}") from None
        shape = outputs[0].shape
        is_by_row = count == 1 or shape[:1] == (count,)
        if not is_by_row or sum(size > 1 for size in shape[count > 1 :]) > 1:
            raise NoskewError(
                f"for a batch of {count} the model's output has shape {list(shape)}, "
                "which is neither one number nor one score for each class"
            )
        return [output.reshape(count, -1)[: len(rows)] for output in outputs]


def require_numbers(name: str, dtype: Any) -> None:
    if np.dtype(dtype).kind not in "fiu":
        kind = "true or false" if np.dtype(dtype).kind == "b" else "text or bytes"
        raise NoskewError(
            f"the model's input {shown(name)} takes {kind}, and an imported network must take "
            "numbers: export it from the layers that follow the decoding or the lookup"
        )


def input_tensor(name: str, dtype: Any, shape: Sequence[int | None] | None) -> InputTensor:
    """`shape` starts with the batch, and has None for a size that is left open."""
    require_numbers(name, dtype)
    row_shape = [size for size in (shape or [])[1:] if size]
    if not shape or len(row_shape) < len(shape) - 1:
        raise NoskewError(
            f"the model's input {shown(name)} has shape {list(shape or [])}: "
            "it must be a batch of rows or pictures of a fixed size"
        )
    return InputTensor(name, np.dtype(dtype), row_shape, shape[0])


def scores_and_labels(is_float: Mapping[str, bool]) -> list[str]:
    """Of a model's outputs, the name of the scores, and then that of the labels if it has any."""
    floats = [name for name in is_float if is_float[name]]
    others = [name for name in is_float if not is_float[name]]
    for usual in _SCORE_NAMES:
        if usual in floats and set(floats) <= set(_SCORE_NAMES):
            floats = [usual]
    if len(floats) != 1:
        raise NoskewError(
            f"the model's outputs are {listing(list(is_float))}: it must have one output of "
            "floats, with one number or one score for each class, and may have a label beside it"
        )
    return floats + others if len(others) == 1 else floats
