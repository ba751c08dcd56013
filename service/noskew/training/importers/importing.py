"""`noskew import`: publishes a Keras model that was trained elsewhere."""

import math
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from msgspec.structs import replace

from noskew.artifact.manifest import Interval, Manifest
from noskew.errors import InvalidInput, NoskewError
from noskew.progress import say
from noskew.schema import Feature, Image, Label, PixelScaling
from noskew.training import evaluation, report, statistics
from noskew.training.draft import Draft
from noskew.training.importers import keras_file, labelled, outputs, synthetic_rows
from noskew.training.importers.keras_file import KerasFile
from noskew.training.importers.options import ImportOptions
from noskew.training.importers.scaling_check import check_scaling
from noskew.training.importers.table_inputs import TableInputs, load_encoders, table_inputs
from noskew.training.job import Job, file_sha256
from noskew.training.keras_draft import keras_draft
from noskew.training.parity import RawRows

_CHECK_NOTE = (
    "Scores, ranges and intervals come from the rows of --check, "
    "and hold only if training did not see those."
)


def import_model(job: Job, options: ImportOptions) -> int:
    """Returns the published version."""
    _check_options(options)
    path = Path(options.model)
    saved = keras_file.load(path)
    encoders, target_encoder = load_encoders(options)
    model, classes = _served_model(saved, options, target_encoder)
    manifest = Manifest(
        task="classification" if classes else "regression",
        target=options.target_name(bool(classes)),
        features=[Feature("pixels", "pixels")],
        classes=classes,
        description=options.description,
    )
    rows: RawRows
    if options.pixels:
        scaler = None
        image = _image_of_shape(saved.input_shape, options.pixels, options.digits)
        if options.digits:
            check_scaling(model, image, classes)
        rows = synthetic_rows.pictures(image)
        manifest = replace(manifest, image=image)
    else:
        table = _table_inputs(saved, options, encoders)
        scaler, rows = table.transformer, table.rows
        manifest = replace(
            manifest, features=table.features, inputs=table.inputs, ignored=table.ignored
        )

    draft = keras_draft(job, manifest, model, scaler)
    served = draft.check_parity(rows).outputs
    if classes and not (served.min() >= -1e-6 and np.allclose(served.sum(axis=1), 1, atol=1e-3)):
        raise NoskewError(
            "the model's outputs are not probabilities that sum to 1; --output-kind logits may fit"
        )
    say(f"parity: the served model equals the original on {len(rows)} made-up rows")
    if not options.check:
        return draft.publish(report.page(job.name, manifest))
    page = _evaluate(draft, Path(options.check), options)
    return draft.publish(page)


def _check_options(options: ImportOptions) -> None:
    if (options.scaler is None) == (options.pixels is None):
        raise NoskewError("give either --scaler (for a table) or --pixels (for pictures)")
    misplaced = (options.features or options.encoder) if options.pixels else options.digits
    if misplaced:
        raise NoskewError("--digits goes with --pixels; --features and --encoder go with --scaler")


def _served_model(
    saved: KerasFile, options: ImportOptions, target_encoder: Any
) -> tuple[keras.Model, list[Label]]:
    """The model with the output that noskew serves, and its classes.

    `target_encoder` is the target's LabelEncoder, its scaler, or None.
    """
    labels = options.labels(target_encoder)
    target_scaler = None if hasattr(target_encoder, "classes_") else target_encoder
    kind = outputs.output_kind(saved, options.output_kind, bool(labels) or options.digits)
    model = outputs.with_served_output(saved, kind)
    if target_scaler is not None:
        model = outputs.with_unscaled_target(model, target_scaler, kind)
    if kind == "regression":
        return model, []
    width = model.outputs[0].shape[1]
    classes = labels or list(range(width))
    distinct = len(set(classes))
    if len(classes) != width or distinct != width:
        raise NoskewError(f"the model has {width} classes, and {distinct} different ones are named")
    return model, classes


def _image_of_shape(shape: list[int], scaling: PixelScaling, digits: bool) -> Image:
    if len(shape) == 1:
        height = width = math.isqrt(shape[0])
    else:
        height, width = shape[:2]
    channels = shape[2] if len(shape) > 2 else 1
    if height * width * channels != math.prod(shape) or channels not in (1, 3):
        raise NoskewError(
            f"an input of shape {shape} is no picture: "
            "it must be a flat square, or height x width x 1 or 3"
        )
    if digits and (height, width, channels) != (28, 28, 1):
        raise NoskewError(f"--digits needs an input of 28 x 28 pixels, and this model's is {shape}")
    return Image(height, width, channels, shape, scaling, digits)


def _table_inputs(
    saved: KerasFile, options: ImportOptions, encoders: dict[str, Any]
) -> TableInputs:
    if len(saved.input_shape) != 1:
        raise NoskewError(
            f"the model's input has shape {saved.input_shape}, not a table's row; "
            "for pictures use --pixels"
        )
    first = next(x for x in saved.model.layers if not isinstance(x, keras.layers.InputLayer))
    normalization = None
    if isinstance(first, keras.layers.Normalization):
        normalization = np.ravel(first.mean), np.sqrt(np.ravel(first.variance))
    return table_inputs(options, encoders, saved.input_shape[0], normalization)


def _evaluate(draft: Draft, path: Path, options: ImportOptions) -> str:
    """Score the rows of --check, add their statistics to the manifest, and return the report."""
    data = labelled.read(path, draft.manifest, options.target, options.reading)
    try:
        answers = draft.check_parity(data.rows, float(data.truth.std()))
    except InvalidInput as error:
        raise NoskewError(
            f"{path} has rows that cannot be scored (counted from 0): {error}"
        ) from None
    draft.record_predictions(answers)
    features = draft.manifest.features
    frame = pictures = None
    if isinstance(data.rows, pd.DataFrame):
        features = [statistics.with_statistics(each, data.rows[each.name]) for each in features]
        frame = data.rows.copy()
        frame[data.target] = data.truth
    else:
        histogram = statistics.histogram(features[0], answers.observed[:, 0])
        features = [replace(features[0], histogram=histogram)]
        pictures = data.rows
    draft.update_manifest(
        features=features,
        target=data.target,
        ignored=[*draft.manifest.ignored, *data.others],
        metrics=evaluation.metrics(data.truth, answers),
        rows={"checked": len(data.truth)},
        data_sha256=file_sha256(path),
        notes=[_CHECK_NOTE],
    )
    if not draft.manifest.classes and len(data.truth) >= evaluation.FEWEST_FOR_INTERVAL:
        radius = evaluation.conformal_radius(np.abs(answers.outputs[:, 0] - data.truth))
        draft.update_manifest(interval=Interval(evaluation.COVERAGE, radius))
    return report.page(draft.job.name, draft.manifest, (), (data.truth, answers), frame, pictures)
