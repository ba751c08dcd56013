"""Rewrites the config of a model from an older Keras so that today's builds the same network."""

import inspect
from typing import Any

import keras
from keras.src.ops import numpy as numpy_operations

from noskew.errors import NoskewError, shown

Layer = dict[str, Any]  # with the keys class_name and config

_MODELS = ("Sequential", "Functional", "Model")
# These only matter in training, whichever layer has them.
_TRAINING_SETTINGS = ("_initializer", "_regularizer", "_constraint")
_TRAINING_ONLY = {"seed", "noise_shape", "implementation", "fused", "renorm_momentum"}
# Settings that Keras 3 lacks, with the value at which they did nothing.
_IDLE_VALUES = {"groups": 1, "time_major": False, "renorm": False, "ragged": False}
_ACTIVATIONS = {"softmax_v2": "softmax", "log_softmax_v2": "log_softmax", "swish": "silu"}
_VIA_SAVED_MODEL = (
    "where the Keras that saved it is installed, write a SavedModel with model.save(folder), "
    "and import that"
)
_MERGES = {"add": "Add", "subtract": "Subtract", "multiply": "Multiply"}


def upgrade(model: Layer, is_keras_2: bool) -> None:
    if isinstance(model["config"], list):  # a Sequential before Keras 2.2.3
        model["config"] = {"layers": model["config"]}
    if model["class_name"] not in _MODELS:
        raise NoskewError(
            f"the model is of its own class, {shown(model['class_name'])}, whose code the file "
            "lacks: write a SavedModel with model.export(folder), and import that"
        )
    layers = model["config"]["layers"]
    if model["class_name"] == "Sequential":
        _state_input(layers)
    elif is_keras_2:
        _count_calls_from_zero(model)
        _unwrap_single_ends(model["config"])
    if is_keras_2:
        # An .h5 file lists the weights of trainable layers first. Keras 3 would spread a model's
        # setting over its layers, and then read their weights in another order.
        model["config"].pop("trainable", None)
    for layer in layers:
        _upgrade_layer(layer, is_keras_2)


def upgrade_archived(model: Layer, is_keras_2: bool) -> None:
    """The config of a .keras file, which also says where the model's class is."""
    upgrade(model, is_keras_2)
    if is_keras_2 and model["class_name"] != "Sequential":
        model["module"] = "keras.src.models.functional"
    if is_keras_2:
        model.pop("build_config", None)


def _state_input(layers: list[Layer]) -> None:
    """Old files give the input's shape to the first layer, and have no InputLayer."""
    first = layers[0]
    shape = _first_input_shape(first)
    if shape and first["class_name"] != "InputLayer":
        layers.insert(0, {"class_name": "InputLayer", "config": {"batch_shape": shape}})
    if shape == [None, None]:  # before an adapted Normalization layer
        built_for = layers[1].get("build_config", {}).get("input_shape")
        layers[0]["config"]["batch_input_shape"] = built_for or shape


def _first_input_shape(layer: Layer) -> Any:
    config = layer["config"]
    if layer["class_name"] in _MODELS:
        return _first_input_shape((config if isinstance(config, list) else config["layers"])[0])
    return config.get("batch_input_shape") or config.get("batch_shape")


def _count_calls_from_zero(model: Layer) -> None:
    """Keras 2 counts the building of an inner model as its first call, and Keras 3 does not.

    Keras 3 makes up for that only where a Functional model gives the outer one's output.
    """
    config = model["config"]
    inner = {each["name"]: each for each in config["layers"] if each["class_name"] in _MODELS}
    uses = [
        use
        for layer in config["layers"]
        for call in layer["inbound_nodes"]
        if isinstance(call, list)
        for use in _tensor_references(call)
    ]
    if not uses:
        return
    for use in _tensor_references(config["output_layers"]):
        if use[0] in inner and inner[use[0]]["class_name"] == "Sequential":
            uses.append(use)
    for name in inner:
        own_uses = [use for use in uses if use[0] == name]
        if own_uses and min(use[1] for use in own_uses) > 0:
            for use in own_uses:
                use[1] -= 1


def _unwrap_single_ends(config: dict[str, Any]) -> None:
    """Keras 2 lists even a lone input or output, and Keras 3 would then pass lists around."""
    for key in ("input_layers", "output_layers"):
        if isinstance(config[key], list) and len(config[key]) == 1:
            config[key] = config[key][0]


def _tensor_references(nested: Any) -> list[list[Any]]:
    """Each is a layer's name, which of its calls, which of that one's outputs, and any keywords."""
    if isinstance(nested, dict):
        nested = list(nested.values())
    if not isinstance(nested, list):
        return []
    if len(nested) >= 3 and isinstance(nested[0], str):
        return [nested, *_tensor_references(nested[3:])]
    return [use for each in nested for use in _tensor_references(each)]


def _upgrade_layer(layer: Layer, is_keras_2: bool) -> None:
    if is_keras_2:  # Keras 3 applies its own rules for old layers only to those without a module
        for key in ("module", "registered_name", "build_config", "compile_config"):
            layer.pop(key, None)
    if layer["class_name"] in _MODELS:
        upgrade(layer, is_keras_2)
        return
    if layer["class_name"] == "Lambda":
        raise NoskewError(
            "the model has a Lambda layer, whose code safe mode does not run: use stock layers, "
            "or write a SavedModel with model.export(folder), and import that"
        )
    if layer["class_name"] in ("TFOpLambda", "SlicingOpLambda"):
        _replace_arithmetic(layer)
    config = layer["config"]
    is_operation = "trainable" not in config and hasattr(numpy_operations, layer["class_name"])
    if is_operation and not is_keras_2:  # Keras 3 writes `x / 2` to .h5 files, and omits this
        layer.setdefault("module", numpy_operations.__name__)
    shape = config.pop("batch_input_shape", None)
    if shape and layer["class_name"] == "InputLayer":
        config["batch_shape"] = shape
    if "/" in config.get("name", ""):
        config["name"] = config["name"].replace("/", "_")
    if "mixed_" in str(config.get("dtype")):  # the weights are float32, and a CPU is faster so
        config["dtype"] = "float32"
    if config.get("activation"):
        config["activation"] = _activation(config["activation"])
    if is_keras_2 and config.get("activation") == "hard_sigmoid":
        raise NoskewError(
            f"Keras 3 gives the model's hard_sigmoid another slope: {_VIA_SAVED_MODEL}"
        )
    if isinstance(config.get("layer"), dict):  # of a wrapper, such as TimeDistributed
        _drop_stale_settings(config["layer"])
    _drop_stale_settings(layer)


def _activation(saved: Any) -> Any:
    """A function such as tf.nn.softmax is saved under TensorFlow's name for it."""
    if isinstance(saved, dict) and str(saved.get("module")).startswith("tensorflow"):
        saved = saved["config"]
    return _ACTIVATIONS.get(saved, saved) if isinstance(saved, str) else saved


def _drop_stale_settings(layer: Layer) -> None:
    """Any other setting that Keras no longer knows stays, so that Keras refuses it by name."""
    config = layer["config"]
    layer_class = getattr(keras.layers, layer["class_name"], None)
    if layer_class is None:
        return
    known = inspect.signature(layer_class.__init__).parameters
    for key, value in list(config.items()):
        is_idle = key in _TRAINING_ONLY or value is None or _IDLE_VALUES.get(key, ...) == value
        is_idle = is_idle or (key == "trainable" and "kwargs" not in known)
        if key.endswith(_TRAINING_SETTINGS) or (key not in known and is_idle):
            del config[key]


def _replace_arithmetic(layer: Layer) -> None:
    """Keras 2 makes a layer of each `x / 127.5` or `x + y`, as in preprocess_input."""
    function = layer["config"]["function"]
    operator = function.rpartition(".")[2]
    (call,) = layer["inbound_nodes"]
    first, keywords = call[:3], call[3] if isinstance(call[-1], dict) else {}
    second = keywords.get("y")
    is_tensor = isinstance(second, list) and isinstance(second[0], str)
    uses = [first]
    if is_tensor and operator in _MERGES:
        layer["class_name"], settings = _MERGES[operator], {}
        uses.append(second)
    elif isinstance(second, int | float) and second and operator in (*_MERGES, "truediv"):
        scale = {"multiply": second, "truediv": 1 / second}.get(operator, 1)
        offset = {"add": second, "subtract": -second}.get(operator, 0)
        layer["class_name"], settings = "Rescaling", {"scale": scale, "offset": offset}
    else:
        raise NoskewError(f"Keras 3 cannot rebuild the model's tf.{function}: {_VIA_SAVED_MODEL}")
    layer["config"] = {"name": layer["config"]["name"], **settings}
    layer["inbound_nodes"] = [uses]
