"""Works out what a network's output means, and how to make of it what noskew serves."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from noskew.errors import NoskewError
from noskew.progress import say
from noskew.schema import Label
from noskew.training.importers.networks import graph_reading
from noskew.training.importers.networks.saved_network import Head, SavedNetwork
from noskew.training.importers.options import ImportOptions, OutputKind
from noskew.training.translate import translate

_ACTIVATIONS = {"Softmax": "softmax", "Sigmoid": "sigmoid", "LogSoftmax": "log-softmax"}
_PROBABILITY_LOSSES = ("crossentropy", '"bce"', "kldivergence", '"kld"')


@dataclass(frozen=True)
class Output:
    width: int  # of the network's own output
    head: Head
    classes: list[Label]


def served_output(saved: SavedNetwork, options: ImportOptions, target_encoder: Any) -> Output:
    """`target_encoder` is the target's LabelEncoder, its scaler, or None."""
    trial = saved.answer(np.random.default_rng(0).random((2, *saved.row_shape)))[0]
    width = trial.shape[1]
    activation = _ACTIVATIONS.get(graph_reading.last_operator(saved.model.graph), "plain")
    if activation == "plain" and width > 1 and are_probabilities(trial):
        activation = "softmax"
    labels = options.labels(target_encoder) or saved.classes
    has_classes = bool(labels) or options.digits or saved.has_labels
    if activation == "softmax" and width == 1:
        raise NoskewError("the model ends in a softmax over one unit, which is always 1")
    if options.output_kind:
        kind = _checked_kind(options.output_kind, width, activation, has_classes)
    else:
        kind = _evident_kind(saved.loss, width, activation, has_classes, options.digits)

    if target_encoder is not None and not hasattr(target_encoder, "classes_"):
        return Output(width, _unscaling_head(target_encoder, kind), [])
    if kind == "regression":
        return Output(width, Head(), [])
    count = max(width, 2)
    classes = labels or list(range(count))
    distinct = len(set(classes))
    if len(classes) != count or distinct != count:
        raise NoskewError(f"the model has {count} classes, and {distinct} different ones are named")
    head = _probability_head(kind, width, activation)
    if saved.was_served and width == 1:
        say(
            "/v1 replies [1 - p, p] where TensorFlow Serving replied one number; "
            "to keep that number, import with --output-kind regression"
        )
    elif saved.was_served and head.softmax:
        say("/v1 replies probabilities that sum to 1 where TensorFlow Serving replied scores")
    return Output(width, head, classes)


def are_probabilities(scores: np.ndarray) -> bool:
    return bool(scores.min() >= -1e-6 and np.allclose(scores.sum(axis=1), 1, atol=1e-3))


def through_head(scores: np.ndarray, head: Head) -> np.ndarray:
    scores = scores.astype(np.float64)
    if head.kernel is not None:
        scores = scores @ head.kernel + head.bias
    if head.softmax:
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    return scores.astype(np.float32)


def _checked_kind(stated: OutputKind, width: int, activation: str, has_classes: bool) -> OutputKind:
    if stated == "logits" and activation in ("softmax", "sigmoid"):
        raise NoskewError(f"the model ends in a {activation}, so its outputs are not logits")
    if stated == "regression" and (width > 1 or has_classes):
        raise NoskewError(
            f"a regression has one output and no classes, and this model has {width} outputs"
        )
    return stated


def _evident_kind(
    saved_loss: Any, width: int, activation: str, has_classes: bool, reads_digits: bool
) -> OutputKind:
    """The kind that the last layer and the loss show."""
    loss = json.dumps(saved_loss).lower().replace("_", "").replace(" ", "")
    fits_probabilities = any(name in loss for name in _PROBABILITY_LOSSES)
    gives_logits = activation == "plain" and '"fromlogits":true' in loss
    if activation == "softmax":
        return "probabilities"
    if activation == "log-softmax":
        return "logits"
    classes_may_overlap = width > 1 and "categorical" not in loss and not reads_digits
    if classes_may_overlap and (activation == "sigmoid" or gives_logits):
        kind = "logits" if gives_logits else "probabilities"
        raise NoskewError(
            f"the model scores each of its {width} classes apart, as a multi-label model does, and "
            f"noskew serves one class. If the classes exclude each other, pass --output-kind {kind}"
        )
    if gives_logits:
        return "logits"
    if activation == "sigmoid" and (fits_probabilities or has_classes or saved_loss is None):
        return "probabilities"
    is_classifier = fits_probabilities or has_classes or "hinge" in loss
    if activation == "plain" and width == 1 and not is_classifier:
        return "regression"
    raise NoskewError(
        f"the model's {width} {activation} outputs could mean several things: "
        "say which with --output-kind regression, probabilities or logits"
    )


def _probability_head(kind: OutputKind, width: int, activation: str) -> Head:
    if width == 1 and kind == "probabilities":  # p becomes [1 - p, p]
        return Head(np.array([[-1.0, 1]]), np.array([1.0, 0]))
    if width == 1:
        return Head(np.array([[0.0, 1]]), np.zeros(2), softmax=True)
    if activation == "sigmoid":  # sigmoids saturate, so the softmax takes their logits instead
        return Head(softmax=True, replaces_sigmoid=True)
    return Head(softmax=kind == "logits")


def _unscaling_head(target_scaler: Any, kind: OutputKind) -> Head:
    """The inverse of the scaler that the target went through."""
    (feature,), outputs = translate(target_scaler, ["target"])
    if kind != "regression" or len(outputs) != 1 or feature.categories:
        raise NoskewError(
            "the target's encoder must be a LabelEncoder or, for a regression, "
            "a scaler of one column"
        )
    return Head(np.array([[outputs[0].scale]], float), np.array([outputs[0].center], float))
