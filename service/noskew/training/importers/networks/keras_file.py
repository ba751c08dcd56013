"""Loads a Keras model that was saved elsewhere."""

import json
import re
import shutil
import tempfile
import warnings
import zipfile
from pathlib import Path
from typing import Any

import h5py
import keras
import numpy as np

from noskew.artifact.manifest import KERAS
from noskew.errors import NoskewError
from noskew.training import export
from noskew.training.importers.networks.keras_config import upgrade, upgrade_archived
from noskew.training.importers.networks.saved_network import Head, SavedNetwork, input_tensor
from noskew.training.keras_utils import dense

_WEIGHTS = "model.weights.h5"


def load(path: Path) -> SavedNetwork:
    model, loss = _load_in_safe_mode(path)
    if len(model.outputs) != 1:
        raise NoskewError(f"the model has {len(model.outputs)} outputs, and noskew serves one")
    inputs = [input_tensor(each.name, each.dtype, (None, *each.shape[1:])) for each in model.inputs]

    def call(feeds: dict[str, Any]) -> list[Any]:
        tensors = [feeds[each.name] for each in inputs]
        nested = keras.tree.pack_sequence_as(_input_structure(model), tensors)
        return list(keras.tree.flatten(model(nested, training=False)))

    specs = {each.name: ((None, *each.row_shape), each.dtype) for each in inputs}
    return SavedNetwork(
        export.from_function(call, specs, ["noskew/scores"]),
        inputs,
        lambda feeds: call({name: keras.ops.convert_to_tensor(feeds[name]) for name in feeds}),
        export.libraries(),
        loss=loss,
        originals=lambda head: {KERAS: _saved_with_head(model, head)},
    )


def _input_structure(model: keras.Model) -> Any:
    """A tensor, or a list or dictionary of them, as the model is called."""
    return model.inputs[0] if isinstance(model, keras.Sequential) else model.input


def _load_in_safe_mode(path: Path) -> tuple[keras.Model, Any]:
    """The model and its loss, which is None if it was saved without compiling it."""
    path.open("rb").close()  # so that a missing or unreadable file is reported as that
    if not zipfile.is_zipfile(path) and not h5py.is_hdf5(path):
        raise NoskewError(f"{path} is not a .keras or .h5 model")
    load_copy = _load_hdf5 if h5py.is_hdf5(path) else _load_archive
    try:
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
            model, loss = load_copy(path, Path(folder))
        if not model.inputs:
            raise NoskewError(f"{path} does not state the shape of the model's input")
    except NoskewError:
        raise
    except Exception as error:  # Keras raises many kinds
        raise NoskewError(f"{path} cannot be loaded in safe mode: {_cause(error)}") from None
    return model, loss


def _cause(error: BaseException) -> str:
    """Keras puts the whole config of each enclosing layer before the cause."""
    cause = str(error).rpartition("Exception encountered: ")[2]
    cause = re.split(r"Full object config|Received: |config=", cause)[0]
    return " ".join(cause.split())[:400]


def _load_hdf5(path: Path, scratch: Path) -> tuple[keras.Model, Any]:
    copy = shutil.copyfile(path, scratch / "model.h5")
    with h5py.File(copy, "r+") as file:
        if "model_config" not in file.attrs:
            raise NoskewError(f"{path} holds weights only: save the whole model with model.save()")
        config = json.loads(file.attrs["model_config"])
        upgrade(config, is_keras_2=not str(file.attrs.get("keras_version")).startswith("3."))
        _state_input_width(config, file)
        file.attrs["model_config"] = json.dumps(config)
        loss = json.loads(file.attrs.get("training_config", "{}")).get("loss")
    return keras.saving.load_model(copy, compile=False, safe_mode=True), loss


def _state_input_width(config: dict[str, Any], file: h5py.File) -> None:
    """Keras 2 saves no width before an adapted Normalization layer, and Keras 3 needs one."""
    first_layers = config["config"]["layers"][:2]
    if [layer["class_name"] for layer in first_layers] != ["InputLayer", "Normalization"]:
        return
    input_config, normalization_config = (layer["config"] for layer in first_layers)
    if input_config["batch_shape"] == [None, None]:
        weights = file["model_weights"][normalization_config["name"]]
        input_config["batch_shape"] = [None, weights[weights.attrs["weight_names"][0]].size]


def _load_archive(path: Path, scratch: Path) -> tuple[keras.Model, Any]:
    copy = scratch / KERAS
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(copy, "w") as upgraded:
        is_keras_2 = json.loads(archive.read("metadata.json"))["keras_version"].startswith("2.")
        config = json.loads(archive.read("config.json"))
        loss = (config.get("compile_config") or {}).get("loss")
        upgrade_archived(config, is_keras_2)
        upgraded.writestr("config.json", json.dumps(config))
        weights = Path(archive.extract(_WEIGHTS, scratch))
        if is_keras_2:
            _rename_weights(weights)
        upgraded.write(weights, _WEIGHTS)
    return keras.saving.load_model(copy, compile=False, safe_mode=True), loss


def _rename_weights(path: Path) -> None:
    """Keras 2 had another name for the group of layers, and on Windows wrote `layers\\dense`."""
    with h5py.File(path, "r+") as file:
        names: list[str] = []
        file.visit(names.append)
        for name in names:
            new_name = name.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers")
            if new_name != name and isinstance(file[name], h5py.Dataset):
                file[new_name] = file[name]


def _saved_with_head(model: keras.Model, head: Head) -> bytes:
    """The stored file answers as the server does."""
    last_layer = _last_layer(model)
    activation = getattr(last_layer, "activation", None)
    if head.replaces_sigmoid:
        last_layer.activation = keras.activations.linear
    if head.kernel is not None or head.softmax:
        inputs = keras.tree.map_structure(
            lambda each: keras.Input(each.shape[1:], dtype=each.dtype, name=each.name),
            _input_structure(model),
        )
        scores = keras.layers.Flatten()(keras.tree.flatten(model(inputs))[0])
        if head.kernel is not None:
            scores = dense(scores, head.kernel, np.asarray(head.bias))
        model = keras.Model(inputs, keras.layers.Softmax()(scores) if head.softmax else scores)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder) / KERAS
        model.save(path)
        if head.replaces_sigmoid:
            last_layer.activation = activation
        return path.read_bytes()


def _last_layer(model: keras.Model) -> keras.Layer:
    layer = model.outputs[0]._keras_history.operation
    return _last_layer(layer) if isinstance(layer, keras.Model) else layer
