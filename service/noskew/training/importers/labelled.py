"""The rows of `noskew import --check`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing, shown
from noskew.predictor.table_input import expected_of
from noskew.preprocessing.columns.category import CategoryType
from noskew.preprocessing.columns.types import column_type
from noskew.progress import say
from noskew.schema import Feature, name_key
from noskew.tables.notation import truth_value
from noskew.tables.options import Expected, ReadOptions
from noskew.tables.table import Table
from noskew.training.data import sources
from noskew.training.data.columns import Column
from noskew.training.data.dataset import only_numbers
from noskew.training.data.levels import level_text
from noskew.training.data.problems import Problems
from noskew.training.data.sources import Source
from noskew.training.data.target import labelled_rows
from noskew.training.evaluation import Numbers

_USUAL_TARGETS = ("target", "label", "y", "class")


@dataclass(frozen=True)
class Labelled:
    rows: pd.DataFrame | np.ndarray
    truth: Numbers | None
    target: str
    others: list[str]


def read(
    path: Path | Table,
    manifest: Manifest,
    target: str | None,
    options: ReadOptions,
    has_truth: bool = True,
) -> Labelled:
    if manifest.image and isinstance(path, Path) and path.suffix == ".npz":
        return _arrays(path, manifest)
    known = expected_of(manifest)
    expected = Expected([*known.names, target or "label"], known.categories)
    source = sources.read(path, expected, options)
    for note in source.notes:
        say(note)
    problems = Problems(source.misfits)
    places = []
    for name in known.names:
        with problems.gathered():
            places.append(sources.required(name, source.names))
    if len(places) < len(known.names):
        raise problems.error()
    others = [at for at, name in enumerate(source.names) if at not in places and name]
    rows, truth = np.arange(len(source.positions)), None
    if has_truth:
        place = sources.required(target or _target_among(others, source, manifest), source.names)
        target = source.names[place]
        others = [at for at in others if at != place]
        rows = _labelled_rows(source, place, manifest)
        with problems.gathered():
            truth = _truth_column(source, place, rows, manifest)
    target = target or manifest.target
    columns = []
    for at, used in enumerate(others if manifest.image else places):
        with problems.gathered():
            feature = manifest.features[0 if manifest.image else at]
            columns.append(_field(source, used, rows, feature))
    problems.raise_any()
    if manifest.image:
        pixels = np.array(columns).T.reshape(len(rows), len(columns))
        return Labelled(_pictures(pixels, manifest), truth, target, [])
    frame = pd.DataFrame(dict(zip(known.names, columns, strict=True)))
    return Labelled(frame, truth, target, [source.names[at] for at in others])


def _truth_column(
    source: Source, place: int, rows: NDArray[np.intp], manifest: Manifest
) -> Numbers:
    if not manifest.classes:
        return np.asarray(only_numbers(Column(source, place, rows)))
    labels = source.columns[place]
    return _truth([labels.cells[code] for code in labels.codes[rows]], manifest)


def _target_among(places: list[int], source: Source, manifest: Manifest) -> str:
    names = [source.names[at] for at in places if source.names[at] not in manifest.ignored]
    usual = names if len(names) == 1 else [x for x in names if name_key(x) in _USUAL_TARGETS]
    if len(usual) != 1:
        raise NoskewError(
            f"say with --target which column of --check holds the answers; "
            f"beside the fields it has {listing(names)}"
        )
    return usual[0]


def _labelled_rows(source: Source, place: int, manifest: Manifest) -> NDArray[np.intp]:
    column = source.columns[place]
    if manifest.classes:
        positions = _class_positions(column.cells, manifest)
        rows = np.flatnonzero(~np.isnan(positions)[column.codes])
    else:
        rows = labelled_rows(source, place, "regression", drops_strays=False, note=say)
    if not len(rows):
        raise NoskewError(f"the column {shown(column.name)} is empty")
    return rows


def _field(source: Source, place: int, rows: NDArray[np.intp], feature: Feature) -> pd.Series:
    """Numbers, or categories in the encoder's own spelling."""
    field = column_type(feature)
    column = source.columns[place]
    if field.takes_numbers:
        flags = [truth_value(str(cell)) for cell in column.cells]
        if None not in flags:  # as pd.get_dummies writes them
            return pd.Series(np.array(flags, float)[column.codes[rows]])
        return only_numbers(Column(source, place, rows))
    positions = field.read(column.cells)[0]
    known: dict[float, object] = dict(enumerate(feature.categories or []))
    levels = [
        np.nan if np.isnan(position) else known.get(position, level_text(cell))
        for cell, position in zip(column.cells, positions.tolist(), strict=True)
    ]
    return pd.Series(np.array(levels, object)[column.codes[rows]], dtype=object)


def _class_positions(labels: Sequence[object], manifest: Manifest) -> NDArray[np.float64]:
    return CategoryType(Feature("", "string", categories=list(manifest.classes))).read(labels)[0]


def _truth(labels: list[object], manifest: Manifest) -> Numbers:
    if not manifest.classes:
        return np.array(labels, np.float64)
    positions = _class_positions(labels, manifest)
    is_known = positions >= 0
    if not is_known.all():
        raise NoskewError(
            f"the label {shown(labels[is_known.argmin()])} is not one of the classes, "
            f"{listing(manifest.classes)}; --classes names them in the order of the outputs"
        )
    return positions.astype(np.int64)


def _pictures(pixels: np.ndarray, manifest: Manifest) -> np.ndarray:
    if not manifest.image or pixels.size != len(pixels) * manifest.width:
        found = pixels.size // len(pixels)
        raise NoskewError(f"each checked picture must have {manifest.width} values, not {found}")
    image = manifest.image
    has_channels_first = pixels.shape[1:] == (3, image.height, image.width)  # as in PyTorch
    if has_channels_first and pixels.shape[1:] != image.layouts[-1]:
        pixels = pixels.transpose(0, 2, 3, 1)
    return pixels.reshape(len(pixels), *image.layouts[1])


def _arrays(path: Path, manifest: Manifest) -> Labelled:
    try:
        with np.load(path) as arrays:
            pixels = arrays["x_test" if "x_test" in arrays else "x"]
            labels = arrays["y_test" if "y_test" in arrays else "y"]
    except (ValueError, KeyError):
        raise NoskewError(f"{path} must hold the arrays x and y, or x_test and y_test") from None
    if labels.size != len(pixels) or not len(pixels):
        raise NoskewError(f"{path} must hold one label for each picture")
    return Labelled(
        _pictures(pixels, manifest), _truth(labels.ravel().tolist(), manifest), "label", []
    )
