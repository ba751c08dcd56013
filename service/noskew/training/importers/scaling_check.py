"""Tests on generated digits whether --pixels is the scaling that a network was trained with."""

from typing import get_args

import keras
import numpy as np
from msgspec.structs import replace

from noskew.errors import NoskewError
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.schema import Image, Label, PixelScaling
from noskew.training.digits import sketches
from noskew.training.keras_utils import run_keras

_EXAMPLES = 600


def check_scaling(model: keras.Model, image: Image, classes: list[Label]) -> None:
    """Refuse `image.scaling` if another scaling clearly suits the model better.

    A wrong scaling shows as mistakes, as low confidence on clear digits, or as full confidence on
    two digits that are laid over each other.
    """
    digits, labels = sketches.digits(_EXAMPLES, np.random.default_rng(0))
    overlaid = ((digits + np.roll(digits, 1, axis=0)) / 2)[labels != np.roll(labels, 1)]
    class_names = np.array([str(label) for label in classes])
    accuracy = {}
    has_sane_confidence = {}
    for scaling in get_args(PixelScaling):
        rules = PixelRules(replace(image, scaling=scaling))
        on_digits = run_keras(model, rules.scale(digits.copy()))
        on_overlaid = run_keras(model, rules.scale(overlaid.copy()))
        is_right = class_names[on_digits.argmax(axis=1)] == labels.astype(str)
        accuracy[scaling] = float(is_right.mean())
        is_confident = np.median(on_digits.max(axis=1)) > 0.5
        is_saturated = (on_overlaid.max(axis=1) > 0.9999).mean() >= 0.85
        has_sane_confidence[scaling] = is_confident and not is_saturated

    best_accuracy = max(accuracy.values())
    scores = ", ".join(f"{scaling} {share:.0%}" for scaling, share in accuracy.items())
    if best_accuracy < 0.4:
        raise NoskewError(
            f"the model reads the built-in digits badly with every scaling ({scores}): "
            "is it an MNIST model?"
        )
    accurate = [scaling for scaling, share in accuracy.items() if share >= best_accuracy - 0.05]
    plausible = [scaling for scaling in accurate if has_sane_confidence[scaling]] or accurate
    if image.scaling in plausible:
        return
    why = "its confidences are extreme" if image.scaling in accurate else "it makes more mistakes"
    best = max(plausible, key=lambda scaling: accuracy[scaling])
    raise NoskewError(
        f"with --pixels {image.scaling} {why} on the built-in digits ({scores}); "
        f"--pixels {best} fits best"
    )
