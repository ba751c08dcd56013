"""Splits rows into training and test rows, so that the test rows resemble those to come."""

import hashlib
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.errors import NoskewError, shown
from noskew.schema import category_key, name_key
from noskew.training.data.levels import RARE

_TEST_SHARE = 5  # one row in this many
_PERIODS = 40  # runs of time that share a fold, so that no row is learned from its neighbours
_FEWEST_PERIODS = 8


@dataclass(frozen=True)
class Sides:
    train: NDArray[np.intp]
    test: NDArray[np.intp]  # by time, from the earliest
    groups: NDArray[np.uint64]  # rows with equal numbers share a fold


def by_hash(hashes: NDArray[np.uint64]) -> Sides:
    """A row keeps its side for good, and its copies share it."""
    is_test = hashes % _TEST_SHARE == 0
    return Sides(np.flatnonzero(~is_test), np.flatnonzero(is_test), hashes)


def by_time(times: pd.Series, hashes: NDArray[np.uint64]) -> Sides:
    """The latest rows test. Rows of one time share a side, and those without one train."""
    counts = times.value_counts().sort_index()
    if len(counts) < 2:
        raise NoskewError(f"--time needs a column of several times, and {shown(times.name)} is not")
    rows_from = counts[::-1].cumsum()[::-1].iloc[1:]
    first_tested = (rows_from - len(times) / _TEST_SHARE).abs().idxmin()
    is_test = (times >= first_tested).to_numpy()
    test = np.flatnonzero(is_test)
    test = test[np.argsort(times.to_numpy()[test], kind="stable")]
    periods = (times.rank(method="min", pct=True) * _PERIODS).fillna(0).to_numpy().astype(np.uint64)
    has_periods = len(np.unique(periods[~is_test])) >= _FEWEST_PERIODS
    return Sides(np.flatnonzero(~is_test), test, periods if has_periods else hashes)


def by_group(ids: pd.Series, times: pd.Series | None, hashes: NDArray[np.uint64]) -> Sides:
    """A fifth of the entities test, by a hash of their ids, or those whose rows start last."""
    of_id = {each: _digest(category_key(str(each)).encode(errors="replace")) for each in set(ids)}
    groups = np.where(ids.isna(), hashes, ids.map(of_id).fillna(0).astype(np.uint64))
    starts = pd.Series(0 if times is None else times, ids.index).groupby(groups).min()
    if len(starts) < _TEST_SHARE:
        found = f"{shown(ids.name)} has {len(starts)}"
        raise NoskewError(f"--group needs at least {_TEST_SHARE} different values, and {found}")
    in_order = starts.sort_values(kind="stable", na_position="first").index
    is_test = np.isin(groups, in_order[-round(len(starts) / _TEST_SHARE) :])
    return Sides(np.flatnonzero(~is_test), np.flatnonzero(is_test), groups)


def row_hashes(frame: pd.DataFrame, target: pd.Series) -> NDArray[np.uint64]:
    """A number for each row that depends on its values, not on spelling or column order."""
    columns = [*(frame[name] for name in sorted(frame, key=name_key)), target]
    matrix = np.column_stack(list(map(_as_numbers, columns))).astype("<f4")
    matrix = np.nan_to_num(matrix, nan=np.inf, posinf=np.inf, neginf=-np.inf)
    rows = [row.tobytes() for row in matrix]
    # Where the fields allow few combinations, equal rows are separate events, not copies. Keeping
    # them together would hide whole combinations from training, so each is numbered.
    if math.prod(frame.nunique(dropna=False).tolist()) * RARE <= len(frame):
        seen: Counter[bytes] = Counter()
        for at, row in enumerate(rows):
            seen[row] += 1
            rows[at] = b"%b%d" % (row, seen[row])
    return np.array(list(map(_digest, rows)), np.uint64)


def _as_numbers(column: pd.Series) -> pd.Series:
    if column.dtype != object:
        return column
    levels = column.dropna().unique()
    return column.map({x: _digest(category_key(x).encode(errors="replace")) for x in levels})


def _digest(data: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(data, digest_size=6).digest())
