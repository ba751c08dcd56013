"""What the user said about the columns of a table."""

from dataclasses import dataclass, field

from noskew.schema import Task


@dataclass(frozen=True)
class TrainOptions:
    target: str
    task: Task | None = None
    drop: list[str] = field(default_factory=list)
    categorical: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    date: list[str] = field(default_factory=list)
    force: bool = False
