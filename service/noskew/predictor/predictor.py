"""Check, scale, run the network: every caller's rows come through here."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from noskew.artifact.manifest import Manifest
from noskew.errors import MAX_IMAGE_MEGAPIXELS, MAX_JPEG_MEGAPIXELS, BadArtifact, InvalidInput
from noskew.predictor.answers import Answers, Labels
from noskew.predictor.network import Network
from noskew.preprocessing.batch import Batch, Tensor, note
from noskew.preprocessing.columns.records import ImageRecords, Records
from noskew.preprocessing.columns.rules import TableRules
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.schema import Interval

_SURE = 0.9  # below this confidence, a picture may be no digit at all


class Predictor:
    """One version of one model. It never changes, so a request that holds it sees no other version."""

    def __init__(self, name: str, version: int, manifest: Manifest, onnx: bytes, threads: int = 1) -> None:
        self.name, self.version, self.manifest, self.onnx = name, version, manifest, onnx
        self.network = Network(onnx, threads)
        self.rules = PixelRules(manifest.image) if manifest.image else TableRules(manifest)
        self.labels = Labels(manifest.classes)
        self._digits = bool(manifest.image and manifest.image.digits)

    @cached_property
    def reader(self) -> Records:
        return (ImageRecords if self.manifest.image else Records)(self.manifest)

    def predict(self, batch: Batch) -> Answers:
        """Answer every row that can be. A refused row is named in `errors`, and alters no other."""
        if batch.files:
            self.decode_files(batch)
        prepared = self.rules.prepare(batch)
        errors, warnings = batch.errors + prepared.errors, batch.warnings + prepared.warnings
        outputs, *spread = self.network(prepared.inputs)
        intervals = _intervals(outputs, spread, self.manifest.interval) if self.manifest.interval else None
        finite = np.isfinite(outputs if intervals is None else intervals)
        if np.count_nonzero(finite) < finite.size:
            message = "the values are so far outside the training range that the network overflows"
            overflows = ~np.logical_and.reduce(finite, 1)
            overflows[[row for error in errors for row in error.rows]] = False  # refused already
            note(errors, np.flatnonzero(overflows), None, "overflow", message)
        if self._digits:
            message = "the network is unsure: the picture may be unclear, or not one digit"
            note(warnings, (np.maximum.reduce(outputs, 1) < _SURE).nonzero()[0], "pixels", "low_confidence", message)
        return Answers(outputs, intervals, self.labels, prepared.observed, errors, warnings)

    def decode_files(self, batch: Batch) -> None:
        """Decode the image files that the caller has not, within the default limits."""
        while batch.files and self.manifest.image:
            from noskew.preprocessing.pictures.images import Picture

            row, file = batch.files.popitem()
            with batch.refusing(row):
                Picture(file, MAX_JPEG_MEGAPIXELS, MAX_IMAGE_MEGAPIXELS).decode(self.manifest.image, batch, row)

    def answer(self, records: Sequence[Any]) -> Answers:
        """Answer all of the records, or raise InvalidInput."""
        return self.predict(self.reader.records(records)).checked()

    def verify(self) -> None:
        """Replay the manifest's probes, which also warms the network."""
        probes = self.manifest.probes
        try:
            found = self.answer([probe.values for probe in probes]).outputs
        except InvalidInput as error:
            raise BadArtifact(f"its own probes are refused: {error}") from None
        expected = np.array([probe.outputs for probe in probes])
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-6, self.manifest.probe_tolerance):
            raise BadArtifact("the network does not repeat the answers to its probes")


@np.errstate(over="ignore", invalid="ignore")  # the caller refuses what is not finite
def _intervals(outputs: Tensor, spread: list[Tensor], interval: Interval) -> Tensor:
    reach = spread[0] * interval.radius if spread else interval.radius
    lower = outputs - reach
    if interval.floor is not None:
        np.maximum(lower, np.minimum(outputs, interval.floor), out=lower)
    intervals: Tensor = np.empty((len(outputs), 2), np.float32)
    intervals[:, :1], intervals[:, 1:] = lower, outputs + reach
    return intervals
