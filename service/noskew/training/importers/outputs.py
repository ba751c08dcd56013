"""Works out what an imported model's output means, and converts it to what noskew serves."""

from typing import Any, Literal

import keras
import numpy as np

from noskew.errors import NoskewError
from noskew.training.importers.keras_file import KerasFile
from noskew.training.keras_utils import dense
from noskew.training.translate import translate

OutputKind = Literal["regression", "probabilities", "logits"]


def output_kind(saved: KerasFile, stated: OutputKind | None, has_classes: bool) -> OutputKind:
    """The kind that the user stated if it is possible, or what the last layer and the loss show."""
    width = saved.model.outputs[0].shape[1]
    activation = _activation(_last_layer(saved.model))
    is_bounded = activation in ("softmax", "sigmoid")
    if activation == "softmax" and width == 1:
        raise NoskewError("the model ends in a softmax over one unit, which is always 1")
    if stated == "logits" and is_bounded:
        raise NoskewError(f"the model ends in a {activation}, so its outputs are not logits")
    if stated == "regression" and (width > 1 or has_classes):
        raise NoskewError(
            f"a regression has one output and no classes, and this model has {width} outputs"
        )
    if stated:
        return stated

    is_classifier = has_classes or "crossentropy" in saved.loss
    has_no_loss = saved.loss == "null"
    if activation == "softmax" or (activation == "sigmoid" and (is_classifier or has_no_loss)):
        return "probabilities"
    if not is_bounded and '"fromlogits":true' in saved.loss:
        return "logits"
    if width == 1 and not is_bounded and not is_classifier:
        return "regression"
    raise NoskewError(
        f"the model's {width} {activation or 'plain'} outputs could mean several things: "
        "say which with --output-kind regression, probabilities or logits"
    )


def with_served_output(saved: KerasFile, kind: OutputKind) -> keras.Model:
    """The model with one value for a regression, and otherwise a probability for each class."""
    model = saved.model
    if kind == "regression":
        return model
    if model.outputs[0].shape[1] == 1:
        x = keras.Input(saved.input_shape)
        if kind == "probabilities":  # p becomes [1 - p, p]
            return keras.Model(x, dense(model(x), np.array([[-1.0, 1]]), np.array([1.0, 0])))
        return keras.Model(x, dense(model(x), np.array([[0.0, 1]]), np.zeros(2), "softmax"))
    if kind == "probabilities":
        last_layer = _last_layer(model)
        if _activation(last_layer) != "sigmoid":
            return model
        # One sigmoid per class. Sigmoids saturate, so the softmax takes their logits instead.
        last_layer.activation = keras.activations.linear
    x = keras.Input(saved.input_shape)
    return keras.Model(x, keras.layers.Softmax()(model(x)))


def with_unscaled_target(model: keras.Model, target_scaler: Any, kind: OutputKind) -> keras.Model:
    """The model followed by the inverse of the scaler that its target went through."""
    (feature,), outputs = translate(target_scaler, ["target"])
    if kind != "regression" or len(outputs) != 1 or feature.categories:
        raise NoskewError(
            "the target's encoder must be a LabelEncoder or, for a regression, "
            "a scaler of one column"
        )
    x = keras.Input(model.inputs[0].shape[1:])
    return keras.Model(x, dense(model(x), [[outputs[0].scale]], [outputs[0].center]))


def _last_layer(model: keras.Model) -> keras.Layer:
    layer = model.outputs[0]._keras_history.operation
    return _last_layer(layer) if isinstance(layer, keras.Model) else layer


def _activation(layer: keras.Layer) -> str:
    if isinstance(layer, keras.layers.Softmax):
        return "softmax"
    activation = getattr(layer, "activation", None)
    return getattr(activation, "__name__", "")
