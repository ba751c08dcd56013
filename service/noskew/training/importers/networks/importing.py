"""`noskew import` of a neural network: its file and options into a draft that is proven."""

import io
import zipfile
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from noskew.artifact.manifest import SCALER, Manifest
from noskew.errors import NoskewError
from noskew.preprocessing.pictures.pixels import PixelRules
from noskew.progress import say
from noskew.schema import Feature, Label, PixelScaling
from noskew.training import parity
from noskew.training.draft import Draft
from noskew.training.importers.networks import graph_reading, onnx_file, pictures, rows
from noskew.training.importers.networks.outputs import served_output
from noskew.training.importers.networks.proof import Proof
from noskew.training.importers.networks.saved_network import SavedNetwork
from noskew.training.importers.networks.scaling_check import check_first_layer, check_on_digits
from noskew.training.importers.options import ImportOptions
from noskew.training.importers.table_inputs import load_encoders
from noskew.training.job import Job

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


def is_network(path: Path) -> bool:
    if _is_saved_model(path) or path.suffix.lower() in (".onnx", ".keras", ".h5", ".hdf5"):
        return True
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return "model.weights.h5" in archive.namelist()
    with path.open("rb") as file:
        return file.read(len(_HDF5_SIGNATURE)) == _HDF5_SIGNATURE


def network_draft(job: Job, options: ImportOptions) -> Draft:
    _check_options(options)
    saved = _load(Path(options.model))
    if options.pixels:
        return _picture_draft(job, options, saved, options.pixels)
    return _table_draft(job, options, saved)


def _is_saved_model(path: Path) -> bool:
    return path.is_dir() or path.name == "saved_model.pb"


def _load(path: Path) -> SavedNetwork:
    """TensorFlow is imported only for its own files."""
    if path.suffix.lower() == ".onnx":
        return onnx_file.load(path)
    if _is_saved_model(path):
        from noskew.training.importers.networks import saved_model

        return saved_model.load(path if path.is_dir() else path.parent)
    from noskew.training.importers.networks import keras_file

    return keras_file.load(path)


def _check_options(options: ImportOptions) -> None:
    for_tables = options.features or options.encoder
    for_pictures = options.digits or options.resize
    if for_tables if options.pixels else for_pictures:
        raise NoskewError(
            "--digits and --resize go with --pixels; --features and --encoder go with --scaler"
        )
    if options.digits and options.resize:
        raise NoskewError("--digits finds and frames the digit itself, so it takes no --resize")


def _table_draft(job: Job, options: ImportOptions, saved: SavedNetwork) -> Draft:
    encoders, target_encoder = load_encoders(options)
    saved, table, front = rows.row_input(saved, options, encoders)
    output = served_output(saved, options, target_encoder)
    manifest = _manifest(
        options, output.classes, features=table.features, inputs=table.inputs, ignored=table.ignored
    )
    scaler = io.BytesIO()
    joblib.dump(table.transformer, scaler)
    saved = replace(
        saved, libraries={**saved.libraries, "scikit-learn": metadata.version("scikit-learn")}
    )
    proof = Proof(saved, front, output, table.transform)
    draft = proof.draft(job, manifest, table.rows, {SCALER: scaler.getvalue()})
    say(f"parity: the served model equals the original on {len(table.rows)} made-up rows")
    return draft


def _picture_draft(
    job: Job, options: ImportOptions, saved: SavedNetwork, scaling: PixelScaling
) -> Draft:
    if len(saved.inputs) > 1:
        raise NoskewError(f"the model has {len(saved.inputs)} inputs, and a picture is one")
    image, front = pictures.picture_input(saved.row_shape, scaling, options)
    if saved.inputs[0].dtype.kind != "f" and (scaling != "raw" or front.normalization):
        raise NoskewError("the model takes whole numbers: pass --pixels raw, and no --scaler")
    if not front.normalization:
        own_scaling = graph_reading.own_scaling(saved.model.graph, saved.inputs[0].name)
        check_first_layer(scaling, *own_scaling)
    output = served_output(saved, options, None)
    features = [Feature("pixels", "pixels")]
    manifest = _manifest(options, output.classes, features=features, image=image)

    def scaled(pixels: np.ndarray) -> np.ndarray:
        return PixelRules(image).prepare(parity.pixel_batch(pixels)).inputs

    proof = Proof(saved, front, output, scaled)
    if image.digits:
        check_on_digits(proof.answer_scaled, image, output.classes)
    pixels = pictures.made_up_pixels(image)
    draft = proof.draft(job, manifest, pixels, {})
    proven_on = f"{len(pixels)} made-up pictures"
    if image.resize:
        files = pictures.made_up_files(image)
        has_tensorflow = "tensorflow" in saved.libraries
        loaded = [pictures.load_as_in_training(file, image, has_tensorflow) for file in files]
        proof.check_files(draft, files, np.stack(loaded))
        proven_on += f" and {len(files)} image files"
        say(pictures.assumptions(image, front, options))
    say(f"parity: the served model equals the original on {proven_on}")
    return draft


def _manifest(options: ImportOptions, classes: list[Label], **inputs: Any) -> Manifest:
    return Manifest(
        task="classification" if classes else "regression",
        target=options.target_name(bool(classes)),
        classes=classes,
        description=options.description,
        **inputs,
    )
