"""The scale on which a regression's target is learned."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from noskew.training.evaluation import Numbers
from noskew.training.objective import Objective


@dataclass(frozen=True)
class TargetScale:
    """(target - center) / spread, after log(target + offset) if there is an `offset`."""

    center: float
    spread: float
    offset: float | None = None

    @classmethod
    def fit(cls, truth: Numbers, objective: Objective) -> Self:
        if objective.power:
            return cls(0.0, float(truth.mean()))
        if objective.loss == "squared error":
            return cls(float(truth.mean()), float(truth.std()) or 1.0)
        if objective.offset is not None:
            truth = np.log(truth + objective.offset)
        center = float(np.median(truth))
        robust_std = 1.25 * float(np.abs(truth - center).mean())
        return cls(center, robust_std or 1.0, objective.offset)

    def to_network(self, truth: Numbers) -> Numbers:
        if self.offset is not None:
            truth = np.log(truth.clip(0) + self.offset)
        return (truth - self.center) / self.spread

    def to_target(self, outputs: Numbers) -> Numbers:
        values = outputs * self.spread + self.center
        return values if self.offset is None else np.exp(values) - self.offset
