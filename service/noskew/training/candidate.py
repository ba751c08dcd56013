"""A model on its way to being published: scored as it will be served, proven equal to Keras, then stored."""

import io
import tempfile
import warnings
from datetime import UTC, datetime
from importlib.metadata import version as installed
from pathlib import Path
from typing import Any

import joblib
import keras
import numpy as np
import pandas as pd
import tensorflow as tf
from msgspec.structs import replace

from noskew import __version__, registry
from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.artifact.manifest import KERAS, MANIFEST, ONNX, REPORT, SCALER, Manifest, Probe
from noskew.errors import NoskewError
from noskew.predictor.answers import Answers
from noskew.predictor.card import example
from noskew.predictor.model import frame_columns
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch, Tensor
from noskew.progress import say
from noskew.training.export import to_onnx

_TOLERANCE = 1e-4  # of the target's standard deviation, or of a probability


def score(predictor: Predictor, rows: pd.DataFrame | np.ndarray) -> Answers:
    """The served answers to a frame, or to pictures' pixels."""
    if isinstance(rows, pd.DataFrame):
        return predictor.predict(predictor.reader.columns(frame_columns(predictor.reader, rows)))
    return predictor.predict(Batch(rows.reshape(len(rows), -1).astype(np.float64)))


def run_keras(model: keras.Model, inputs: Any) -> Tensor:
    inputs = np.asarray(inputs.toarray() if hasattr(inputs, "toarray") else inputs, np.float32)
    parts = [model(inputs[start : start + 2048], training=False) for start in range(0, len(inputs), 2048)]
    outputs: Tensor = np.concatenate(parts)
    return outputs


class Candidate:
    def __init__(
        self, name: str, manifest: Manifest, model: keras.Model, scaler: Any = None, served: Any = None
    ) -> None:
        """`served` is the model with the spread as a second output, if there is one."""
        self.name, self.manifest = name, manifest
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            model.save(path := Path(folder) / KERAS)
            self._model = keras.saving.load_model(path)  # parity is proven of what is stored
            self._files = {KERAS: path.read_bytes(), ONNX: to_onnx(served or model)}
        if scaler is not None:
            joblib.dump(scaler, buffer := io.BytesIO())
            self._files[SCALER] = buffer.getvalue()
        self._scaler = scaler
        self._tolerance = _TOLERANCE

    @property
    def predictor(self) -> Predictor:
        return Predictor(self.name, 0, self.manifest, self._files[ONNX])

    def update(self, **changes: Any) -> None:
        self.manifest = replace(self.manifest, **changes)

    def prove(self, rows: pd.DataFrame | np.ndarray, deviation: float | None = None) -> Answers:
        """Check that serving the rows equals the notebook's way: the stored scaler, then Keras."""
        predictor = self.predictor
        served = score(predictor, rows).checked()
        if isinstance(rows, pd.DataFrame):
            try:
                with warnings.catch_warnings(action="ignore"):
                    inputs = self._scaler.transform(rows)
            except (ValueError, TypeError, AttributeError) as error:
                hint = (
                    f"if a scikit-learn other than {installed('scikit-learn')} saved it, fit and save it with this one"
                )
                raise NoskewError(f"the parity check failed: the scaler raised {repr(error)[:300]}; {hint}") from None
        else:
            inputs = predictor.rules.prepare(Batch(rows.reshape(len(rows), -1).astype(np.float64))).inputs
        expected = run_keras(self._model, inputs)
        if not self.manifest.classes:
            self._tolerance = _TOLERANCE * (deviation or float(expected.std()))
        gap = np.abs(served.outputs - expected) - 4 * np.spacing(np.abs(expected))
        if not (gap <= self._tolerance).all():
            raise NoskewError(
                f"the parity check failed: the served model differs from the scaler and Keras by {gap.max():.3g}, "
                f"and {self._tolerance:.3g} is allowed; nothing was published"
            )
        return served

    def publish(self, root: Path, report: str) -> int:
        files = self._files | {REPORT: report.encode()}
        rows = _probe_rows(self.manifest)
        outputs = self.predictor.answer(rows).outputs
        self.update(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            libraries={"noskew": __version__, "tensorflow": tf.__version__}
            | {
                name: installed(name) for name in ("keras", "scikit-learn", "pandas", "numpy", "tf2onnx", "onnxruntime")
            },
            files={name: manifests.sha256(data) for name, data in files.items()},
            probes=[Probe(row, found) for row, found in zip(rows, outputs.tolist(), strict=True)],
            probe_tolerance=10 * self._tolerance,  # other processors round differently
        )
        version = store.publish(root, self.name, files | {MANIFEST: manifests.encode(self.manifest)})
        scores = ", ".join(f"{metric} {value:.5g}" for metric, value in self.manifest.metrics.items())
        print(
            f"published {self.name} version {version} in {root / self.name / str(version)}"
            + (f": {scores}" * bool(scores))
        )
        if self.manifest.metrics.get("r2", 1) < 0:
            say("warning: its squared error on the scored rows is larger than that of their mean (R2 is negative)")
        if pinned := registry.held_back(self.name, store.labels(root / self.name), [version]):
            say(pinned)
        return version


def _probe_rows(manifest: Manifest) -> list[list[Any]]:
    if manifest.image:
        return [example(manifest)["pixels"]]
    rows = [list(example(manifest).values())]
    for step in range(1, 4):
        row: list[Any] = []
        for at, feature in enumerate(manifest.features):
            if feature.nullable and step == 3:
                row.append(None)
            elif feature.categories:
                row.append(feature.categories[(at + step) % len(feature.categories)])
            else:
                low, high = feature.range or (float(rows[0][at]) * 0.9, float(rows[0][at]) * 1.1 + 0.1)
                row.append(low + (high - low) * ((at + step) % 4 + 0.5) / 4)
        rows.append(row)
    return rows
