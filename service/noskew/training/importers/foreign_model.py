"""Opens a Keras model from elsewhere, and gives it the output that noskew serves."""

import json
import shutil
import tempfile
import warnings
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import h5py
import keras
import numpy as np
from keras import layers

from noskew.errors import NoskewError
from noskew.training.table.assembly import dense

OutputKind = Literal["regression", "probabilities", "logits"]


@dataclass(frozen=True)
class Foreign:
    model: keras.Model
    loss: str  # the saved training configuration, which tells what a bare output means

    @property
    def shape(self) -> list[int]:
        return list(self.model.inputs[0].shape[1:])


def load(path: Path) -> Foreign:
    path.open("rb").close()
    if not (zipfile.is_zipfile(path) and path.suffix == ".keras") and not (
        h5py.is_hdf5(path) and path.suffix in (".h5", ".hdf5")
    ):
        older = h5py.is_hdf5(path)
        raise NoskewError(
            f"{path} is an HDF5 file: rename it to end in .h5" if older else f"{path} is not a .keras or .h5 model"
        )
    try:
        loss = _training_config(path)
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
            model = keras.saving.load_model(_with_known_width(path, Path(folder)), compile=False, safe_mode=True)
        inputs, outputs = model.inputs, model.outputs
    except NoskewError:
        raise
    except Exception as error:  # Keras raises many kinds
        if "Lambda" in str(error) or "lambda" in str(error):
            raise NoskewError(
                f"{path} has a Lambda layer, whose code safe mode does not run: use stock layers"
            ) from None
        raise NoskewError(f"{path} cannot be loaded in safe mode: {str(error).strip()[:400]}") from None
    if len(inputs) != 1 or len(outputs) != 1 or len(outputs[0].shape) != 2 or None in inputs[0].shape[1:]:
        raise NoskewError("the model must have one input of a fixed size, and one output of shape (rows, values)")
    return Foreign(model, loss.lower().replace("_", "").replace(" ", ""))


def _with_known_width(path: Path, scratch: Path) -> Path:
    """Keras 2 saves no input width before an adapted Normalization layer, and Keras 3 needs one."""
    if path.suffix == ".keras":
        return path
    with h5py.File(path) as file:
        config = json.loads(file.attrs["model_config"])
        first = config["config"]["layers"][:2]
        if [each["class_name"] for each in first] != ["InputLayer", "Normalization"] or first[0]["config"].get(
            "batch_input_shape"
        ) != [None, None]:
            return path
        weights = file["model_weights"][first[1]["config"]["name"]]
        width = weights[weights.attrs["weight_names"][0]].size
    for layer in first:
        layer["config"]["batch_input_shape"] = [None, width]
    copy = Path(shutil.copyfile(path, scratch / path.name))
    with h5py.File(copy, "r+") as file:
        file.attrs["model_config"] = json.dumps(config)
    return copy


def _training_config(path: Path) -> str:
    if path.suffix != ".keras":
        with h5py.File(path) as file:
            if "model_config" not in file.attrs:
                raise NoskewError(f"{path} holds weights only: save the whole model with model.save()")
            return json.dumps(json.loads(file.attrs.get("training_config", "{}")).get("loss"))
    with zipfile.ZipFile(path) as archive:
        if (version := json.loads(archive.read("metadata.json"))["keras_version"]).startswith("2."):
            raise NoskewError(
                f"{path} was saved by Keras {version}, whose .keras files Keras 3 cannot read. Re-save it where that "
                "version is installed: keras.models.load_model('model.keras').save('model.h5'), and import the .h5"
            )
        return json.dumps((json.loads(archive.read("config.json")).get("compile_config") or {}).get("loss"))


def _last(model: keras.Model) -> keras.Layer:
    layer = model.outputs[0]._keras_history.operation
    return _last(layer) if isinstance(layer, keras.Model) else layer


def _activation(layer: keras.Layer) -> str:
    return (
        "softmax" if isinstance(layer, layers.Softmax) else getattr(getattr(layer, "activation", None), "__name__", "")
    )


def output_kind(foreign: Foreign, asked: OutputKind | None, has_classes: bool) -> OutputKind:
    width, activation = foreign.model.outputs[0].shape[1], _activation(_last(foreign.model))
    squashes, classifies = activation in ("softmax", "sigmoid"), "crossentropy" in foreign.loss
    if activation == "softmax" and width == 1:
        raise NoskewError("the model ends in a softmax over one unit, which is always 1")
    if asked == "logits" and squashes:
        raise NoskewError(f"the model ends in a {activation}, so its outputs are not logits")
    if asked == "regression" and (width > 1 or has_classes):
        raise NoskewError(f"a regression has one output and no classes, and this model has {width} outputs")
    if asked:
        return asked
    if activation == "softmax" or (activation == "sigmoid" and (classifies or has_classes or foreign.loss == "null")):
        return "probabilities"
    if not squashes and '"fromlogits":true' in foreign.loss:
        return "logits"
    if width == 1 and not (squashes or classifies or has_classes):
        return "regression"
    raise NoskewError(
        f"the model's {width} {activation or 'plain'} outputs could mean several things: "
        "say which with --output-kind regression, probabilities or logits"
    )


def with_served_output(foreign: Foreign, kind: OutputKind) -> keras.Model:
    """The model with one value for a regression, and otherwise a probability for each class."""
    model = foreign.model
    width, last = model.outputs[0].shape[1], _last(model)
    if kind == "regression" or (kind == "probabilities" and width > 1 and _activation(last) != "sigmoid"):
        return model
    x = keras.Input(foreign.shape)
    if width == 1 and kind == "probabilities":
        return keras.Model(x, dense(model(x), np.array([[-1.0, 1]]), np.array([1.0, 0])))
    if width == 1:
        return keras.Model(x, dense(model(x), np.array([[0.0, 1]]), np.zeros(2), "softmax"))
    if kind == "probabilities":  # one sigmoid per class; they saturate, so their logits are taken from before them
        last.activation = keras.activations.linear
    return keras.Model(x, layers.Softmax()(model(x)))
