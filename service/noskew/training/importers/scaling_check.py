"""Tells from drawn digits whether a network was trained with the pixel scaling that it is said to have."""

from typing import get_args

import keras
import numpy as np
from msgspec.structs import replace

from noskew.errors import NoskewError
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.schema import Image, Label, PixelScaling
from noskew.training.candidate import run_keras
from noskew.training.digits import sketches

_EXAMPLES = 600


def check_scaling(model: keras.Model, image: Image, classes: list[Label]) -> None:
    """A wrong scaling shows as mistakes, as doubt about plain digits, or as certainty about two overlaid ones."""
    plain, labels = sketches.digits(_EXAMPLES, np.random.default_rng(0))
    overlaid = ((plain + np.roll(plain, 1, axis=0)) / 2)[labels != np.roll(labels, 1)]
    accuracy, sane = {}, {}
    for scaling in get_args(PixelScaling):
        rules = PixelRules(replace(image, scaling=scaling))
        found, doubtful = (run_keras(model, rules.scale(pictures.copy())) for pictures in (plain, overlaid))
        accuracy[scaling] = float(
            (np.array(list(map(str, classes)))[found.argmax(axis=1)] == labels.astype(str)).mean()
        )
        sane[scaling] = np.median(found.max(axis=1)) > 0.5 and (doubtful.max(axis=1) > 0.9999).mean() < 0.85
    top = max(accuracy.values())
    scores = ", ".join(f"{scaling} {share:.0%}" for scaling, share in accuracy.items())
    if top < 0.4:
        raise NoskewError(
            f"the model reads the built-in digits badly with every scaling ({scores}): is it an MNIST model?"
        )
    close = [scaling for scaling, share in accuracy.items() if share >= top - 0.05]
    good = [scaling for scaling in close if sane[scaling]] or close
    if image.scaling not in good:
        why = "its confidences are extreme" if image.scaling in close else "it makes more mistakes"
        best = max(good, key=accuracy.__getitem__)
        raise NoskewError(
            f"with --pixels {image.scaling} {why} on the built-in digits ({scores}); --pixels {best} fits best"
        )
