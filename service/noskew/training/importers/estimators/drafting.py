"""The draft of a fitted estimator: its graph, proven against the estimator itself."""

import warnings
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from msgspec.structs import replace
from onnx import TensorProto
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from noskew.artifact.graph import CLASS, Graph
from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError, listing
from noskew.predictor.network import Network
from noskew.progress import say
from noskew.schema import Label, name_key
from noskew.training.importers import scaler_file
from noskew.training.importers.encoders import combine
from noskew.training.importers.estimators import boosters, probing, transformers
from noskew.training.importers.estimators.columns import Field, library_of, step_name
from noskew.training.importers.estimators.conversion import Conversion
from noskew.training.importers.estimators.convert import convert
from noskew.training.importers.estimators.estimator_draft import TIED, EstimatorDraft
from noskew.training.importers.estimators.features import plain_feature, with_what_it_accepts
from noskew.training.importers.estimators.graph import INPUT
from noskew.training.importers.estimators.original import Original, column_names
from noskew.training.importers.options import ImportOptions
from noskew.training.importers.table_inputs import load_encoders
from noskew.training.job import Job
from noskew.training.translate import as_label

_NO_PROBABILITIES = (
    "The original model gives no probabilities, so the predicted class has 1 and the others 0. "
    "A CalibratedClassifierCV around it would give them."
)


def as_estimator(model: Any) -> Any:
    """With scikit-learn's interface, and known to be fitted."""
    library = library_of(model)
    if library in ("keras", "tensorflow", "torch"):
        raise NoskewError("save a neural network as a .keras or .onnx file, and import that file")
    if not hasattr(model, "predict") and not hasattr(model, "fit"):
        raise NoskewError(f"a {step_name(model)} is no model: it cannot predict")
    try:
        if library in boosters.LIBRARIES:
            model = boosters.importer(library).as_estimator(model)
        if library_of(model) in ("sklearn", *boosters.LIBRARIES):
            check_is_fitted(model)
    except NotFittedError:
        raise NoskewError(f"this {step_name(model)} is not fitted") from None
    return model


def estimator_draft(
    job: Job, model: Any, options: ImportOptions, dtypes: Mapping[str, Any] | None = None
) -> EstimatorDraft:
    """Checked for parity on made-up rows. `dtypes` are those of the user's own rows, by name."""
    if options.pixels or options.resize or options.digits or options.output_kind:
        raise NoskewError("--pixels, --resize, --digits and --output-kind are for neural networks")
    encoders, target_encoder = load_encoders(options)
    transformer, names = _transformer_and_names(model, options, encoders)
    dtype_of = {name_key(name): dtype for name, dtype in (dtypes or {}).items()}
    all_fields = [Field(name, dtype_of.get(name_key(name))) for name in names]
    target_scaler = None if hasattr(target_encoder, "classes_") else target_encoder
    original = Original(model, all_fields, transformer, target_scaler)

    conversion = Conversion(all_fields)
    fields, onnx, graph = _converted(conversion, original)
    classes = _classes(original, options.labels(target_encoder))
    network = Network(onnx, 1, graph)
    features = list(map(plain_feature, fields))
    usual = probing.usual_rows(network, fields, features).head(1)
    if original.outputs(usual).shape[1] != max(1, len(classes)):
        raise NoskewError("the model predicts several targets: fit and import one model for each")
    features = with_what_it_accepts(original, fields, features, usual)
    has_only_classes = classes and not original.has_probabilities
    manifest = Manifest(
        task="classification" if classes else "regression",
        target=options.target_name(bool(classes)),
        features=features,
        classes=classes,
        ignored=[field.name for field in all_fields if field not in fields],
        graph=graph,
        description=options.description,
        notes=[_NO_PROBABILITIES] if has_only_classes else [],
    )
    if has_only_classes:
        say(_NO_PROBABILITIES)
    if manifest.target in names and not options.target:
        manifest = replace(manifest, target=f"predicted {manifest.target}")
    draft = EstimatorDraft(job, manifest, onnx, network, original, has_ties=bool(conversion.ties))
    rows = probing.made_up_rows(network, fields, features, conversion.is_exact)
    draft.check_parity(rows)
    say(f"parity: the served model equals the original on {len(rows):,} made-up rows")
    return draft


def _transformer_and_names(
    model: Any, options: ImportOptions, encoders: dict[str, Any]
) -> tuple[Any, list[str]]:
    """What comes before the model, if anything does, and the names of the columns that go in."""
    own_names = column_names(model)
    width = len(own_names) or getattr(model, "n_features_in_", 0) or len(options.features or ())
    if encoders or options.scaler not in (None, "none"):
        scaler = scaler_file.load_scaler(options.scaler or "none", width)
        return combine(scaler, options.features, encoders, width, own_names)
    names = own_names or options.features
    if not names:
        raise NoskewError(
            "the model does not name its columns: name the fields in order with --features A,B,... "
            "or, if it was fitted on scaled values, give the --scaler"
        )
    if options.features and list(map(name_key, options.features)) != list(map(name_key, names)):
        raise NoskewError(f"--features differs from the model's own, {listing(names, 100)}")
    if len(names) != width or len(set(names)) < width:
        raise NoskewError(f"the model takes {width} columns, and {len(set(names))} are named")
    return None, list(names)


def _converted(conversion: Conversion, original: Original) -> tuple[list[Field], bytes, Graph]:
    """The fields that the graph takes, the graph, and the outputs that the server asks it for."""
    graph = conversion.graph
    try:
        with warnings.catch_warnings(action="ignore"):
            columns = conversion.raw_columns()
            columns = transformers.transform(conversion, original.transformer, columns)
            outputs = convert(conversion, original.model, columns)
    except AttributeError as error:
        raise NoskewError(
            f"a step is unfitted, or was saved by another version of its library: {error}. "
            "Call noskew.publish where the model was fitted"
        ) from None
    answer = outputs.values or graph.one_hot(str(outputs.chosen), len(original.classes))
    if original.target_scaler is not None:
        if original.classes:
            raise NoskewError("the encoder of a classifier's target must be a LabelEncoder")
        answer = transformers.undo(graph, original.target_scaler, answer)
    fields = conversion.connect_input()
    for flags in conversion.refusals:
        is_refused = graph.op("Greater", graph.row_sum(graph.double(flags)), 0)
        answer = graph.op("Where", is_refused, np.nan, answer)

    served = {graph.op("Cast", answer, to=TensorProto.FLOAT, name="answer"): TensorProto.FLOAT}
    if outputs.chosen:
        served[graph.op("Identity", outputs.chosen, name=CLASS)] = TensorProto.INT64
    declared = dict(served)
    if conversion.ties:
        is_tied = reduce(lambda one, other: graph.op("Or", one, other), conversion.ties)
        declared[graph.op("Identity", is_tied, name=TIED)] = TensorProto.BOOL
    return fields, graph.to_onnx(len(fields), declared), Graph([INPUT], list(served))


def _classes(original: Original, labels: list[Label]) -> list[Label]:
    count = len(original.classes)
    if labels and (len(labels) != count or len(set(labels)) != count):
        named = len(set(labels))
        raise NoskewError(f"the model has {count} classes, and {named} different ones are named")
    classes = labels or list(map(as_label, original.classes))
    if count == 1 or not all(isinstance(label, Label) for label in classes):
        raise NoskewError(
            "the model must predict one of two or more classes, each a word or number"
        )
    return classes
