"""Loads a Keras model that was saved elsewhere."""

import json
import shutil
import tempfile
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import keras

from noskew.errors import NoskewError


@dataclass(frozen=True)
class KerasFile:
    model: keras.Model
    loss: str  # the saved loss as JSON, in lower case and without spaces or underscores

    @property
    def input_shape(self) -> list[int]:
        return list(self.model.inputs[0].shape[1:])


def load(path: Path) -> KerasFile:
    _check_file_type(path)
    try:
        loss = _saved_loss(path)
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
            loadable = _with_known_width(path, Path(folder))
            model = keras.saving.load_model(loadable, compile=False, safe_mode=True)
        inputs, outputs = model.inputs, model.outputs
    except NoskewError:
        raise
    except Exception as error:  # Keras raises many kinds
        reason = str(error).strip()
        if "Lambda" in reason or "lambda" in reason:
            raise NoskewError(
                f"{path} has a Lambda layer, whose code safe mode does not run: use stock layers"
            ) from None
        raise NoskewError(f"{path} cannot be loaded in safe mode: {reason[:400]}") from None
    has_fixed_input = len(inputs) == 1 and None not in inputs[0].shape[1:]
    has_flat_output = len(outputs) == 1 and len(outputs[0].shape) == 2
    if not (has_fixed_input and has_flat_output):
        raise NoskewError(
            "the model must have one input of a fixed size, and one output of shape (rows, values)"
        )
    return KerasFile(model, loss.lower().replace("_", "").replace(" ", ""))


def _check_file_type(path: Path) -> None:
    path.open("rb").close()  # so that a missing or unreadable file is reported as that
    if zipfile.is_zipfile(path) and path.suffix == ".keras":
        return
    if not h5py.is_hdf5(path):
        raise NoskewError(f"{path} is not a .keras or .h5 model")
    if path.suffix not in (".h5", ".hdf5"):
        raise NoskewError(f"{path} is an HDF5 file: rename it to end in .h5")


def _with_known_width(path: Path, scratch: Path) -> Path:
    """The file, or a copy in `scratch` that states the input's width.

    Keras 2 saves no width before an adapted Normalization layer, and Keras 3 needs one.
    """
    if path.suffix == ".keras":
        return path
    with h5py.File(path) as file:
        config = json.loads(file.attrs["model_config"])
        first_layers = config["config"]["layers"][:2]
        if [layer["class_name"] for layer in first_layers] != ["InputLayer", "Normalization"]:
            return path
        input_config, normalization_config = (layer["config"] for layer in first_layers)
        if input_config.get("batch_input_shape") != [None, None]:
            return path
        weights = file["model_weights"][normalization_config["name"]]
        width = weights[weights.attrs["weight_names"][0]].size
    input_config["batch_input_shape"] = [None, width]
    normalization_config["batch_input_shape"] = [None, width]
    copy = Path(shutil.copyfile(path, scratch / path.name))
    with h5py.File(copy, "r+") as file:
        file.attrs["model_config"] = json.dumps(config)
    return copy


def _saved_loss(path: Path) -> str:
    """As JSON, which is `null` if the model was saved without compiling it."""
    if path.suffix != ".keras":
        with h5py.File(path) as file:
            if "model_config" not in file.attrs:
                raise NoskewError(
                    f"{path} holds weights only: save the whole model with model.save()"
                )
            training_config = json.loads(file.attrs.get("training_config", "{}"))
        return json.dumps(training_config.get("loss"))
    with zipfile.ZipFile(path) as archive:
        version = json.loads(archive.read("metadata.json"))["keras_version"]
        if version.startswith("2."):
            raise NoskewError(
                f"{path} was saved by Keras {version}, whose .keras files Keras 3 cannot read. "
                "Re-save it where that version is installed: "
                "keras.models.load_model('model.keras').save('model.h5'), and import the .h5"
            )
        compile_config = json.loads(archive.read("config.json")).get("compile_config") or {}
    return json.dumps(compile_config.get("loss"))
