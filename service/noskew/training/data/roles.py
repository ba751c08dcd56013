"""The columns that say how rows are used: `--weight`, `--time` and `--group`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.artifact.manifest import Manifest, Split
from noskew.errors import NoskewError, shown
from noskew.tables.dates import iso_text
from noskew.tables.options import command_option
from noskew.training.data import dates, fields, split, timeline
from noskew.training.data.columns import Column
from noskew.training.data.decisions import Decision
from noskew.training.data.options import TrainOptions
from noskew.training.data.sources import Source, place_of
from noskew.training.data.target import FEWEST_ROWS

NONE = "none"
PREDICTS = {
    "mean": "it predicts the mean, so that totals add up; --predict median gives a typical value",
    "median": "it predicts the median, a typical value; --predict mean makes totals add up",
}


def with_live_choices(
    options: TrainOptions, live: Manifest | None, names: Sequence[str], note: Callable[[str], None]
) -> TrainOptions:
    """A retrain keeps what the live version was told, unless it is told otherwise."""
    if live is None:
        return options
    if live.task == "regression" and not options.predict:
        # Formats 1 and 2 do not say, and `noskew train` then predicted the median.
        options = replace(options, predict=live.predicts or ("median" if live.format < 3 else None))
    kept = dict(live.split.asked) if live.split else {}
    if live.weight and live.weight not in options.drop:
        kept["weight"] = live.weight
    for option, name in kept.items():
        if getattr(options, option) is not None:
            continue
        if name == NONE or place_of(name, names) is not None:
            options = replace(options, **{option: name})  # type: ignore[arg-type]
            note(f"{command_option(option, name)} is kept from the live version")
        else:
            note(
                f"warning: the file lacks {shown(name)}, the live version's --{option}, so this "
                f"version has none; add that column, or name another with --{option}"
            )
    return options


def read_weights(source: Source, place: int, rows: NDArray[np.intp]) -> NDArray[np.float64]:
    """One for each of the rows. Each must be a number, and not negative."""
    column = Column(source, place, rows)
    if column.has_strays:
        raise NoskewError(f"{column.strays()}, so it cannot be a weight")
    weights: NDArray[np.float64] = column.numbers().to_numpy()
    bad = np.flatnonzero(~(weights >= 0))
    if len(bad):
        where = f"{source.unit} {source.positions[rows[bad[0]]]}"
        fault = "is missing" if np.isnan(weights[bad[0]]) else f"is negative ({weights[bad[0]]:g})"
        more = f", and {len(bad) - 1:,} more are missing or negative" if len(bad) > 1 else ""
        raise NoskewError(f"{where}: the weight in column {shown(column.name)} {fault}{more}")
    if not weights.any():
        raise NoskewError(f"every weight in column {shown(column.name)} is 0")
    return weights


def choose_split(
    frame: pd.DataFrame,
    target: pd.Series,
    date_names: list[str],
    named: Mapping[str, Column],
    options: TrainOptions,
) -> tuple[split.Sides, Split, str]:
    """The sides, their entry in the manifest, and how they were chosen, in words.

    `named` has the columns that the options `time` and `group` name.
    """
    hashes = split.row_hashes(frame, target)
    sides, chosen, how = _split(frame, target, date_names, named, options, hashes)
    if not len(sides.test) or len(np.unique(hashes[sides.train])) < FEWEST_ROWS // 2:
        count = len(np.unique(hashes))
        raise NoskewError(f"the file has only {count} different rows: too few to train and test on")
    return sides, chosen, how


def _split(
    frame: pd.DataFrame,
    target: pd.Series,
    date_names: list[str],
    named: Mapping[str, Column],
    options: TrainOptions,
    hashes: NDArray[np.uint64],
) -> tuple[split.Sides, Split, str]:
    asked = {option: getattr(options, option) for option in ("time", "group")}
    asked = {option: name for option, name in asked.items() if name}
    time = named["time"].name if "time" in named else None
    times = None
    if time is not None:
        times = frame[time] if time in date_names else _read_times(named["time"])
    if "group" in named:
        column = named["group"]
        sides = split.by_group(column.categories(column.has_codes), times, hashes)
        latest = "" if time is None else f", and those that start last by {shown(time)} test"
        how = f"with no {shown(column.name)} on both sides{latest}"
        return sides, Split("group", time, column.name, asked), how
    if not options.time:
        time = timeline.ordering_date(frame[date_names])
        times = None if time is None else frame[time]
    if times is not None:
        sides = split.by_time(times, hashes)
        is_usable = target.iloc[sides.train].nunique() > 1 and len(sides.test) < len(sides.train)
        if options.time or is_usable:
            first = times.iloc[sides.test[0]]
            is_date = time in date_names or dates.holds_dates(named["time"])
            start = iso_text(first) if is_date else f"{first:.10g}"
            how = f"the latest by {shown(time)}, from {start}; --time none tests on random rows"
            return sides, Split("time", time, None, asked), how
    return split.by_hash(hashes), Split("random", asked=asked), "by a hash of each row"


def _read_times(column: Column) -> pd.Series:
    """Dates, or numbers such as a year or a week's number."""
    if dates.holds_dates(column):
        return fields.read_field(column, Decision("date"), None, set()).columns[0]
    if column.has_strays:
        raise NoskewError(f"{column.strays()}, and --time needs dates or numbers")
    return column.numbers()
