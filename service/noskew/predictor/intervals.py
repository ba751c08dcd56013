"""The interval around each of a regression's predictions."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from noskew.artifact.manifest import Interval
from noskew.preprocessing.batch import Tensor, Values

_TINY = np.float32(1e-30)


@np.errstate(over="ignore", invalid="ignore")  # the caller refuses what is not finite
def bounds(outputs: Tensor, spread: list[Tensor], interval: Interval) -> Tensor:
    """[rows, 2]. `spread` has the graph's outputs after the first."""
    if interval.knots:
        knots, reaches = _reaches(interval)
        both = np.interp(outputs, knots, reaches).view(np.float64).astype(np.float32)
        if spread:
            both *= spread[0]
        if interval.logarithmic:
            down, size = both[:, :1], np.maximum(outputs, _TINY)
            np.multiply(np.expm1(down / size), size, out=down)
        both += outputs
    else:
        reach = spread[0] * interval.radius if spread else interval.radius
        both = np.concatenate((outputs - reach, outputs + reach), axis=1)
    if interval.floor is not None:
        lower = both[:, :1]
        np.maximum(lower, np.minimum(outputs, interval.floor), out=lower)
    return both


@lru_cache(1024)
def _reaches(interval: Interval) -> tuple[Values, NDArray[np.complex128]]:
    """The way down and the way up are one complex number, so that one call interpolates both."""
    reaches = 1j * np.array(interval.above) - np.array(interval.below)
    return np.array(interval.knots), interval.radius * reaches
