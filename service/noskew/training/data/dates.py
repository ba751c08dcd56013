"""Finds columns of dates, and settles how each is written."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import islice
from weakref import WeakKeyDictionary

from noskew.errors import shown
from noskew.preprocessing.columns.date import DateFormat, UnixUnit, is_missing_date
from noskew.tables.dates import DAY, Order, WrittenDate, iso_text
from noskew.tables.options import command_option
from noskew.tables.table import Cell
from noskew.training.data.columns import Column
from noskew.training.data.problems import Problem

Dates = Mapping[Cell, WrittenDate]

_SAMPLE_CELLS = 200
_NAMES_A_TIME = re.compile(r"(?i:date|time_?stamp|epoch|unix|(?:^|[\s_.-])(?:time|ts|at|dt)$)")
_RECENT_SECONDS = 9.4e8, 2.3e9  # from 2000 to 2042
_FIRST_COMPACT_DATE = 1900_01_01
_PARSED: WeakKeyDictionary[Column, dict[UnixUnit | None, Dates]] = WeakKeyDictionary()
_DOTTED = re.compile(r"\s*\d\d?\. ?\d\d?\.")


def holds_dates(column: Column) -> bool:
    """Nine in ten rows must be dates, and all of them if the cells are numbers."""
    if column.is_numeric and _NAMES_A_TIME.search(column.name) and _unix_unit(column):
        return True
    if column.is_numeric and not column.numbers().median() >= _FIRST_COMPACT_DATE:
        return False
    sample = list(islice(column.cell_counts, _SAMPLE_CELLS))
    if sum(DateFormat().parse(cell) is not None for cell in sample) <= len(sample) / 2:
        return False
    counts = column.cell_counts
    date_rows = sum(counts[cell] for cell in parse_all(column))
    rows = sum(count for cell, count in counts.items() if not is_missing_date(str(cell)))
    return date_rows >= (0.99 if column.is_numeric else 0.9) * rows


def parse_all(column: Column, unix: UnixUnit | None = None) -> Dates:
    known = _PARSED.setdefault(column, {})
    if unix not in known:
        parsed = map(DateFormat(unix=unix).parse, column.cell_counts)
        pairs = zip(column.cell_counts, parsed, strict=True)
        known[unix] = {cell: written for cell, written in pairs if written}
    return known[unix]


def _unix_unit(column: Column) -> UnixUnit | None:
    numbers = column.numbers().dropna()
    low, high = _RECENT_SECONDS
    if len(numbers) and numbers.between(low, high).all():
        return "seconds"
    return "milliseconds" if len(numbers) and (numbers / 1000).between(low, high).all() else None


def settle(
    column: Column, live: DateFormat | None, file_orders: Collection[Order]
) -> tuple[DateFormat, Dates]:
    """`file_orders` are those that the file's columns show by themselves."""
    unix = live.unix if live else None
    dates = parse_all(column, unix)
    if len(dates) < len(column.cell_counts) / 2 and _unix_unit(column):
        unix = _unix_unit(column)
        dates = parse_all(column, unix)
    # Where many cells have no day, the time of day is all that the cells have in common.
    counts = column.cell_counts
    has_day = sum(counts[cell] for cell in dates if not dates[cell].has_day) < 0.1 * column.filled
    dates = {cell: each for cell, each in dates.items() if each.has_day or not has_day}
    order = own_order(column, dates) if has_day else None
    ambiguous = [cell for cell, each in dates.items() if has_day and each.is_ambiguous]
    if order is None and ambiguous:
        order = _order_from_outside(column, dates, live, file_orders)
    if order is None and ambiguous:
        raise _problem(
            column,
            f"{column.where(ambiguous[0])} in column {shown(column.name)} may have its day or its "
            "month first, and no other cell shows which",
        )
    zones = sorted({each.zone for each in dates.values()})
    if live:  # clients write as they did
        order = order or live.order
    return DateFormat(order, zones if any(zones) else [], has_day, unix), dates


def own_order(column: Column, dates: Dates) -> Order | None:
    """The order that cells such as `25/03/2024` show. Cells that show both are a problem."""
    fitting = Counter(order for each in dates.values() for order in each.values)
    open_cells = [each for each in dates.values() if len(each.values) < 3 or each.is_ambiguous]
    if not open_cells:
        return None
    best = [order for order, count in fitting.items() if count == max(fitting.values())]
    if "ymd" in best and len(best) > 1:
        # 31/01/12 fits year, month, day too, but then the days spread the dates over 30 years.
        spans = {order: _span(dates, order) for order in best}
        is_narrowest = all(spans["ymd"] < spans[other] / 2 for other in best if other != "ymd")
        best = ["ymd"] if is_narrowest else [order for order in best if order != "ymd"]
    order = best[0]
    against = [cell for cell, each in dates.items() if order not in each.values]
    rival: Order = "mdy" if order == "dmy" else "dmy"
    proofs = [cell for cell, each in dates.items() if rival not in each.values]
    proofs = [cell for cell in proofs if order in dates[cell].values]
    if proofs and len(against) > 0.02 * len(proofs):
        raise _problem(
            column,
            f"the column {shown(column.name)} has its days and months in two orders, as in "
            f"{column.where(proofs[0])} and {column.where(against[0])}",
        )
    _refuse_half_converted(column, dates)
    return order if len(best) == 1 else None


def _span(dates: Dates, order: Order) -> float:
    seconds = [each.values[order] for each in dates.values() if order in each.values]
    return max(seconds) - min(seconds)


def _day_of_month(seconds: float) -> int:
    return int(iso_text(seconds)[8:10])


def _refuse_half_converted(column: Column, dates: Dates) -> None:
    """A spreadsheet in another order turns 03/04/2024 into a wrong date, and leaves 25/04/2024."""
    if any(each.is_ambiguous for each in dates.values()):
        return
    fixed = {cell: each.values["ymd"] for cell, each in dates.items() if len(each.values) == 3}
    days = {seconds // DAY * DAY for seconds in fixed.values()}
    as_text = [cell for cell in dates if cell not in fixed]
    parts = [iso_text(day).split("-") for day in days]
    swappable = sum(month != day for _, month, day in parts)
    if swappable >= 10 and len(as_text) >= 10 and max(map(_day_of_month, days)) <= 12:
        raise _problem(
            column,
            f"a spreadsheet seems to have swapped day and month in column {shown(column.name)}: "
            f"it made dates of the first twelve days, as in {column.where(next(iter(fixed)))}, "
            f"and left the others, as in {column.where(as_text[0])}",
        )


def _order_from_outside(
    column: Column, dates: Dates, live: DateFormat | None, file_orders: Collection[Order]
) -> Order | None:
    if len(file_orders) == 1:
        return next(iter(file_orders))
    if live and live.order:
        return live.order
    if all(_DOTTED.match(str(cell)) for cell, each in dates.items() if each.is_ambiguous):
        return "dmy"  # no country writes the month first with points
    for order in ("dmy", "mdy"):
        days = {each.values[order] for each in dates.values() if order in each.values}
        if len(days) > 12 and set(map(_day_of_month, days)) == {1}:
            return order  # the first of each month, and not the first days of each January
    return None


def _problem(column: Column, cause: str) -> Problem:
    option = command_option("drop", column.name)
    return Problem(f"{cause}. Write its dates as 2024-12-31, or pass {option}", option)
