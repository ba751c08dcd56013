"""How much each column says about the target by itself."""

import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeRegressor

_ROWS = 4000


def unexplained(frame: pd.DataFrame, truth: np.ndarray, classifies: bool) -> dict[str, float]:
    """The share of a blind guess's squared error that a small tree on one column leaves, on rows it did not see."""
    rows = np.random.default_rng(0).permutation(len(frame))[:_ROWS]
    half = len(rows) // 2
    wanted = truth[rows]
    goal = np.eye(wanted.max() + 1)[wanted] if classifies else pd.Series(wanted).rank().to_numpy()[:, None]
    blind = max(float(((goal[half:] - goal[:half].mean(axis=0)) ** 2).sum()), 1e-12)
    shares = {}
    for name, column in frame.iloc[rows].items():
        if not pd.api.types.is_numeric_dtype(column):
            column = pd.Series(column.factorize()[0])
        inputs = column.rank(method="dense").to_numpy()[:, None]
        tree = DecisionTreeRegressor(min_samples_leaf=max(3, half // 100), random_state=0).fit(
            inputs[:half], goal[:half]
        )
        shares[str(name)] = (
            float(((tree.predict(inputs[half:]).reshape(goal[half:].shape) - goal[half:]) ** 2).sum()) / blind
        )
    return shares
