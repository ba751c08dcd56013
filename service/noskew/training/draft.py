"""An artifact that is not yet published."""

import io
import tempfile
import warnings
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import keras
import tensorflow as tf
from msgspec.structs import replace

from noskew import __version__, registry
from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.artifact.manifest import KERAS, MANIFEST, ONNX, REPORT, SCALER, Manifest
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.progress import say
from noskew.training import parity
from noskew.training.export import to_onnx
from noskew.training.keras_utils import run_keras
from noskew.training.probes import make_probes

_LIBRARIES = ("keras", "scikit-learn", "pandas", "numpy", "tf2onnx", "onnxruntime")


class Draft:
    """Holds an artifact's files in memory. Call `check_parity`, then `publish`."""

    def __init__(
        self,
        name: str,
        manifest: Manifest,
        model: keras.Model,
        scaler: Any = None,
        served_model: keras.Model | None = None,
    ) -> None:
        """`served_model` is exported in place of `model`, to add the intervals' spread."""
        self.name = name
        self.manifest = manifest
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            path = Path(folder) / KERAS
            model.save(path)
            self._stored_model = keras.saving.load_model(path)
            self._files = {KERAS: path.read_bytes(), ONNX: to_onnx(served_model or model)}
        if scaler is not None:
            buffer = io.BytesIO()
            joblib.dump(scaler, buffer)
            self._files[SCALER] = buffer.getvalue()
        self._scaler = scaler
        self._tolerance = parity.TOLERANCE

    def update_manifest(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)

    def check_parity(
        self,
        rows: parity.RawRows,
        target_std: float | None = None,
        expanded: parity.RawRows | None = None,
    ) -> Answers:
        """The served answers to the rows. Raises if the stored scaler and Keras give others.

        `expanded` has the rows as the scaler takes them, if it does not take them as they stand.
        """
        predictor = self._predictor()
        served = parity.serve(predictor, rows).checked()
        inputs = parity.keras_inputs(
            predictor, self._scaler, rows if expanded is None else expanded
        )
        expected = run_keras(self._stored_model, inputs)
        if not self.manifest.classes:
            self._tolerance = parity.TOLERANCE * (target_std or float(expected.std()))
        parity.require_equal(served.outputs, expected, self._tolerance)
        return served

    def publish(self, root: Path, report: str) -> int:
        """Store it as the model's next version, and return that number."""
        files = self._files | {REPORT: report.encode()}
        self.update_manifest(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            libraries=_library_versions(),
            files={name: manifests.sha256(data) for name, data in files.items()},
            probes=make_probes(self._predictor()),
            probe_tolerance=10 * self._tolerance,  # other processors round differently
        )
        files[MANIFEST] = manifests.encode(self.manifest)
        version = store.publish(root, self.name, files)
        self._announce(root / self.name, version)
        return version

    def _predictor(self) -> Predictor:
        return Predictor(self.name, 0, self.manifest, self._files[ONNX])

    def _announce(self, folder: Path, version: int) -> None:
        metrics = self.manifest.metrics
        line = f"published {self.name} version {version} in {folder / str(version)}"
        if metrics:
            line += ": " + ", ".join(f"{name} {value:.5g}" for name, value in metrics.items())
        print(line)
        if metrics.get("r2", 1) < 0:
            say(
                "warning: its squared error on the scored rows is larger than that of their mean "
                "(R2 is negative)"
            )
        pin_notice = registry.held_back(self.name, store.labels(folder), [version])
        if pin_notice:
            say(pin_notice)


def _library_versions() -> dict[str, str]:
    # TensorFlow is asked directly, since its distribution's name depends on the platform.
    versions = {"noskew": __version__, "tensorflow": tf.__version__}
    return versions | {name: metadata.version(name) for name in _LIBRARIES}
