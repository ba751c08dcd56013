"""What a version answered to its rows before it learned from them.

A published model knows every row of its file, so its answers to those rows flatter it. The manifest
therefore keeps a sample of the held-out answers, each under a short hash of the row's fields. The
sample is of the lowest hashes: of any row with such a hash, a retrain can tell whether it is known.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.artifact.manifest import HeldOut
from noskew.predictor import scores
from noskew.predictor.scores import Measure, Numbers
from noskew.training import baselines
from noskew.training.data import split
from noskew.training.data.dataset import Dataset

_MOST_ROWS = 5000
_MOST_OUTPUTS = 30_000
_FINGERPRINT, _OUTPUT = "<u4", "<f4"


def fingerprints(dataset: Dataset) -> NDArray[np.uint32]:
    """Of the fields alone, so that they tell nothing of a row's target."""
    no_target = pd.Series(0.0, dataset.frame.index)
    return split.row_hashes(dataset.frame, no_target).astype(np.uint32)


def _capacity(output_count: int) -> int:
    return min(_MOST_ROWS, _MOST_OUTPUTS // output_count)


def record(dataset: Dataset, learned: Numbers, outputs: Numbers, measure: Measure) -> HeldOut:
    """`outputs` has a held-out answer to every row. Of rows with equal fields, the first counts."""
    rows = np.sort(learned)
    kept, firsts = np.unique(fingerprints(dataset)[rows], return_index=True)
    capacity = _capacity(outputs.shape[1])
    weights = None if dataset.weights is None else dataset.weights[rows]
    scored = Scored(measure, dataset.truth[rows], weights, len(dataset.classes))
    relative_loss, standard_error = scored.relative_loss(outputs[rows])
    return HeldOut(
        fingerprints=kept[:capacity].astype(_FINGERPRINT).tobytes(),
        outputs=outputs[rows[firsts[:capacity]]].astype(_OUTPUT).tobytes(),
        score=scored.score(outputs[rows]),
        relative_loss=relative_loss,
        standard_error=standard_error,
    )


@dataclass(frozen=True)
class Recall:
    """What a record says of some rows."""

    is_sampled: NDArray[np.bool_]  # such a row is either known or new to the version
    is_known: NDArray[np.bool_]
    outputs: Numbers  # of the known rows
    found_share: float  # of the record's rows


def look_up(held_out: HeldOut, row_fingerprints: NDArray[np.uint32]) -> Recall:
    kept = np.frombuffer(held_out.fingerprints, _FINGERPRINT)
    outputs = np.frombuffer(held_out.outputs, _OUTPUT).reshape(len(kept), -1)
    is_whole = len(kept) < _capacity(outputs.shape[1])
    is_known = np.isin(row_fingerprints, kept)
    return Recall(
        is_sampled=(row_fingerprints <= kept[-1]) | is_whole,
        is_known=is_known,
        outputs=outputs[kept.searchsorted(row_fingerprints[is_known])],
        found_share=float(np.isin(kept, row_fingerprints).mean()),
    )


@dataclass(frozen=True)
class Scored:
    """Rows with their truth, on which outputs are scored by one measure."""

    measure: Measure
    truth: Numbers
    weights: Numbers | None
    class_count: int

    def only(self, rows: Numbers) -> "Scored":
        weights = None if self.weights is None else self.weights[rows]
        return Scored(self.measure, self.truth[rows], weights, self.class_count)

    def constant(self) -> Numbers:
        best = baselines.constant(self.measure, self.truth, self.weights, self.class_count)
        return best.repeat(len(self.truth), axis=0)

    def losses(self, outputs: Numbers) -> Numbers:
        return scores.row_losses(self.measure, self.truth, outputs)

    def score(self, outputs: Numbers) -> float:
        return scores.score(self.measure, self.losses(outputs), self.weights)

    def is_worse(
        self, outputs: Numbers, others: Numbers, margin: float, clusters: Numbers | None = None
    ) -> bool:
        """Whether `outputs` score worse by over this share of the `others`, beyond chance.

        The rows of one cluster share their luck, and count as one heavier row.
        """
        clusters = np.arange(len(outputs)) if clusters is None else clusters
        cluster_of_row = np.unique(clusters, return_inverse=True)[1]
        row_weights = np.ones(len(outputs)) if self.weights is None else self.weights
        weights = np.bincount(cluster_of_row, row_weights)
        first, second = (
            np.bincount(cluster_of_row, row_weights * self.losses(each)) / weights
            for each in (outputs, others)
        )
        difference = scores.paired_difference(self.measure, first, second, weights)
        return difference.low > margin * self.score(others)

    def relative_loss(self, outputs: Numbers) -> tuple[float, float]:
        """The mean loss as a share of a constant's, and the standard error of that share."""
        losses, constant_losses = self.losses(outputs), self.losses(self.constant())
        scale = float(np.average(constant_losses, weights=self.weights)) or 1.0
        share = float(np.average(losses, weights=self.weights)) / scale
        return share, scores.standard_error(losses - share * constant_losses, self.weights) / scale
