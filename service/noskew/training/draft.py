"""An artifact that is not yet published."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from msgspec.structs import replace

from noskew import __version__, registry
from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.artifact.manifest import MANIFEST, ONNX, REPORT, Manifest
from noskew.predictor import scores
from noskew.predictor.answers import Answers
from noskew.predictor.network import Network
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Tensor
from noskew.progress import say
from noskew.training import parity, statistics
from noskew.training.job import Job
from noskew.training.probes import make_probes

# What the original model answers to raw rows: [rows, 1] values, or [rows, classes] probabilities.
Reference = Callable[[parity.RawRows], Tensor]


class Draft:
    """Holds an artifact's files in memory. Call `check_parity`, then `publish`."""

    def __init__(
        self,
        job: Job,
        manifest: Manifest,
        onnx: bytes,
        reference: Reference,
        originals: Mapping[str, bytes],
        libraries: Mapping[str, str],
        network: Network | None = None,
    ) -> None:
        """`originals` are stored for the record, and so are the versions of `libraries`.

        `network` is `onnx` if that is loaded already, which takes seconds for a large forest.
        """
        self.job = job
        self.manifest = manifest
        self._reference = reference
        self._files = {**originals, ONNX: onnx}
        self._libraries = libraries
        self._network = network
        self.tolerance = parity.TOLERANCE

    def update_manifest(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)

    def predictor(self) -> Predictor:
        onnx = self._files[ONNX]
        return Predictor(self.job.name, 0, self.manifest, onnx, network=self._network)

    def check_parity(
        self,
        rows: parity.RawRows,
        target_std: float | None = None,
        expanded: parity.RawRows | None = None,
    ) -> Answers:
        """The served answers to the rows. Raises if the original model gives others.

        `expanded` has the rows as the original takes them, if it does not take them as they stand.
        """
        served = parity.serve(self.predictor(), rows).checked()
        expected = self._reference(rows if expanded is None else expanded)
        if not self.manifest.classes:
            self.tolerance = parity.TOLERANCE * (target_std or float(expected.std()))
        self.compare(rows, served, expected)
        return served

    def compare(self, rows: parity.RawRows, served: Answers, expected: Tensor) -> None:
        parity.require_equal(served.outputs, expected, self.tolerance)

    def record_predictions(self, answers: Answers) -> None:
        """Keep the histogram of the answers to real rows, which drift is judged against."""
        self.update_manifest(prediction_histogram=statistics.prediction_histogram(answers))

    def publish(self, report: str) -> int:
        """Store it as the model's next version, and return that number."""
        files = self._files | {REPORT: report.encode()}
        ours = {name: metadata.version(name) for name in ("numpy", "onnxruntime")}
        predictor = self.predictor()
        self.update_manifest(
            graph=predictor.network.graph,
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            libraries={"noskew": __version__, **self._libraries, **ours},
            files={name: manifests.sha256(data) for name, data in files.items()},
            probes=make_probes(predictor),
            probe_tolerance=10 * self.tolerance,  # other processors round differently
        )
        files[MANIFEST] = manifests.encode(self.manifest)
        if self.job.stage:
            files[store.STAGED] = b""
        version = store.publish(self.job.models, self.job.name, files)
        self._announce(version)
        return version

    def _announce(self, version: int) -> None:
        name, metrics = self.job.name, self.manifest.metrics
        line = f"published {name} version {version} in {self.job.models / name / str(version)}"
        if metrics:
            line += ": " + scores.summary(metrics)
        print(line)
        if metrics.get("r2", 1) < 0:
            say(
                "warning: its squared error on the scored rows is larger than that of their mean "
                "(R2 is negative)"
            )
        notice = registry.why_not_live(self.job.models, name, version)
        if notice:
            say(notice)
