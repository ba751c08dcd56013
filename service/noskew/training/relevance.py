"""How much each column says about the target by itself."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

_ROWS = 4000


def unexplained(frame: pd.DataFrame, truth: np.ndarray, classifies: bool) -> dict[str, float]:
    """The share of the classes' or ranks' variance that a tree on one column leaves. It is too small to memorise."""
    rows = np.random.default_rng(0).permutation(len(frame))[:_ROWS]
    goal = np.eye(truth.max() + 1)[truth[rows]] if classifies else pd.Series(truth[rows]).rank().to_numpy()
    tree = DecisionTreeRegressor(min_samples_leaf=5, max_leaf_nodes=min(100, 2 + len(rows) // 30), random_state=0)
    shares = {}
    for name, column in frame.iloc[rows].items():
        numbers = column if pd.api.types.is_numeric_dtype(column) else pd.Series(column.factorize()[0])
        inputs = numbers.rank(method="dense").to_numpy()[:, None]
        left = ((tree.fit(inputs, goal).predict(inputs).reshape(goal.shape) - goal) ** 2).mean()
        shares[str(name)] = float(left / max(goal.var(axis=0).mean(), 1e-12))
    return shares
