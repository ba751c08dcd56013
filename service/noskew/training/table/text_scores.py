"""What a text column's encoding learns from the target: how much each term raises or lowers it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from noskew.training.evaluation import Numbers
from noskew.training.table.vocabulary import TermMatrix

_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1)
_ITERATIONS = 25  # of conjugate gradients, from the solution for the penalty before
_PRIOR_WEIGHT = 1.0  # pulls a rare term's mean target towards the mean of all rows


@dataclass(frozen=True)
class Design:
    """The terms of every text column, and the other columns as numbers, side by side."""

    texts: Sequence[TermMatrix]
    others: Numbers

    @property
    def ends(self) -> list[int]:
        """Where each text column's terms end."""
        ends: list[int] = np.cumsum([len(text.terms) for text in self.texts]).tolist()
        return ends

    def times(self, weights: Numbers) -> Numbers:
        *of_texts, of_others = np.split(weights, self.ends)
        product: Numbers = self.others @ of_others
        for text, own_weights in zip(self.texts, of_texts, strict=True):
            product += text @ own_weights
        return product

    def transposed_times(self, values: Numbers) -> Numbers:
        of_texts = [text.transposed_times(values) for text in self.texts]
        return np.vstack([*of_texts, self.others.T @ values])


def ridge_weights(design: Design, targets: Numbers, fits: NDArray[np.bool_]) -> list[Numbers]:
    """For each text column, [fits, terms, targets], from one ridge regression on all columns.

    So a word gets no credit for what another column explains. `fits` is [fits, rows], and says
    which rows each fit learns from. The first one chooses the penalty, on the rows that the second
    has and it lacks.
    """
    validates = fits[1] & ~fits[0]
    weights = np.zeros((design.ends[-1] + design.others.shape[1], targets.shape[1]), np.float32)
    best_error, best_penalty = np.inf, _PENALTIES[0]
    for penalty in _PENALTIES:
        tried = _solve(design, targets, fits[0], penalty, weights)
        error = np.square(design.times(tried) - targets)[validates].sum()
        if error >= best_error:
            break
        best_error, best_penalty, weights = error, penalty, tried
    # Each starts from zero: a start from another fit would remember the rows that it must not see.
    solutions = [
        _solve(design, targets, rows, best_penalty, np.zeros_like(weights)) for rows in fits
    ]
    return np.split(np.stack(solutions), design.ends, axis=1)[:-1]


def _solve(
    design: Design, targets: Numbers, rows: NDArray[np.bool_], penalty: float, start: Numbers
) -> Numbers:
    """Conjugate gradients, for all targets at once."""
    mask = rows[:, None].astype(np.float32)

    def centred(values: Numbers) -> Numbers:
        """Over the rows of this fit, which stands in for an intercept."""
        result: Numbers = (values - mask.T @ values / mask.sum()) * mask
        return result

    def normal_matrix_times(weights: Numbers) -> Numbers:
        return design.transposed_times(centred(design.times(weights))) + penalty * weights

    weights = start.copy()
    residual = design.transposed_times(centred(targets)) - normal_matrix_times(weights)
    direction = residual.copy()
    size = np.square(residual).sum(axis=0)
    for _ in range(_ITERATIONS):
        product = normal_matrix_times(direction)
        step = size / ((direction * product).sum(axis=0) + 1e-20)
        weights += step * direction
        residual -= step * product
        previous_size, size = size, np.square(residual).sum(axis=0)
        direction = residual + size / (previous_size + 1e-20) * direction
    return weights


def mean_targets(text: TermMatrix, targets: Numbers, fits: NDArray[np.bool_]) -> Numbers:
    """[fits, terms, targets]: the mean target of the rows that hold a term, as in naive Bayes."""
    means = []
    for rows in fits:
        mask = rows[:, None].astype(np.float32)
        sums = text.transposed_times((targets - targets[rows].mean(axis=0)) * mask)
        means.append(sums / (text.transposed_times(mask) + _PRIOR_WEIGHT))
    return np.stack(means)
