"""The columns that flow through a pipeline, and what the steps reveal about its fields."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from noskew.errors import NoskewError
from noskew.schema import Label


@dataclass(eq=False)
class Field:
    """One column that the model takes."""

    name: str
    dtype: Any = None  # in the user's own frame, or as the model remembers it
    levels: list[Label] | None = None  # that any encoder knows
    is_number: bool = False  # a step computes with its value
    fill: Label | None = None
    missing: Any = np.nan  # how the training frame held a missing value: NaN, or None
    category: Any = None  # the pandas type in which a booster takes it, if it is a category
    steps: set[int] = field(default_factory=set)  # the ids of the steps that are handed it
    thresholds: list[np.ndarray] = field(default_factory=list)  # at which trees split it
    spread: tuple[float, float] | None = None  # a centre and a scale of its usual values

    @property
    def is_category(self) -> bool:
        """A field that is both encoded and computed with is served as a number."""
        return self.levels is not None and not self.is_number

    @property
    def is_used(self) -> bool:
        """Text that is imputed and reaches no encoder is dropped by a later step."""
        return bool(self.steps) and (self.levels is not None or not isinstance(self.fill, str))

    @property
    def is_float32(self) -> bool:
        return str(self.dtype).lower() == "float32"


@dataclass(frozen=True)
class Origin:
    """A column that is only its field, scaled: the field is `center + scale * column`."""

    field: Field
    center: float = 0.0
    scale: float = 1.0


@dataclass(frozen=True)
class Filling:
    """An imputer's work, which waits until it is known whether the column is a category."""

    marker: Any  # of a missing value
    fill: Any


@dataclass(frozen=True, eq=False)
class Number:
    """One column of a tensor."""

    tensor: str
    index: int
    origin: Origin | None = None
    filling: Filling | None = None
    is_float32: bool = False
    is_sparse: bool = False


@dataclass(frozen=True, eq=False)
class Coded:
    """A column that has one value for each level, then for an unseen and for a missing one."""

    positions: str  # [rows] of int64
    values: np.ndarray
    is_float32: bool = False
    is_sparse: bool = False


Column = Number | Coded


@dataclass(frozen=True)
class Outputs:
    """An estimator's tensors. A classifier may lack `values`, or `decision`."""

    values: str | None  # predict, or a classifier's predict_proba
    decision: str | None = None  # decision_function: one column for two classes
    chosen: str | None = None  # a classifier's predict, as [rows, 1] positions in int64


def step_name(step: Any) -> str:
    return type(step).__name__


def library_of(step: Any) -> str:
    """A subclass counts as its author's code, since it may do anything."""
    return type(step).__module__.partition(".")[0]


def unsupported(step: Any, why: str, remedy: str = "") -> NoskewError:
    remedy = remedy or (
        "Fit the model without it: on the columns that it makes, which clients then send, "
        "or with scikit-learn's own imputers, scalers and encoders in its place"
    )
    return NoskewError(f"the step {step_name(step)} cannot be carried over: {why}. {remedy}")


def dense(matrix: Any) -> np.ndarray:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, np.float64)
