"""Decides the task, and which rows have a target to learn from."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.schema import Label, Task
from noskew.training.data import quantities
from noskew.training.data.columns import Column
from noskew.training.data.dataset import in_order
from noskew.training.data.decisions import stray_problem
from noskew.training.data.levels import level_text, missing_texts
from noskew.training.data.retraining import kept_units, refused_change
from noskew.training.data.sources import Source

FEWEST_ROWS = 30
MOST_CLASSES = 100
_MOST_SUMMARY_ROWS = 5
_FEW_LABELS = 12  # so few, such as 3G, 4G and 5G, are classes and not amounts
_FEW_CODES = 15

Note = Callable[[str], None]


@dataclass(frozen=True)
class Target:
    values: pd.Series
    classes: list[Label]  # none for a regression
    unit: str = ""


def with_target_unit(
    source: Source, place: int, task: Task | None, live: Manifest | None
) -> Source:
    """The source with the target's unit read. Cells in a second unit are then strays."""
    column = Column(source, place, np.arange(len(source.positions)))
    has_few_labels = column.word_rows > column.filled / 2 and len(column.cell_counts) <= _FEW_LABELS
    if task == "classification" or (has_few_labels and not task):
        return source
    live_units = [live.target_unit] if live and live.target_unit else []
    units = kept_units(column.name, live_units, column)
    if not units:
        return source
    columns = list(source.columns)
    columns[place] = quantities.read_units(columns[place], units[:1])
    return replace(source, columns=columns)


def labelled_rows(
    source: Source, place: int, task: Task | None, drops_strays: bool, note: Note
) -> NDArray[np.intp]:
    """The rows that have a target. Among numbers, a word such as `Ask For Price` is none."""
    texts = list(map(level_text, source.columns[place].cells))
    missing = missing_texts(texts)
    is_missing = np.array([text in missing for text in texts], np.bool_)
    rows = np.flatnonzero(~is_missing[source.columns[place].codes])
    column = Column(source, place, rows)
    may_have_words = task != "classification" and column.is_nearly_numeric
    words = []
    if column.filled and (column.is_numeric or may_have_words):
        is_left_out = column.numbers().isna().to_numpy()
        if not drops_strays or column.is_ambiguous:
            is_left_out = column.repeated_word_rows() | (is_left_out & ~column.stray_rows())
        codes = np.unique(source.columns[place].codes[rows[is_left_out]])
        words = list(dict.fromkeys(texts[code] for code in codes))
        rows = rows[~is_left_out]
    if len(rows) < len(source.positions):
        instead = f", or have {listing(words, 5)} in its place" if words else ""
        count = len(source.positions) - len(rows)
        note(f"{count:,} rows are left out: they have no target{instead}")
    return _without_summary(source, rows, note)


def _without_summary(source: Source, rows: NDArray[np.intp], note: Note) -> NDArray[np.intp]:
    """Leave out a total near the end, and the rows below it, such as an average."""
    for end in range(max(FEWEST_ROWS + 1, len(rows) - _MOST_SUMMARY_ROWS + 1), len(rows) + 1):
        if _ends_in_a_total(source, rows[:end]):
            where = f"{source.unit} {source.positions[rows[end - 1]]}"
            below = ", and so are the rows below it" if end < len(rows) else ""
            note(f"{where} is left out{below}: it is the total of the rows above")
            return rows[: end - 1]
    return rows


def _ends_in_a_total(source: Source, rows: NDArray[np.intp]) -> bool:
    """Whether some number of the last row is the sum of its column, and far beyond any other."""
    for column in source.columns:
        numbers = column.numbers[column.codes[rows]]
        last, above = numbers[-1], np.nan_to_num(numbers[:-1])
        if abs(last) > 3 * np.abs(above).max() and math.isclose(above.sum(), last, rel_tol=1e-4):
            return True
    return False


def read_target(column: Column, asked: Task | None, live: Manifest | None, note: Note) -> Target:
    task = asked or (live.task if live else None)
    if column.has_strays and task != "classification":
        _refuse_strays(column, task, live)
    if task == "regression":
        values = column.numbers()
    else:
        values = column.categories(column.has_codes if task else _has_long_labels(column))
    count = values.nunique()
    if count < 2:
        raise NoskewError(f"the target {shown(column.name)} is constant: there is nothing to learn")
    holds_numbers = values.dtype != object
    if task:
        reason = "as asked" if asked else "as in the live version"
    elif count == 2:
        task, reason = "classification", "it has two values"
    elif holds_numbers:
        task, reason = "regression", "it holds numbers"
    else:
        task, reason = "classification", "it holds text"
    if task == "classification" and _are_too_many_classes(values):
        name = shown(column.name)
        raise NoskewError(f"the target {name} has {count:,} different values: too many for classes")

    details = [column.number_note if holds_numbers else column.merges()]
    if holds_numbers and any(column.units):
        details.insert(0, f"in {shown(column.units[0])}")
    note("; ".join([f"{column.name}: the target, for {task} ({reason})", *filter(None, details)]))
    if task == "regression":
        is_decided_here = not asked and not live and not column.units
        if is_decided_here and count <= _FEW_CODES and (values == values.round()).all():
            note(
                f"{column.name} has only the values {listing(in_order(values), _FEW_CODES)}: "
                "if they are codes for classes, pass --task classification"
            )
        return Target(values, [], column.units[0] if column.units else "")
    scarce = in_order(values[values.map(values.value_counts()) < 5])
    if scarce:
        note(f"warning: these classes have under 5 rows, and may be typos: {listing(scarce)}")
    return Target(values, in_order(values))


def _refuse_strays(column: Column, task: Task | None, live: Manifest | None) -> None:
    if column.is_nearly_numeric:
        could_classify = not live and not _are_too_many_classes(column.categories(as_text=True))
        alternative = ", or --task classification" if could_classify else ""
        raise stray_problem(column, f"to leave such rows out{alternative}")
    if live:
        raise refused_change("the target holds text now, so the task would be classification")
    if task:
        raise NoskewError(f"{column.strays()}, and a regression needs numbers")


def _has_long_labels(column: Column) -> bool:
    return column.has_long_codes and not _are_too_many_classes(column.categories(as_text=True))


def _are_too_many_classes(values: pd.Series) -> bool:
    return bool(values.nunique() > min(MOST_CLASSES, len(values) / 2))
