"""The rows of `noskew import --check`."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.preprocessing.columns.cells import Cells
from noskew.schema import TEXTUAL, Feature, name_key
from noskew.training.data import dataset, sources
from noskew.training.data.columns import Reading
from noskew.training.evaluation import Numbers

_USUAL_TARGETS = ("target", "label", "y", "class")


@dataclass(frozen=True)
class Labelled:
    rows: pd.DataFrame | np.ndarray
    truth: Numbers
    target: str
    others: list[str]


def read(path: Path, manifest: Manifest, target: str | None) -> Labelled:
    if manifest.image and path.suffix == ".npz":
        return _arrays(path, manifest)
    fields = [] if manifest.image else [feature.name for feature in manifest.features]
    source = sources.read(path, [*fields, target or "label"])
    names = [column.name for column in source.columns]
    places = [dataset.required(name, names) for name in fields]
    left = [name for place, name in enumerate(names) if place not in places and name]
    usual = [name for name in left if name_key(name) in _USUAL_TARGETS]
    if not (target or len(left) == 1 or len(usual) == 1):
        raise NoskewError(
            f"say with --target which column of {path} holds the answers; beside the fields it has {listing(left)}"
        )
    place = dataset.required(target or (left if len(left) == 1 else usual)[0], names)
    kept = dataset.labelled_rows(source, place)
    if not len(kept):
        raise NoskewError(f"the column {shown(names[place])} is empty")

    def column(at: int, text: bool) -> pd.Series:
        reading = Reading(source.columns[at], source, kept)
        if not text and reading.has_strays:
            raise NoskewError(f"{path}: {reading.strays()}")
        return reading.categories(as_text=True) if text else reading.numbers()

    truth = _truth(column(place, bool(manifest.classes)).tolist(), manifest)
    if manifest.image:
        pixels = [column(at, False) for at, name in enumerate(names) if at != place and name]
        return Labelled(_pictures(np.column_stack(pixels), manifest), truth, names[place], [])
    columns = {
        x.name: _spelled(column(at, x.type in TEXTUAL), x) for x, at in zip(manifest.features, places, strict=True)
    }
    return Labelled(pd.DataFrame(columns), truth, names[place], [name for name in left if name != names[place]])


def _spelled(column: pd.Series, feature: Feature) -> pd.Series:
    """Categories in the encoder's own spelling."""
    if feature.type not in TEXTUAL or not feature.categories:
        return column
    cells, known = Cells(feature), dict(enumerate(feature.categories))
    return column.map(lambda cell: known.get(cells.position(cell), cell), na_action="ignore").astype(object)  # type: ignore[call-overload]


def _truth(labels: list[object], manifest: Manifest) -> Numbers:
    if not manifest.classes:
        return np.array(labels, np.float64)
    positions, _ = Cells(Feature("", "string", categories=list(manifest.classes))).read(labels)
    if not (known := positions >= 0).all():
        raise NoskewError(
            f"the label {shown(labels[known.argmin()])} is not one of the classes, {listing(manifest.classes)}; "
            "--classes names them in the order of the outputs"
        )
    return positions.astype(np.int64)


def _pictures(pixels: np.ndarray, manifest: Manifest) -> np.ndarray:
    if not manifest.image or pixels.size != len(pixels) * manifest.width:
        raise NoskewError(f"each checked picture must have {manifest.width} values, not {pixels.size // len(pixels)}")
    return pixels.reshape(len(pixels), *manifest.image.layouts[1])


def _arrays(path: Path, manifest: Manifest) -> Labelled:
    try:
        with np.load(path) as arrays:
            pixels, labels = (arrays[f"{key}_test" if f"{key}_test" in arrays else key] for key in "xy")
    except (ValueError, KeyError):
        raise NoskewError(f"{path} must hold the arrays x and y, or x_test and y_test") from None
    if labels.size != len(pixels) or not len(pixels):
        raise NoskewError(f"{path} must hold one label for each picture")
    return Labelled(_pictures(pixels, manifest), _truth(labels.ravel().tolist(), manifest), "label", [])
