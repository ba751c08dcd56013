"""How much each column says about the target."""

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.tree import DecisionTreeRegressor

from noskew.predictor import scores

_SAMPLE_ROWS = 4000
_FOLDS = 3
_CANDIDATES = 12
_COLUMNS_PER_SPLIT = 20


def unexplained_variance(
    frame: pd.DataFrame, truth: np.ndarray, is_classification: bool
) -> dict[str, float]:
    """For each column, the share of the target's variance that a tree on that column leaves.

    The tree is too small to memorise rows.
    """
    ranks, target = _sample(frame, truth, is_classification)
    variance = max(target.var(axis=0).mean(), 1e-12)
    leaves = min(100, 2 + len(target) // 30)
    tree = DecisionTreeRegressor(min_samples_leaf=5, max_leaf_nodes=leaves, random_state=0)
    shares = {}
    for name, column in zip(frame, ranks.T[:, :, None], strict=True):
        predicted = tree.fit(column, target).predict(column).reshape(target.shape)
        shares[str(name)] = float(((predicted - target) ** 2).mean() / variance)
    return shares


def strongest_features(
    frame: pd.DataFrame, truth: np.ndarray, is_classification: bool
) -> list[str]:
    """The columns that matter beyond chance, the strongest first.

    This is permutation importance: how much worse a forest does on held-out rows once the column is
    shuffled. On the rows that it learned from, a column of noise would seem to matter too.
    """
    if frame.empty or len(frame) < 2 * _FOLDS:
        return []
    ranks, target = _sample(frame, truth, is_classification)
    random = np.random.default_rng(0)
    per_split = min(ranks.shape[1], _COLUMNS_PER_SPLIT)
    forest = ExtraTreesRegressor(20, min_samples_leaf=5, max_features=per_split, random_state=0)
    rises = np.zeros(ranks.shape)
    for fold in range(_FOLDS):
        held_out = np.arange(len(ranks)) % _FOLDS == fold
        forest.fit(ranks[~held_out], target[~held_out].squeeze())
        rows, expected = ranks[held_out], target[held_out]
        usual = _squared_errors(forest, rows, expected)
        for column in np.argsort(-forest.feature_importances_)[:_CANDIDATES]:
            shuffled = rows.copy()
            shuffled[:, column] = random.permutation(rows[:, column])
            rises[held_out, column] = _squared_errors(forest, shuffled, expected) - usual
    importance = rises.mean(axis=0)
    return [
        str(frame.columns[column])
        for column in np.argsort(-importance)
        if importance[column] > 2.5 * scores.standard_error(rises[:, column])
    ]


def _squared_errors(
    forest: ExtraTreesRegressor, rows: np.ndarray, target: np.ndarray
) -> np.ndarray:
    errors: np.ndarray = ((forest.predict(rows).reshape(target.shape) - target) ** 2).sum(axis=1)
    return errors


def _sample(
    frame: pd.DataFrame, truth: np.ndarray, is_classification: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Some rows as ranks, with 0 for a missing number, and their target as ranks or one-hot."""
    rows = np.random.default_rng(0).permutation(len(frame))[:_SAMPLE_ROWS]
    ranks = np.zeros((len(rows), frame.shape[1]))
    for place, (_, column) in enumerate(frame.iloc[rows].items()):
        is_numeric = pd.api.types.is_numeric_dtype(column)
        numbers = column if is_numeric else pd.Series(column.factorize()[0])
        ranks[:, place] = numbers.rank(method="dense").fillna(0)
    if is_classification:
        return ranks, np.eye(truth.max() + 1)[truth[rows]]
    return ranks, pd.Series(truth[rows]).rank().to_numpy()[:, None]
