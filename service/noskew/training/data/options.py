"""What the user said about the columns of a table."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from noskew.schema import Task
from noskew.tables.table import Table


@dataclass(frozen=True)
class TrainOptions:
    target: str
    task: Task | None = None
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    date: list[str] = field(default_factory=list)
    predict: Literal["mean", "median"] | None = None
    weight: str | None = None
    time: str | None = None  # a column, or "none"
    group: str | None = None  # likewise
    test: str | Path | Table | None = None  # a file, or a frame's rows
    positive: str | None = None
    threshold: float | None = None
    stage: bool = False
    force: bool = False
