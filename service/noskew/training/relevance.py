"""How much each column says about the target by itself."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

_SAMPLE_ROWS = 4000


def unexplained_variance(
    frame: pd.DataFrame, truth: np.ndarray, is_classification: bool
) -> dict[str, float]:
    """For each column, the share of the target's variance that a tree on that column leaves.

    The target is taken as one-hot classes, or as ranks. The tree is too small to memorise rows.
    """
    rows = np.random.default_rng(0).permutation(len(frame))[:_SAMPLE_ROWS]
    class_count = truth.max() + 1
    truth = truth[rows]
    target = np.eye(class_count)[truth] if is_classification else pd.Series(truth).rank().to_numpy()
    variance = max(target.var(axis=0).mean(), 1e-12)
    leaves = min(100, 2 + len(rows) // 30)
    tree = DecisionTreeRegressor(min_samples_leaf=5, max_leaf_nodes=leaves, random_state=0)
    shares = {}
    for name, column in frame.iloc[rows].items():
        is_numeric = pd.api.types.is_numeric_dtype(column)
        numbers = column if is_numeric else pd.Series(column.factorize()[0])
        ranks = numbers.rank(method="dense").to_numpy()[:, None]
        predicted = tree.fit(ranks, target).predict(ranks).reshape(target.shape)
        shares[str(name)] = float(((predicted - target) ** 2).mean() / variance)
    return shares
