"""What a trainer takes: the fields, the target and the split."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.artifact.manifest import Split, Statistic
from noskew.errors import NoskewError
from noskew.schema import Feature, Label, category_key
from noskew.tables.options import Expected, ReadOptions
from noskew.training.data import sources
from noskew.training.data.columns import Column
from noskew.training.data.problems import Problems


@dataclass(frozen=True)
class Dataset:
    frame: pd.DataFrame  # the fields; missing values are NaN
    target: str
    truth: NDArray[Any]  # for classes, their positions
    train: NDArray[np.intp]
    test: NDArray[np.intp]
    categorical: Sequence[str] = ()
    classes: Sequence[Label] = ()
    ignored: Sequence[str] = ()
    dropped: Sequence[str] = ()  # those of the ignored that the user asked to leave out
    groups: NDArray[np.uint64] | None = None  # rows with equal numbers share a fold
    notes: Sequence[str] = ()
    missing_words: Mapping[str, list[str]] = field(default_factory=dict)  # by field of numbers
    dates: Sequence[str] = ()  # fields of seconds since 1970 on the wall clock
    texts: Sequence[str] = ()  # fields of names or free text
    # How cells were read, by field of dates or of numbers with units. For each of the latter's
    # parts, which are its less common units, the frame has a column of 0 and 1.
    notations: Mapping[str, Feature] = field(default_factory=dict)
    target_unit: str = ""
    predicts: Statistic = "mean"  # of a regression
    weights: NDArray[np.float64] | None = None  # of each row, above 0
    weight_column: str | None = None
    split: Split = field(default_factory=lambda: Split("random"))
    # Columns that may name an entity with several rows, the likeliest first. Not all are fields.
    entities: Mapping[str, pd.Series] = field(default_factory=dict)
    # With `--test`: all of these rows as training rows, and after them that file's as test rows.
    test_file: "Dataset | None" = None
    positive: Label | None = None
    threshold: float | None = None  # as the user gave it
    live_features: Sequence[Feature] = ()  # a retrain answers all that these do


def shuffled(
    frame: pd.DataFrame, target: str, ignored: Sequence[str] = (), categorical: Sequence[str] = ()
) -> Dataset:
    """A regression whose rows are split 80 to 20, as Keras splits Boston housing."""
    order = np.arange(len(frame))
    np.random.RandomState(113).shuffle(order)
    train, test = np.split(order, [int(0.8 * len(frame))])
    fields = frame.drop(columns=target)
    truth = frame[target].to_numpy(float)
    return Dataset(fields, target, truth, train, test, categorical, ignored=ignored)


def numeric_frame(path: Path, names: Sequence[str]) -> pd.DataFrame:
    """The named columns of a file, however it spells them."""
    source = sources.read(path, Expected(names), ReadOptions())
    rows = np.arange(len(source.positions))
    problems = Problems(source.misfits)
    columns = {}
    for name in names:
        with problems.gathered():
            columns[name] = only_numbers(Column(source, sources.required(name, source.names), rows))
    problems.raise_any()
    return pd.DataFrame(columns)


def only_numbers(column: Column) -> pd.Series:
    if column.has_strays:
        raise NoskewError(column.strays())
    return column.numbers()


def plain(value: Label) -> Label:
    """3.0 as 3."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def in_order(levels: pd.Series) -> list[Label]:
    distinct: list[Any] = [plain(level) for level in levels.dropna().unique().tolist()]
    return sorted(distinct, key=lambda x: (category_key(x), x) if isinstance(x, str) else x)
