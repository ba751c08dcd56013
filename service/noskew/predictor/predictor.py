"""Check, scale, run the network: every caller's rows come through here."""

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from noskew.artifact.graph import CLASS
from noskew.artifact.manifest import Manifest
from noskew.errors import MAX_IMAGE_MEGAPIXELS, MAX_JPEG_MEGAPIXELS, BadArtifact, InvalidInput
from noskew.predictor.answers import Answers, Labels
from noskew.predictor.intervals import bounds
from noskew.predictor.network import Network
from noskew.preprocessing.batch import Batch, note
from noskew.preprocessing.columns.parts import RulesWithParts
from noskew.preprocessing.columns.records import ImageRecords, Records
from noskew.preprocessing.columns.rules import TableRules
from noskew.preprocessing.pictures.pixels import PixelRules

if TYPE_CHECKING:
    from noskew.preprocessing.pictures.images import Picture

_LOW_CONFIDENCE = 0.9  # below this, a picture may be no digit at all


class Predictor:
    """One version of one model. It never changes, so a request that holds it sees no other."""

    def __init__(
        self,
        name: str,
        version: int,
        manifest: Manifest,
        onnx: bytes,
        threads: int = 1,
        network: Network | None = None,
    ) -> None:
        """`network` is `onnx`, if that is loaded already."""
        self.name, self.version, self.manifest, self.onnx = name, version, manifest, onnx
        self.network = network or Network(onnx, threads, manifest.graph)
        self.reader = (ImageRecords if manifest.image else Records)(manifest)
        self.rules = _rules(self.reader)
        self.labels = Labels(manifest)
        self.probe_seconds_per_row = 1.0  # measured by `verify`
        self._reads_digits = bool(manifest.image and manifest.image.digits)
        self._graph_chooses = bool(manifest.classes) and CLASS in self.network.graph.outputs[1:2]

    def predict(self, batch: Batch) -> Answers:
        """Answer every row that can be. A refused row is named in `errors`, and alters no other."""
        if batch.files:
            for _ in self.decode_files(batch):
                pass
        prepared = self.rules.prepare(batch)
        errors = batch.errors + prepared.errors
        warnings = batch.warnings + prepared.warnings
        outputs, *more_outputs = self.network(prepared.inputs)
        interval = self.manifest.interval
        intervals = bounds(outputs, more_outputs, interval) if interval else None

        finite = np.isfinite(outputs if intervals is None else intervals)
        if np.count_nonzero(finite) < finite.size:
            overflows = ~np.logical_and.reduce(finite, 1)
            overflows[[row for error in errors for row in error.rows]] = False  # refused already
            message = "the values are so far outside the training range that the network overflows"
            note(errors, np.flatnonzero(overflows), None, "overflow", message)
        if self._reads_digits:
            unsure = (np.maximum.reduce(outputs, 1) < _LOW_CONFIDENCE).nonzero()[0]
            message = "the network is unsure: the picture may be unclear, or not one digit"
            note(warnings, unsure, "pixels", "low_confidence", message)
        chosen = more_outputs[0].ravel() if self._graph_chooses else None
        return Answers(outputs, intervals, self.labels, prepared.observed, errors, warnings, chosen)

    def decode_files(
        self,
        batch: Batch,
        jpeg_megapixels: float = MAX_JPEG_MEGAPIXELS,
        other_megapixels: float = MAX_IMAGE_MEGAPIXELS,
    ) -> Iterator["Picture"]:
        """Decode the batch's image files into its values.

        Each picture is yielded once its header is read, so that the caller can make room for it.
        """
        from noskew.preprocessing.pictures.images import Picture  # Pillow is slow to import

        image = self.manifest.image
        while image and batch.files:
            row = next(iter(batch.files))
            with batch.refusing(row):
                file = batch.files.pop(row)
                picture = Picture(file, jpeg_megapixels, other_megapixels, image.resize)
                yield picture
                picture.decode(image, batch, row)

    def answer(self, records: Sequence[Any]) -> Answers:
        """Answer all of the records, or raise InvalidInput."""
        return self.predict(self.reader.records(records)).checked()

    def verify(self) -> None:
        """Replay the manifest's probes, which also warms the network and times it."""
        probes = self.manifest.probes
        batch = self.reader.records([probe.values for probe in probes])
        started = perf_counter()
        try:
            found = self.predict(batch).checked().outputs
        except InvalidInput as error:
            raise BadArtifact(f"its own probes are refused: {error}") from None
        self.probe_seconds_per_row = (perf_counter() - started) / len(probes)
        expected = np.array([probe.outputs for probe in probes])
        tolerance = self.manifest.probe_tolerance
        if found.shape != expected.shape or not np.allclose(found, expected, 1e-6, tolerance):
            raise BadArtifact("the network does not repeat the answers to its probes")


def _rules(reader: Records) -> PixelRules | TableRules:
    schema = reader.schema
    if schema.image:
        return PixelRules(schema.image)
    has_parts = any(feature.parts for feature in schema.features)
    return (RulesWithParts if has_parts else TableRules)(schema, reader.types)
