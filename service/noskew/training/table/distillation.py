"""Distillation: a network on a small table also learns from synthetic rows that trees label."""

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor, GradientBoostingRegressor
from sklearn.neighbors import NearestNeighbors

from noskew.preprocessing.batch import Tensor
from noskew.training.evaluation import Numbers
from noskew.training.table.training_loop import Examples

_SYNTHETIC_PER_REAL_ROW = 30
_NEIGHBOURS = 8


def with_synthetic_rows(
    inputs: Tensor, targets: Numbers, trains_on: NDArray[np.bool_], seed: int
) -> Examples:
    """Each member gets synthetic rows of its own, made only from the rows that it trains on.

    The real rows come first, and are repeated to stay twice as common as a member's synthetic ones.
    """
    count = _SYNTHETIC_PER_REAL_ROW * len(targets)
    copies = 2 * _SYNTHETIC_PER_REAL_ROW
    all_inputs = [inputs] * copies
    all_targets = [targets] * copies
    for own_rows in trains_on:
        synthetic = _between_neighbours(inputs[own_rows], count, seed)
        labels = _label_with_trees(inputs[own_rows], targets[own_rows, 0], synthetic, seed)
        all_inputs.append(synthetic.astype(np.float32))
        all_targets.append(labels[:, None])
    owns_synthetic = np.eye(len(trains_on), dtype=np.bool_).repeat(count, axis=1)
    return Examples(
        np.vstack(all_inputs),
        np.vstack(all_targets).astype(np.float32),
        np.hstack([np.tile(trains_on, copies), owns_synthetic]),
    )


def _between_neighbours(inputs: Tensor, count: int, seed: int) -> Numbers:
    """Rows that each lie between a real one and one of its nearest neighbours, with some noise."""
    random = np.random.default_rng(seed)
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(inputs)
    neighbours = search.kneighbors(return_distance=False)
    rows = random.integers(len(inputs), size=count)
    near = inputs[neighbours[rows, random.integers(_NEIGHBOURS, size=count)]]
    between = near + (inputs[rows] - near) * random.random(near.shape)
    synthetic: Numbers = between + random.normal(0, 0.1, near.shape)
    return synthetic


def _label_with_trees(inputs: Tensor, targets: Numbers, synthetic: Numbers, seed: int) -> Numbers:
    forest = ExtraTreesRegressor(100, max_features=0.6, random_state=seed)
    boosting = GradientBoostingRegressor(
        n_estimators=400,
        learning_rate=0.04,
        max_depth=4,
        subsample=0.5,
        max_features=0.4,
        random_state=seed,
    )
    predictions = [trees.fit(inputs, targets).predict(synthetic) for trees in (forest, boosting)]
    labels: Numbers = np.mean(predictions, axis=0)
    return labels
