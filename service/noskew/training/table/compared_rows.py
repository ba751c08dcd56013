"""The rows on which a retrained model is compared with the live version."""

from dataclasses import dataclass

import numpy as np

from noskew.artifact.manifest import Manifest
from noskew.errors import InvalidInput
from noskew.predictor import scores
from noskew.predictor.predictor import Predictor
from noskew.predictor.scores import Measure, Numbers
from noskew.training import parity
from noskew.training.data.dataset import Dataset
from noskew.training.table import held_out
from noskew.training.table.held_out import Scored
from noskew.training.table.manifest_fields import as_sent

_MOST_ROWS = 50_000


@dataclass(frozen=True)
class ComparedRows:
    """Rows that the live version can answer, and the outputs of both versions."""

    positions: Numbers  # in the data set
    fingerprints: Numbers
    scored: Scored
    live: Numbers
    new: Numbers

    def only(self, kept: Numbers) -> "ComparedRows":
        return ComparedRows(
            self.positions[kept],
            self.fingerprints[kept],
            self.scored.only(kept),
            self.live[kept],
            self.new[kept],
        )


def measure_of(manifest: Manifest) -> Measure:
    return scores.fitting_measure(bool(manifest.classes), manifest.predicts)


def compared_rows(live: Predictor, dataset: Dataset, outputs: Numbers) -> ComparedRows | None:
    fingerprints = held_out.fingerprints(dataset)
    positions = np.sort(np.argsort(fingerprints, kind="stable")[:_MOST_ROWS])
    class_count = len(live.manifest.classes)
    if class_count:  # new classes come last
        positions = positions[dataset.truth[positions] < class_count]
    if len(positions) < 2:
        return None
    try:
        answers = parity.serve(live, as_sent(dataset, positions))
    except InvalidInput:
        return None
    answered = np.delete(np.arange(len(positions)), list(answers.refused()))
    positions = positions[answered]
    if len(positions) < 2:
        return None
    whole = Scored(measure_of(live.manifest), dataset.truth, dataset.weights, class_count)
    return ComparedRows(
        positions,
        fingerprints[positions],
        whole.only(positions),
        live=answers.outputs[answered],
        new=of_live_classes(outputs[positions], live.manifest),
    )


def of_live_classes(outputs: Numbers, live: Manifest) -> Numbers:
    """The probabilities, given that a row is of a class that the live version has."""
    if not live.classes:
        return outputs
    kept = outputs[:, : len(live.classes)].astype(np.float64) + 1e-30
    shares: Numbers = kept / kept.sum(axis=1, keepdims=True)
    return shares
