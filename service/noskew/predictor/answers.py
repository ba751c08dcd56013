"""The answers to a batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from noskew.artifact.manifest import Manifest
from noskew.errors import Finding, InvalidInput, findings_among
from noskew.preprocessing.batch import Tensor


class Labels:
    """A classifier's labels, in the forms that replies need."""

    def __init__(self, manifest: Manifest) -> None:
        classes = manifest.classes
        self.values: list[Any] = list(classes)
        self.json = [orjson.dumps(label) for label in classes]
        self.text = [
            label if isinstance(label, str) else json.decode()
            for label, json in zip(classes, self.json, strict=True)
        ]
        # The keys of a JSON object, escaped for use in a % template.
        self.keys = [orjson.dumps(text).replace(b"%", b"%%") for text in self.text]
        self._threshold = manifest.threshold
        self._positive = 0 if manifest.threshold is None else self.values.index(manifest.positive)

    def choose(self, probabilities: Tensor) -> NDArray[np.intp]:
        """The position of each row's class: the likeliest, unless the model has a threshold."""
        if self._threshold is None:
            likeliest: NDArray[np.intp] = probabilities.argmax(axis=1)
            return likeliest
        is_positive = probabilities[:, self._positive] >= self._threshold
        return np.where(is_positive, self._positive, 1 - self._positive)


@dataclass(slots=True)
class Answers:
    outputs: Tensor  # [rows, 1] in the target's units, or [rows, classes] probabilities
    intervals: Tensor | None
    labels: Labels
    observed: NDArray[np.floating]
    errors: list[Finding]
    warnings: list[Finding]
    # The predictions, where the graph names its classes itself, or where two versions made them.
    chosen: NDArray[Any] | None = None

    def checked(self, rows_before: int = 0) -> "Answers":
        if self.errors:
            raise InvalidInput([error.moved(rows_before) for error in self.errors])
        return self

    @property
    def bytes_per_row(self) -> int:
        """Of memory, with room for an interval."""
        return 8 * int(self.observed.shape[1] + self.outputs.shape[1] + 1)

    def refused(self) -> set[int]:
        return {row for error in self.errors for row in error.rows}

    def take(self, rows: list[int]) -> "Answers":
        """Those of some rows that are not refused, in ascending order."""
        if len(rows) == len(self.outputs):
            return self
        intervals = None if self.intervals is None else self.intervals[rows]
        warnings = findings_among(self.warnings, rows)
        chosen = None if self.chosen is None else self.chosen[rows]
        outputs, observed = self.outputs[rows], self.observed[rows]
        return Answers(outputs, intervals, self.labels, observed, [], warnings, chosen)

    def best(self) -> list[int]:
        chosen: list[int] = self.predictions().tolist()
        return chosen

    def predictions(self) -> NDArray[Any]:
        """Each row's value, or the position of its class."""
        if self.chosen is not None:
            return self.chosen
        return self.labels.choose(self.outputs) if self.labels.values else self.outputs[:, 0]

    def confidences(self) -> Tensor:
        """The probability of the class that each row is answered with."""
        chosen: Tensor = self.outputs[np.arange(len(self.outputs)), self.predictions()]
        return chosen
