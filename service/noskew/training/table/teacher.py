"""Made-up rows that trees have labelled, from which a network on a small table learns what trees see."""

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.neighbors import NearestNeighbors

from noskew.training.evaluation import Numbers
from noskew.training.table.committee import Array


def taught_rows(inputs: Array, truth: Numbers, count: int, seed: int) -> tuple[Array, Numbers]:
    """Each row lies between a real one and one of its nearest neighbours."""
    random = np.random.default_rng(seed)
    neighbours = NearestNeighbors(n_neighbors=8).fit(inputs).kneighbors(return_distance=False)
    rows = random.integers(len(inputs), size=count)
    near = inputs[neighbours[rows, random.integers(8, size=count)]]
    made = near + (inputs[rows] - near) * random.random(near.shape) + random.normal(0, 0.1, near.shape)
    teachers = (
        ExtraTreesRegressor(100, max_features=0.6, random_state=seed),
        GradientBoostingRegressor(
            n_estimators=400, learning_rate=0.04, max_depth=4, subsample=0.5, max_features=0.4, random_state=seed
        ),
    )
    return made.astype(np.float32), np.mean([each.fit(inputs, truth).predict(made) for each in teachers], axis=0)
