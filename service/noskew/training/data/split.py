"""Splits rows into training and test rows by a hash, so that a row keeps its side for good."""

import hashlib
import math
from collections import Counter

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.schema import category_key, name_key
from noskew.training.data.levels import RARE

_TEST_SHARE = 5  # one row in this many


def is_test_row(hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
    is_test: NDArray[np.bool_] = hashes % _TEST_SHARE == 0
    return is_test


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
