"""Publishes a Keras model that was trained elsewhere, once it is proven to be served as Keras runs it."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from msgspec.structs import replace

from noskew.artifact.manifest import Manifest
from noskew.errors import InvalidInput, NoskewError, shown
from noskew.predictor.card import drawn_seven
from noskew.progress import say
from noskew.schema import Feature, Image, Input, Interval, Label, PixelScaling
from noskew.training import evaluation, report, statistics
from noskew.training.candidate import Candidate
from noskew.training.data.dataset import plain
from noskew.training.importers import foreign_model, foreign_scaler, labelled
from noskew.training.importers.foreign_model import Foreign, OutputKind
from noskew.training.importers.scaling_check import check_scaling
from noskew.training.job import Job, file_sha256
from noskew.training.table.assembly import dense
from noskew.training.translate import translate

_MADE_UP_ROWS = 512


@dataclass(frozen=True)
class Request:
    """The options of `noskew import`."""

    model: str
    scaler: str | None
    features: list[str] | None
    encoder: list[str]
    pixels: PixelScaling | None
    digits: bool
    output_kind: OutputKind | None
    classes: list[str] | None
    check: str | None
    target: str | None


def import_model(job: Job, request: Request) -> int:
    if (request.scaler is None) == (request.pixels is None):
        raise NoskewError("give either --scaler (for a table) or --pixels (for pictures)")
    if (request.digits and not request.pixels) or (request.pixels and (request.features or request.encoder)):
        raise NoskewError("--digits goes with --pixels; --features and --encoder go with --scaler")
    foreign, encoders = foreign_model.load(Path(request.model)), _encoders(request.encoder)
    labels = _labels(request.classes) if request.classes else []
    of_target = encoders.pop(request.target or "", None)  # its LabelEncoder, or its scaler
    if hasattr(of_target, "classes_"):
        labels, of_target = [plain(label) for label in of_target.classes_.tolist()], None
    kind = foreign_model.output_kind(foreign, request.output_kind, bool(labels) or request.digits)
    model = foreign_model.with_served_output(foreign, kind)
    if of_target is not None:
        model = _in_own_units(model, of_target, kind)
    width = model.outputs[0].shape[1]
    classes = [] if kind == "regression" else labels or list(range(width))
    if classes and (len(classes) != width or len(set(classes)) != width):
        raise NoskewError(f"the model has {width} classes, and {len(set(classes))} different ones are named")
    manifest = Manifest(
        task="classification" if classes else "regression",
        target=request.target or ("label" if classes else "target"),
        features=[Feature("pixels", "pixels")],
        classes=classes,
        description=f"Imported from {Path(request.model).name.encode(errors='replace').decode()}.",
    )
    transformer, random = None, np.random.default_rng(0)
    if request.pixels:
        image = _image(foreign.shape, request.pixels, request.digits)
        if request.digits:
            check_scaling(model, image, classes)
        manifest = replace(manifest, image=image)
        rows = np.array(drawn_seven(image)) * random.uniform(0.6, 1, (32, image.size))
    else:
        transformer, features, inputs, unused = _table(foreign, str(request.scaler), request.features, encoders)
        rows = _made_up(features, _usual(foreign, inputs), random)
        features = [_with_example(each, rows[each.name]) for each in features]
        manifest = replace(manifest, features=features, inputs=inputs, ignored=unused)

    candidate = Candidate(job.name, manifest, model, transformer)
    outputs = candidate.prove(rows).outputs
    if classes and not (outputs.min() >= -1e-6 and np.allclose(outputs.sum(axis=1), 1, atol=1e-3)):
        raise NoskewError("the model's outputs are not probabilities that sum to 1; --output-kind logits may fit")
    say(f"parity: the served model equals the original on {len(rows)} made-up rows")
    page = (
        _checked(candidate, Path(request.check), request.target) if request.check else report.page(job.name, manifest)
    )
    return candidate.publish(job.models, page)


def _encoders(pairs: list[str]) -> dict[str, Any]:
    if bad := [pair for pair in pairs if "=" not in pair]:
        raise NoskewError(f"--encoder takes COLUMN=FILE, not {shown(bad[0])}")
    return {column: foreign_scaler.unpickle(Path(file)) for column, file in (pair.split("=", 1) for pair in pairs)}


def _in_own_units(model: keras.Model, scaler: Any, kind: OutputKind) -> keras.Model:
    (feature,), inputs = translate(scaler, ["target"])
    if kind != "regression" or len(inputs) != 1 or feature.categories:
        raise NoskewError("the target's encoder must be a LabelEncoder or, for a regression, a scaler of one column")
    x = keras.Input(model.inputs[0].shape[1:])
    return keras.Model(x, dense(model(x), [[inputs[0].scale]], [inputs[0].center]))


def _labels(texts: list[str]) -> list[Label]:
    whole = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", text) for text in texts)
    return [int(text) if whole else text for text in texts]


def _image(shape: list[int], scaling: PixelScaling, digits: bool) -> Image:
    side = math.isqrt(shape[0])
    height, width, channels = [side, side, 1] if len(shape) == 1 else [*shape, 1][:3]
    if height * width * channels != math.prod(shape) or channels not in (1, 3):
        raise NoskewError(
            f"an input of shape {shape} is no picture: it must be a flat square, or height x width x 1 or 3"
        )
    if digits and (height, width, channels) != (28, 28, 1):
        raise NoskewError(f"--digits needs an input of 28 x 28 pixels, and this model's is {shape}")
    return Image(height, width, channels, shape, scaling, digits)


def _table(
    foreign: Foreign, scaler: str, given: list[str] | None, encoders: dict[str, Any]
) -> tuple[Any, list[Feature], list[Input], list[str]]:
    if len(foreign.shape) != 1:
        raise NoskewError(f"the model's input has shape {foreign.shape}, not a table's row; for pictures use --pixels")
    width = foreign.shape[0]
    transformer, names = foreign_scaler.combine(foreign_scaler.open_scaler(scaler, width), given, encoders, width)
    try:
        features, inputs = translate(transformer, names)
    except AttributeError as error:
        raise NoskewError(f"the scaler is unfitted, or from a scikit-learn too old to read: {error}") from None
    if len(inputs) != width:
        raise NoskewError(
            f"the scaler gives {len(inputs)} columns and the model takes {width}; is an --encoder missing?"
        )
    used = sorted({each.feature for each in inputs})
    inputs = [replace(each, feature=used.index(each.feature)) for each in inputs]
    return transformer, [features[at] for at in used], inputs, [x for at, x in enumerate(names) if at not in used]


def _usual(foreign: Foreign, inputs: list[Input]) -> dict[int, tuple[float, float]]:
    """Where each number lies and how much it varies, by the scaler and any Normalization layer."""
    center, scale = np.array([(each.center, each.scale) for each in inputs]).T
    first = next(layer for layer in foreign.model.layers if not isinstance(layer, keras.layers.InputLayer))
    if isinstance(first, keras.layers.Normalization):
        center, scale = center + np.ravel(first.mean) * scale, scale * np.sqrt(np.ravel(first.variance))
    return {each.feature: (center[at], scale[at]) for at, each in enumerate(inputs) if each.kind == "value"}


def _made_up(
    features: list[Feature], usual: dict[int, tuple[float, float]], random: np.random.Generator
) -> pd.DataFrame:
    """Rows for the parity check, with every category and gaps. The first row is the most usual one."""
    count = max(_MADE_UP_ROWS, *(len(each.categories or []) + len(each.rare) + 1 for each in features))
    columns = {}
    for at, feature in enumerate(features):
        if feature.categories:
            levels: list[Any] = [*feature.categories, *feature.rare, *[np.nan] * feature.nullable]
            columns[feature.name] = [levels[0], *(levels[x % len(levels)] for x in random.permutation(count - 1))]
        else:
            center, scale = usual.get(at, (0, 1))
            values = np.where(
                feature.nullable & (random.random(count) < 0.1), np.nan, random.normal(center, abs(scale), count)
            )
            columns[feature.name] = [center, *values[1:]]
    return pd.DataFrame(columns)


def _with_example(feature: Feature, column: pd.Series) -> Feature:
    return replace(feature, example=feature.categories[0] if feature.categories else statistics.rounded(column[0]))


def _checked(candidate: Candidate, path: Path, target: str | None) -> str:
    """Score labelled rows, keep what they show, and return the report."""
    data = labelled.read(path, candidate.manifest, target)
    try:
        answers = candidate.prove(data.rows, float(data.truth.std()))
    except InvalidInput as error:
        raise NoskewError(f"{path} has rows that cannot be scored (counted from 0): {error}") from None
    features, frame, pictures = candidate.manifest.features, None, None
    if isinstance(data.rows, pd.DataFrame):
        features = [statistics.described(each, data.rows[each.name]) for each in features]
        frame = data.rows.copy()
        frame[data.target] = data.truth
    else:
        features, pictures = (
            [replace(features[0], histogram=statistics.histogram(features[0], answers.observed[:, 0]))],
            data.rows,
        )
    candidate.update(
        features=features,
        target=data.target,
        ignored=[*candidate.manifest.ignored, *data.others],
        metrics=evaluation.metrics(data.truth, answers),
        rows={"checked": len(data.truth)},
        data_sha256=file_sha256(path),
        notes=[
            "Scores, ranges and intervals come from the rows of --check, and hold only if training did not see those."
        ],
    )
    if not candidate.manifest.classes and len(data.truth) >= evaluation.FEWEST_FOR_INTERVAL:
        radius = evaluation.conformal_radius(np.abs(answers.outputs[:, 0] - data.truth))
        candidate.update(interval=Interval(evaluation.COVERAGE, radius))
    return report.page(candidate.name, candidate.manifest, (), (data.truth, answers), frame, pictures)
