"""Reads a column as what it was decided to be, and says how."""

import math
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np
import pandas as pd

from noskew.errors import NoskewError, listing, shown
from noskew.preprocessing.columns.base import UnusualCell
from noskew.preprocessing.columns.date import ORDER_NAMES, DateFormat, is_missing_date
from noskew.preprocessing.columns.parts import part_name
from noskew.preprocessing.columns.record_ids import ID
from noskew.preprocessing.columns.text import MAX_CHARACTERS, as_text
from noskew.schema import Feature
from noskew.tables.dates import Order, iso_text
from noskew.tables.table import Cell
from noskew.training.data import dates, quantities, retraining
from noskew.training.data.columns import Column
from noskew.training.data.decisions import Decision, stray_problem
from noskew.training.data.levels import RARE
from noskew.training.data.problems import Problem


@dataclass(frozen=True)
class Field:
    columns: list[pd.Series]  # its values, and then a column for each of its less common units
    details: list[str | None]  # for the user
    missing_words: list[str] = field(default_factory=list)
    notation: Feature | None = None

    @property
    def name(self) -> str:
        return str(self.columns[0].name)


def date_orders(columns: list[Column]) -> set[Order]:
    """The orders that several columns of dates show by themselves."""
    orders = set()
    for column in columns if len(columns) > 1 else ():
        with suppress(Problem):  # which is raised when the column is read
            orders.add(dates.own_order(column, dates.parse_all(column)))
    return {order for order in orders if order}


def read_field(
    column: Column, decision: Decision, live: Feature | None, orders: set[Order]
) -> Field:
    if column.name == ID and not live:
        raise NoskewError(f"{shown(ID)} is the record's id, and never a field: rename the column")
    if decision.kind == "date":
        found = _dates(column, decision, live, orders)
    elif decision.kind == "text":
        found = _texts(column, decision)
    elif decision.kind == "number" or (live and retraining.holds_numbers(live)):
        found = _numbers(column, decision, live)
    else:
        values = column.categories(live is not None or column.has_codes)
        is_text = values.dtype == object
        found = _of_words(column, values, decision) if is_text else _of_numbers(column, decision)
    if found.columns[0].isna().all():
        raise NoskewError(f"the column {shown(column.name)} holds no {decision.kind}")
    return found


def _of_words(column: Column, values: pd.Series, decision: Decision) -> Field:
    return Field([values], [*_describe(column, values, decision), column.merges()])


def _numbers(column: Column, decision: Decision, live: Feature | None) -> Field:
    is_asked = decision.reason == "as asked"
    if live:
        units = retraining.kept_units(column.name, live.units, column)
    else:
        units = quantities.find_units(column, is_asked)
    if units and decision.kind == "number":
        was_numbers = column.word_rows <= column.filled / 2 and column.is_nearly_numeric
        column = column.reread(partial(quantities.read_units, units=units))
        if was_numbers and column.has_strays and not decision.reason:
            raise stray_problem(column, "to count such cells as missing values, or --drop")
    if column.is_ambiguous:
        raise Problem(column.strays())
    return _of_numbers(column, decision)


def _of_numbers(column: Column, decision: Decision) -> Field:
    values = column.numbers()
    details = [*_describe(column, values, decision), column.number_note]
    strays = [*column.stray_cells, *column.words_of_all_rows] if column.has_strays else []
    words = list(dict.fromkeys([*column.placeholders, *strays]))
    if words:
        details.append(f"missing values include {listing(words, 5)}")
    if not column.units:
        return Field([values], details, sorted(words))
    parts = [f"in {unit or 'no unit'}" for unit in column.units[1:]]
    indicators = [
        pd.Series(column.has_unit(place), name=part_name(column.name, part))
        for place, part in enumerate(parts, 1)
    ]
    mark = column.number_format.mark
    notation = Feature(column.name, "number", units=column.units, decimal=mark, parts=parts)
    return Field([values, *indicators], details, _without_digits(words), notation)


def _without_digits(words: list[str]) -> list[str]:
    """Only these stand for a missing value in scoring. A number in another unit is refused."""
    return sorted(word for word in words if not any(map(str.isdigit, word)))


def _dates(column: Column, decision: Decision, live: Feature | None, orders: set[Order]) -> Field:
    live_format = msgspec.convert(live.notation, DateFormat) if live else None
    date_format, written = dates.settle(column, live_format, orders)
    if live_format and live_format.order not in (None, date_format.order):
        raise retraining.refused_change(f"the order of {shown(column.name)} would change")
    strays = []

    def seconds(cell: Cell) -> float:
        with suppress(KeyError, UnusualCell):
            return date_format.seconds(written[cell])
        if not is_missing_date(str(cell)):
            strays.append(str(cell).strip())
        return math.nan

    values = column.mapped(seconds, float)
    kind = "dates" if date_format.has_day else "times of day"
    zones = list(filter(None, date_format.zones))
    details = [
        f"{kind} ({decision.reason})" if decision.reason else kind,
        f"read as {ORDER_NAMES[date_format.order]}" if date_format.order else None,
        f"read as {date_format.unix} since 1970" if date_format.unix else None,
        f"read on the clock of their own zone ({listing(zones, 5)})" if zones else None,
        f"missing values include {listing(strays, 5)}" if strays else None,
    ]
    if date_format.has_day and values.notna().any():
        details.insert(1, f"from {iso_text(values.min())} to {iso_text(values.max())}")
    notation = Feature(column.name, "date", notation=msgspec.to_builtins(date_format))
    return Field([values], details, _without_digits(strays), notation)


def _texts(column: Column, decision: Decision) -> Field:
    values = column.mapped(lambda cell: as_text(cell) or np.nan, object)
    too_long = sum(len(text) > MAX_CHARACTERS for text in values.dropna())
    details: list[str | None] = [f"text ({decision.reason})"]
    if too_long:
        values = values.map(lambda text: text[:MAX_CHARACTERS].strip(), na_action="ignore")
        values = values.astype(object)
        limit = f"{MAX_CHARACTERS:,} characters"
        details.append(f"{too_long:,} cells are cut to {limit}, and scoring refuses such cells")
    return Field([values], details)


def _describe(column: Column, values: pd.Series, decision: Decision) -> list[str | None]:
    gaps = int(values.isna().sum())
    if decision.kind == "number":
        kind = (
            f"numbers in {listing(filter(None, column.units))}" if any(column.units) else "numbers"
        )
        return [
            f"{kind} ({decision.reason})" if decision.reason else kind,
            "skewed, so the network bins it by quantile" if abs(values.skew()) > 2 else None,
            f"{gaps:,} missing values are filled with the median" if gaps else None,
        ]
    counts = values.value_counts()
    rare = int((counts < RARE).sum())
    return [
        f"{len(counts)} categories ({decision.reason})",
        f"{rare} with under {RARE} rows share an 'other' bucket" if rare else None,
        f"{gaps:,} missing values are a level of their own" if gaps else None,
    ]
