"""The scale on which a regression's target is learned."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.stats import skew

from noskew.training.evaluation import Numbers


@dataclass(frozen=True)
class TargetScale:
    """(target - center) / spread, after log(target + offset) if there is an `offset`."""

    center: float
    spread: float
    offset: float | None = None

    @classmethod
    def fit(cls, truth: Numbers) -> Self:
        """A skewed target that is never negative, as prices and counts are, gets the logarithm."""
        offset = None
        if truth.min() >= 0 and np.ptp(truth) and skew(truth) > 1:
            offset = 0.1 * float(np.median(truth[truth > 0]))
            truth = np.log(truth + offset)
        center = float(np.median(truth))
        robust_std = 1.25 * float(np.abs(truth - center).mean())
        return cls(center, robust_std or 1.0, offset)

    def to_network(self, truth: Numbers) -> Numbers:
        if self.offset is not None:
            truth = np.log(truth.clip(0) + self.offset)
        return (truth - self.center) / self.spread

    def to_target(self, outputs: Numbers) -> Numbers:
        values = outputs * self.spread + self.center
        return values if self.offset is None else np.exp(values) - self.offset
