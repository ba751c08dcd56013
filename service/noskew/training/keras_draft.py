"""The draft of a Keras model: its ONNX export, proven against the files that are stored with it."""

import io
import tempfile
import warnings
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import keras

from noskew.artifact.manifest import KERAS, SCALER, Manifest
from noskew.preprocessing.batch import Tensor
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.training import export, parity
from noskew.training.draft import Draft
from noskew.training.job import Job
from noskew.training.keras_utils import run_keras

_LIBRARIES = ("scikit-learn", "pandas")


def keras_draft(
    job: Job,
    manifest: Manifest,
    model: keras.Model,
    scaler: Any = None,
    served_model: keras.Model | None = None,
) -> Draft:
    """`served_model` is exported in place of `model`, to add the intervals' outputs."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / KERAS
        model.save(path)
        stored_model = keras.saving.load_model(path)
        originals = {KERAS: path.read_bytes()}
        onnx = export.to_onnx(served_model or model)
    if scaler is not None:
        buffer = io.BytesIO()
        joblib.dump(scaler, buffer)
        originals[SCALER] = buffer.getvalue()

    def reference(rows: parity.RawRows) -> Tensor:
        if manifest.image:
            inputs = PixelRules(manifest.image).prepare(parity.pixel_batch(rows)).inputs
        else:
            with warnings.catch_warnings(action="ignore"):
                inputs = scaler.transform(rows)
        return run_keras(stored_model, inputs)

    libraries = export.libraries() | {name: metadata.version(name) for name in _LIBRARIES}
    return Draft(job, manifest, onnx, reference, originals, libraries)
