"""The interval around each of a regression's predictions."""

import numpy as np

from noskew.artifact.manifest import Interval
from noskew.preprocessing.batch import Tensor


@np.errstate(over="ignore", invalid="ignore")  # the caller refuses what is not finite
def bounds(outputs: Tensor, spread: list[Tensor], interval: Interval) -> Tensor:
    """[rows, 2]. `spread` has the graph's outputs after the first."""
    reach = spread[0] * interval.radius if spread else interval.radius
    lower = outputs - reach
    if interval.floor is not None:
        np.maximum(lower, np.minimum(outputs, interval.floor), out=lower)
    return np.concatenate((lower, outputs + reach), axis=1)
