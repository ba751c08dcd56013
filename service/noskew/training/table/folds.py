"""The training rows in their cross-validation folds, which every part of a model is fitted on."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass

import keras
import numpy as np
from numpy.typing import NDArray

from noskew.preprocessing.batch import Tensor
from noskew.progress import Advance
from noskew.training.evaluation import LearningCurve, Numbers
from noskew.training.keras_utils import KerasTensor
from noskew.training.objective import Objective
from noskew.training.table import fold_ensemble
from noskew.training.table.bins import Bins
from noskew.training.table.fold_ensemble import FoldEnsemble
from noskew.training.table.hyperparameters import Hyperparameters
from noskew.training.table.losses import Loss
from noskew.training.table.training_loop import Examples

FOLDS = 5
_VALIDATION_ROWS = 4096  # at most, for early stopping


def assign_folds(groups: Numbers, count: int, random: np.random.Generator) -> Numbers:
    """A fold for each row. Rows of one group share a fold."""
    distinct, group_of_row = np.unique(groups, return_inverse=True)
    fold_of_group = random.permutation(len(distinct)) % count
    return fold_of_group[group_of_row]


@dataclass(frozen=True)
class Activations:
    """A tensor of the Keras graph, and its values for the training rows."""

    tensor: KerasTensor
    values: Tensor


@dataclass(frozen=True)
class Fit:
    """A fitted network, before it has intervals."""

    output: KerasTensor
    scored_output: KerasTensor  # of a version that has not learned from the test rows
    out_of_fold: Numbers  # each row's output from models that did not train on it
    hidden_inputs: Activations  # what its hidden layers take
    curves: list[LearningCurve]
    notes: list[str]
    objective: Objective
    truth: Numbers  # of the rows of `out_of_fold`, as it was learned: lone extremes are capped
    # From other folds, and the inputs to answer, to out-of-fold outputs of the same kind of model.
    cross_validate: Callable[[Numbers, Tensor], Numbers] | None = None


class FoldTrainer:
    """Trains ensembles on one table's folds, each with the next seed.

    `inputs` are scaled and shuffled, and the first `numeric_count` of them are numbers.
    `class_count` is 0 for a regression. Rows past `train_count` are test rows, in the last fold.
    """

    def __init__(
        self,
        inputs: Tensor,
        numeric_count: int,
        truth: Numbers,
        class_count: int,
        folds: Numbers,
        train_count: int,
        seed: int,
        advance: Advance,
        objective: Objective,
        weights: Numbers | None = None,
        tests_on_latest: bool = False,
    ) -> None:
        self.inputs = inputs
        self.numeric_count = numeric_count
        self.truth = truth
        self.class_count = class_count
        self.train_count = train_count
        self.seed = seed
        self.objective = objective
        self.weights = np.ones(len(truth)) if weights is None else weights / weights.mean()
        # The last member has not seen the test rows. If those are the latest, it is out of date.
        self.published_members = slice(-1 if tests_on_latest else None)
        self.keras_input = keras.Input((inputs.shape[1],), name="scaled")
        self.batch_size = int(2 ** np.clip(np.round(np.log2(len(truth)) * 0.6), 6, 9))
        self._folds = folds
        self.advance = advance

    @property
    def trains_on(self) -> NDArray[np.bool_]:
        """[folds, rows]"""
        trains_on: NDArray[np.bool_] = self._folds != np.arange(FOLDS)[:, None]
        return trains_on

    def with_folds(self, folds: Numbers) -> "FoldTrainer":
        other = copy(self)
        other._folds = folds
        return other

    def training_loss(self, outputs: Numbers, truth: Numbers) -> float:
        """The objective's mean over the training rows, since no choice may rest on a test row."""
        rows = slice(self.train_count)
        losses = self.objective.row_losses(truth[rows], outputs[rows])
        return float(np.average(losses, weights=self.weights[rows]))

    def examples(self, inputs: Tensor, targets: Numbers) -> Examples:
        """For one member per fold."""
        return Examples(inputs, targets.astype(np.float32), self.trains_on, self.weights)

    def train(
        self,
        examples: Examples,
        hyperparameters: Hyperparameters,
        loss: Loss,
        progress_share: float,
        bins: Bins | None = None,
        last_round: int | None = None,
    ) -> FoldEnsemble:
        self.seed = (self.seed + 1) % 2**32
        return fold_ensemble.train(
            examples,
            bins,
            hyperparameters,
            loss,
            validation_rows=min(self.train_count, _VALIDATION_ROWS),
            seed=self.seed,
            advance=lambda done: self.advance(done * progress_share),
            last_round=last_round,
        )

    def out_of_fold(self, ensemble: FoldEnsemble, inputs: Tensor) -> Numbers:
        """Each row's output from the member that did not train on it."""
        return ensemble.outputs(inputs)[self._folds, np.arange(len(inputs))].astype(np.float64)
