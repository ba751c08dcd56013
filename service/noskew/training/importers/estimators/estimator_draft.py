"""A draft whose parity check also compares the predicted class."""

import sys

import numpy as np
import pandas as pd

from noskew.artifact.graph import Graph
from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.network import Network
from noskew.progress import say
from noskew.training import parity
from noskew.training.draft import Draft
from noskew.training.importers.estimators.graph import INPUT
from noskew.training.importers.estimators.original import Original
from noskew.training.job import Job

TIED = "tied"  # an output of the graph: the row's last neighbour is as far away as the next one

_LIBRARIES = {"sklearn": "scikit-learn"} | {
    name: name for name in ("xgboost", "lightgbm", "catboost", "skl2onnx", "onnxmltools", "pandas")
}
_TIE_NOTE = (
    "Where several training rows are equally near, scikit-learn's choice among them depends on its "
    "search algorithm, and the server may take another."
)


class EstimatorDraft(Draft):
    """It stores no pickle: the graph has all that the server needs."""

    def __init__(
        self,
        job: Job,
        manifest: Manifest,
        onnx: bytes,
        network: Network,
        original: Original,
        has_ties: bool,
    ) -> None:
        libraries = {
            name: sys.modules[module].__version__
            for module, name in _LIBRARIES.items()
            if sys.modules.get(module)
        }
        super().__init__(job, manifest, onnx, original.outputs, {}, libraries, network)
        self._original, self._onnx, self._has_ties = original, onnx, has_ties
        if has_ties:
            self.update_manifest(notes=[*manifest.notes, _TIE_NOTE])

    def compare(self, rows: pd.DataFrame, served: Answers, expected: np.ndarray) -> None:
        is_decided = ~self._tied(rows, served, expected)
        parity.require_equal(served.outputs[is_decided], expected[is_decided], self.tolerance)
        if not self.manifest.classes:
            return
        differs = is_decided & (served.predictions() != self._original.chosen(rows))
        if differs.any() and self._original.has_probabilities:
            second, first = np.sort(expected, axis=1)[:, -2:].T
            differs &= first - second > parity.ROUNDING
        if differs.any():
            raise NoskewError(
                f"the parity check failed: the served model predicts another class than the "
                f"original for {differs.sum():,} of {len(rows):,} rows; nothing was published"
            )

    def _tied(self, rows: pd.DataFrame, served: Answers, expected: np.ndarray) -> np.ndarray:
        """The rows for which the original has no one answer."""
        if not self._has_ties:
            return np.zeros(len(rows), np.bool_)
        predictor = self.predictor()
        inputs = predictor.rules.prepare(parity.batch_of(predictor, rows)).inputs
        is_tied = Network(self._onnx, 1, Graph([INPUT], [TIED]))(inputs)[0].ravel().astype(np.bool_)
        differs = is_tied & ~parity.is_equal(served.outputs, expected, self.tolerance)
        if differs.any():
            say(f"warning: {differs.sum():,} of {len(rows):,} rows get another answer. {_TIE_NOTE}")
        return is_tied
