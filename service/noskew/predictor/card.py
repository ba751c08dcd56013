"""The model card: what a client needs to know of a version."""

from typing import Any

import msgspec
import numpy as np

from noskew.predictor.predictor import Predictor
from noskew.schema import Image, Schema

_SHOWN = (
    "task", "target", "target_unit", "description", "classes", "image", "interval", "metrics",
    "comparison", "rows", "ignored", "credit", "notes", "created", "seed", "positive", "threshold",
    "predicts", "weight", "split",
)  # fmt: skip


def drawn_seven(image: Image) -> list[int]:
    """A made-up picture: two strokes."""
    y, x = (
        np.mgrid[: image.height, : image.width]
        * 28
        / np.reshape([image.height, image.width], (2, 1, 1))
    )
    bar = np.hypot(y - 8, x - x.clip(7, 20))
    stem = np.hypot(y - y.clip(8, 24), x - 20 + (y - 8) / 2)
    ink = (2 - np.minimum(bar, stem)).clip(0, 1) * 255
    pixels: list[int] = np.repeat(ink.astype(int), image.channels).tolist()
    return pixels


def example(schema: Schema) -> dict[str, Any]:
    """A made-up record that the model accepts."""
    if schema.image:
        return {"pixels": drawn_seven(schema.image)}
    return {feature.name: feature.example for feature in schema.features}


def summary(predictor: Predictor) -> dict[str, Any]:
    manifest = predictor.manifest
    return {
        "name": predictor.name,
        "version": predictor.version,
        "task": manifest.task,
        "input": "image" if manifest.image else "table",
        "target": manifest.target,
        "description": manifest.description,
        "metrics": manifest.metrics,
    }


def card(predictor: Predictor) -> dict[str, Any]:
    manifest = predictor.manifest
    known = {key: getattr(manifest, key) for key in _SHOWN}
    document: dict[str, Any] = msgspec.json.decode(
        msgspec.json.encode(
            summary(predictor)
            | {key: value for key, value in known.items() if value or value == 0}
            | {
                "features": [field.card() for field in predictor.reader.types],
                "example": example(manifest),
            }
        )
    )
    for detail in ("knots", "below", "above", "logarithmic"):
        document.get("interval", {}).pop(detail, None)
    return document
