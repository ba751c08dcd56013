"""Decides what one column is: numbers, categories, dates, text, or nothing to learn from."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from noskew.preprocessing.columns.record_ids import ID
from noskew.tables.options import command_option
from noskew.training.data import dates, quantities, texts
from noskew.training.data.columns import Column
from noskew.training.data.problems import Problem

_IDENTIFIER = re.compile(
    r"(?i:(?:^|[\s_.-])(?:id|uuid|guid|key|no|nr)\.?$|^id[\s_.-]|^unnamed|^(?:#|index|idx)$)"
    r"|[a-z]I[dD]$"
)

Kind = Literal["number", "category", "date", "text", "unused"]


@dataclass(frozen=True)
class Decision:
    kind: Kind
    reason: str = ""


def decide(column: Column, distinct_rows: int) -> Decision:
    if column.name == ID:
        return Decision("unused", "it is the record's id")
    if not column.filled:
        return Decision("unused", "it is empty")
    if not column.name:
        return Decision("unused", "it has no name, like a row number")
    values = column.categories()
    counts = values.value_counts()
    if len(counts) == 1 and column.filled == len(values):
        return Decision("unused", "it is constant")
    unique_share = len(counts) / min(distinct_rows, column.filled)
    is_named_id = bool(_IDENTIFIER.search(column.name)) and column.name.lower() != "no"
    if not is_named_id and dates.holds_dates(column):
        return Decision("date") if len(counts) > 1 else Decision("unused", "it has one date")
    if column.is_numeric:
        if _are_identifiers(counts.index.to_numpy(), unique_share, is_named_id):
            return Decision("unused", "it is an identifier or a row number")
        return Decision("number")
    if is_named_id and unique_share > 0.5:
        return Decision("unused", "it is an identifier")
    if quantities.find_units(column):
        return Decision("number")
    if column.has_strays and column.is_nearly_numeric:
        others = "--categorical to read it all as categories, or --drop"
        raise stray_problem(column, f"to count such cells as missing values, {others}")
    variety = f"{len(counts):,} different values in {column.filled:,} rows"
    if texts.are_identifiers(counts, unique_share):
        return Decision("unused", f"it has {variety}, like an identifier")
    if texts.are_texts(counts) and not column.has_padded_codes:
        return Decision("text", variety)
    reason = "it has codes with leading zeros" if column.has_padded_codes else "it holds text"
    return Decision("category", reason)


def stray_problem(column: Column, purpose: str) -> Problem:
    """The refusal of strays among numbers. `purpose` says what --numeric would do to them."""
    if column.is_ambiguous:  # which names --decimal, and which --numeric does not settle
        return Problem(column.strays())
    option = command_option("numeric", column.name)
    return Problem(f"{column.strays()}. Fix the file, or pass {option} {purpose}", option)


def _are_identifiers(distinct: np.ndarray, unique_share: float, is_named_id: bool) -> bool:
    if len(distinct) < 2 or (distinct != distinct.round()).any():
        return False
    lowest, highest = int(distinct.min()), int(distinct.max())
    are_years = lowest >= 1700 and highest <= 2100
    count_up = highest - lowest < 1.2 * len(distinct) and not are_years
    are_long = lowest >= 1e8 and len(str(lowest)) == len(str(highest))
    return (is_named_id and unique_share > 0.9) or (unique_share > 0.99 and (count_up or are_long))
