"""Finds the columns that may name an entity with several rows, such as a patient."""

import re

import numpy as np
import pandas as pd

_NAMES_AN_ENTITY = re.compile(
    r"(?i:subject|patient|participant|person|user|customer|client|member|student|speaker|player"
    r"|employee|account|device|machine|serial|store|(?:^|[\s_.-])(?:id|uuid|key|no|nr|unit)\b|^id_|#)"
    r"|[a-z]I[dD]$"
)
_CODE = re.compile(r"[A-Za-z_#-]*\d[\w-]*")
_FEWEST_NAMED = 8  # entities, if the column's name speaks of them
_FEWEST_UNNAMED = 20
_MOST_CANDIDATES = 3
_COMPARED_COLUMNS = 100
_COMPARED_ROWS = 2000


def candidates(columns: dict[str, pd.Series], target: pd.Series) -> dict[str, pd.Series]:
    """The likeliest first. Whether new ones are harder to predict is for the trainer to measure."""
    codes = {name: pd.factorize(column)[0] for name, column in columns.items()}
    compared = [pd.factorize(target)[0], *codes.values()][:_COMPARED_COLUMNS]
    evidence = {}
    for name, column in columns.items():
        is_named = bool(_NAMES_AN_ENTITY.search(name))
        is_numeric = column.dtype != object
        fewest = _FEWEST_NAMED if is_named else _FEWEST_UNNAMED
        if not _repeats(codes[name], fewest) or (is_numeric and (column.dropna() % 1).any()):
            continue
        # An entity's rows stand together, and share attributes such as a patient's age and sex.
        signs = int(_are_together(codes[name]))
        signs += _attribute_count([x for x in compared if x is not codes[name]], codes[name])
        signs += 0 if is_numeric else 2 * _are_codes(column)
        if is_named or signs >= 2:
            evidence[name] = is_named, signs
    likeliest = sorted(evidence, key=evidence.__getitem__, reverse=True)
    return {name: columns[name] for name in likeliest[:_MOST_CANDIDATES]}


def _repeats(codes: np.ndarray, fewest: int) -> bool:
    """Whether there are enough entities, most rows have one, and none has a third of the rows."""
    counts = np.bincount(codes[codes >= 0])
    if not fewest <= len(counts) <= 0.7 * len(codes):
        return False
    return bool(counts.sum() >= 0.9 * len(codes) and counts.max() < len(codes) / 3)


def _are_codes(column: pd.Series) -> bool:
    """Such as P017."""
    return all(_CODE.fullmatch(str(cell)) for cell in column.dropna().unique()[:200])


def _are_together(codes: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.diff(codes)) <= 1.1 * codes.max())


def _attribute_count(others: list[np.ndarray], entities: np.ndarray) -> int:
    """The columns that vary, but hardly ever between two rows of one entity."""
    _, first_rows, positions = np.unique(entities, return_index=True, return_inverse=True)
    rows = np.arange(0, len(entities), 1 + len(entities) // _COMPARED_ROWS)
    count = 0
    for codes in others:
        between_entities = (codes[rows] != codes[rows[::-1]]).mean()
        within_entities = (codes[rows] != codes[first_rows[positions[rows]]]).mean()
        count += within_entities < 0.02 * between_entities
    return count
