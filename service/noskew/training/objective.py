"""Chooses the loss that a table's model minimises, from what it predicts and from its target."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import kl_div, logsumexp
from scipy.stats import skew

from noskew.artifact.manifest import Statistic
from noskew.training.evaluation import Numbers

LossName = Literal[
    "log loss", "absolute error", "squared error", "Poisson deviance", "Tweedie deviance"
]

_POWERS = {"Poisson deviance": 1.0, "Tweedie deviance": 1.5}
_LEAST_MEAN = 1e-3  # of the mean target; a prediction of 0 would have an infinite deviance


@dataclass(frozen=True)
class Objective:
    loss: LossName
    offset: float | None = None  # the absolute error is that of log(target + offset)

    @property
    def power(self) -> float:
        """The loss expects a variance that grows as this power of the mean."""
        return _POWERS.get(self.loss, 0.0)

    def row_losses(self, truth: Numbers, outputs: Numbers) -> Numbers:
        """`outputs` are [rows, classes] logits, or [rows, 1] predictions."""
        losses: Numbers
        predictions = outputs[:, 0]
        if self.loss == "log loss":
            losses = logsumexp(outputs, axis=1) - outputs[np.arange(len(truth)), truth]
        elif self.loss == "absolute error":
            losses = np.abs(truth - predictions)
        elif self.loss == "squared error":
            losses = np.square(truth - predictions)
        else:
            means = predictions.clip(_LEAST_MEAN * truth.mean())
            if self.loss == "Poisson deviance":
                losses = 2 * kl_div(truth, means)
            else:
                losses = 4 * np.square(np.sqrt(truth) - np.sqrt(means)) / np.sqrt(means)
        return losses


def choose_objective(truth: Numbers, predicts: Statistic) -> Objective:
    """For a regression. Counts and amounts are skewed, never negative, and not far from zero."""
    is_amount = 0 <= truth.min() < 10 * truth.std() and skew(truth) > 1
    if predicts == "median":
        offset = 0.1 * float(np.median(truth[truth > 0])) if is_amount else None
        return Objective("absolute error", offset)
    if not is_amount:
        return Objective("squared error")
    are_counts = (truth == truth.round()).all() and truth[truth > 0].min() == 1
    return Objective("Poisson deviance" if are_counts else "Tweedie deviance")
