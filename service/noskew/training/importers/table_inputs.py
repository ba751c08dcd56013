"""The fields of a model that takes a row of numbers, from --scaler, --encoder and --features."""

import warnings
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd
from msgspec.structs import replace

from noskew.errors import NoskewError, shown
from noskew.schema import Feature, Input
from noskew.training import statistics
from noskew.training.importers import scaler_file, synthetic_rows
from noskew.training.importers.encoders import combine
from noskew.training.importers.options import ImportOptions
from noskew.training.translate import translate


@dataclass(frozen=True)
class TableInputs:
    transformer: Any  # from a frame of raw fields to the model's inputs
    features: list[Feature]
    inputs: list[Input]
    ignored: list[str]  # the columns that the transformer drops
    rows: pd.DataFrame  # made up, for the parity check

    def transform(self, rows: pd.DataFrame) -> Any:
        """The rows as a notebook would hand them to the model."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return self.transformer.transform(rows)
        except (ValueError, TypeError, AttributeError) as error:
            raise NoskewError(
                f"the parity check failed: the scaler raised {repr(error)[:300]}; "
                f"if a scikit-learn other than {metadata.version('scikit-learn')} saved it, "
                "fit and save it with this one"
            ) from None


def load_encoders(options: ImportOptions) -> tuple[dict[str, Any], Any]:
    """The encoders of --encoder by field, and the target's encoder or scaler, or None."""
    encoders = {}
    for pair in options.encoder:
        column, equals, file = pair.partition("=")
        if not equals:
            raise NoskewError(f"--encoder takes COLUMN=FILE, not {shown(pair)}")
        encoders[column] = scaler_file.unpickle(Path(file))
    target_encoder = encoders.pop(options.target or "", None)
    return encoders, target_encoder


def table_inputs(
    options: ImportOptions,
    encoders: dict[str, Any],
    width: int,
    normalization: synthetic_rows.Normalization | None = None,
) -> TableInputs:
    """For a model of `width` inputs, which may standardise them itself by `normalization`."""
    scaler = scaler_file.load_scaler(str(options.scaler), width)
    transformer, names = combine(scaler, options.features, encoders, width)
    try:
        features, inputs = translate(transformer, names, with_unseen=True)
    except AttributeError as error:
        raise NoskewError(
            f"the scaler is unfitted, or from a scikit-learn too old to read: {error}"
        ) from None
    if len(inputs) != width:
        raise NoskewError(
            f"the scaler gives {len(inputs)} columns and the model takes {width}; "
            "is an --encoder missing?"
        )
    used = sorted({each.feature for each in inputs})
    ignored = [name for index, name in enumerate(names) if index not in used]
    inputs = [replace(each, feature=used.index(each.feature)) for each in inputs]
    features = [features[index] for index in used]
    rows = synthetic_rows.table(features, inputs, normalization)
    features = [_with_example(feature, rows[feature.name]) for feature in features]
    return TableInputs(transformer, features, inputs, ignored, rows)


def _with_example(feature: Feature, column: pd.Series) -> Feature:
    example = feature.categories[0] if feature.categories else statistics.rounded(column[0])
    return replace(feature, example=example)
