"""What a model takes and gives."""

import math
import re
import unicodedata
from typing import Any, Literal

from msgspec import Struct

Task = Literal["regression", "classification"]
PixelScaling = Literal["unit", "signed", "raw", "l2"]
Resize = Literal["nearest", "bilinear", "antialiased"]
Label = str | int | float | bool
_JOINTS = re.compile(r"[\s_.-]+")


def name_key(name: str) -> str:
    """What `Top Speed`, `top-speed` and `TOP_SPEED` have in common."""
    return _JOINTS.sub("", unicodedata.normalize("NFKC", name).casefold())


def category_key(text: str) -> str:
    """What ` New  York` and `new york` have in common."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class Record(Struct, frozen=True, omit_defaults=True):
    """An immutable part of the manifest."""


class Histogram(Record, frozen=True):
    """Training rows per bin; the last count is of gaps.

    A number falls in the bin of the first edge that it does not exceed, or in the one past them.
    Categories have no edges: each is a bin, and the one after them holds all other levels.
    """

    counts: list[int]
    edges: list[float] = []


class Feature(Record, frozen=True):
    """One field of a record, with statistics of the training rows where they are known."""

    name: str
    type: str  # a key of the table in preprocessing/columns/types.py
    example: Label | None = None
    nullable: bool = False
    # Stands in for a gap. Without it, a category's gap is a level of its own.
    fill: Label | None = None
    categories: list[Label] | None = None
    # Known levels that share the "other" bucket, which also takes unseen ones.
    rare: list[Label] = []
    accepts_unseen: bool = False  # even without rare levels
    ignores_unseen: bool = False  # an unseen level sets no one-hot input, not even the rare levels'
    case_sensitive: bool = False  # `oslo` is then an unseen level, and not `Oslo`
    mean: float | None = None
    std: float | None = None
    range: tuple[float, float] | None = None
    histogram: Histogram | None = None
    missing_words: list[str] = []  # words among its numbers that training took for missing values
    units: list[str] = []  # the commonest first
    decimal: Literal[".", ","] | None = None  # the mark of the training cells with a unit
    parts: list[str] = []  # the names of the numbers that are made of a cell, such as "weekday"
    # Only the column type reads these two: how cells are written, and how parts are made of them.
    notation: dict[str, Any] = {}
    encoding: dict[str, Any] = {}


class Input(Record, frozen=True):
    """One input of a table network: `(raw - center) / scale`, where `raw` is the feature's

    - value: number, or the position of its category, or else the `part` at that position;
    - level: 1 if its category is at position `level` (after the last: "other", "gap"), else 0;
    - missing: 1 if it is a gap, else 0.
    """

    feature: int
    kind: Literal["value", "level", "missing"]
    center: float = 0.0
    scale: float = 1.0
    level: int = 0
    clip: tuple[float, float] | None = None
    part: int | None = None
    fill: float = 0.0  # stands in for a missing part


class Image(Record, frozen=True):
    """The pictures that an image network takes."""

    height: int
    width: int
    channels: int
    shape: list[int]  # of the network's input, without the batch axis
    scaling: PixelScaling
    digits: bool  # pictures are light handwritten digits on black, laid out as in MNIST
    resize: Resize | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def layouts(self) -> list[tuple[int, ...]]:
        """The ways in which a client may nest one picture's pixels."""
        plain = [(self.height, self.width)] if self.channels == 1 else []
        return [(self.size,), *plain, (self.height, self.width, self.channels)]


class Schema(Record, frozen=True):
    task: Task
    target: str
    features: list[Feature]
    # A table without inputs has its preprocessing in the graph, which takes its fields unscaled.
    inputs: list[Input] = []
    image: Image | None = None
    classes: list[Label] = []
    ignored: list[str] = []  # columns of the training file that the model does not use
    target_unit: str = ""

    @property
    def width(self) -> int:
        """Values in a row that a client sends."""
        return self.image.size if self.image else len(self.features)

    @property
    def layouts(self) -> list[tuple[int, ...]]:
        return self.image.layouts if self.image else [(self.width,)]
