"""Tests whether --pixels is the scaling that a network was trained with."""

from collections.abc import Callable
from typing import get_args

import numpy as np
from msgspec.structs import replace

from noskew.errors import NoskewError
from noskew.preprocessing.batch import Tensor
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.schema import Image, Label, PixelScaling
from noskew.training.digits import sketches

_EXAMPLES = 600
_LEVELS_OF_RAW_PIXELS = 20  # a centre or a scale this large makes sense only for 0 to 255


def check_first_layer(scaling: PixelScaling, centre: np.ndarray, scale: np.ndarray) -> None:
    """Refuse a scaling that the network's own `(pixel - centre) / scale` contradicts."""
    own = f"(pixel - {centre.mean():.4g}) / {scale.mean():.4g}"
    takes_raw = max(abs(centre.mean()), np.abs(scale).min()) >= _LEVELS_OF_RAW_PIXELS
    if takes_raw and scaling != "raw":
        raise NoskewError(
            f"the model starts by rescaling, {own}, so it takes pixels from 0 to 255: "
            f"pass --pixels raw, not {scaling}"
        )
    if scaling == "raw" and np.abs(scale).max() <= 0.5:
        raise NoskewError(
            f"the model starts by rescaling, {own}, so it takes pixels that are scaled already: "
            "pass --pixels unit or signed, not raw"
        )


def check_on_digits(run: Callable[[Tensor], Tensor], image: Image, classes: list[Label]) -> None:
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
        on_digits = run(rules.scale(digits.copy()))
        on_overlaid = run(rules.scale(overlaid.copy()))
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
