"""A batch's rows as the client sent them, for the log and for another version of the model."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from noskew.errors import listing, shown
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.number import NumberType
from noskew.preprocessing.columns.records import Records


def raw_fields(reader: Records, batch: Batch) -> dict[str, Any]:
    """Each field's cells, or its numbers with NaN for a missing one. A picture has its hash."""
    if reader.schema.image:
        return {"sha256": _picture_hashes(batch)}
    fields: dict[str, Any] = {}
    for at, field in enumerate(reader.types):
        values = batch.values[:, at]
        if field.is_plain_number:
            fields[field.name] = values
        elif at in batch.cells:
            fields[field.name] = batch.cells[at]
        else:  # they came as bare numbers
            numbers = values.tolist()
            fields[field.name] = [None if math.isnan(x) else field.cell(x) for x in numbers]
    return fields


def _picture_hashes(batch: Batch) -> list[str]:
    """Of the file, or else of the pixels as one byte each."""
    of_files: Sequence[str | None] = batch.cells.get(0) or [None] * len(batch.values)
    pixels = batch.values.round().astype(np.uint8)
    return [
        known or hashlib.sha256(row).hexdigest()
        for known, row in zip(of_files, pixels, strict=True)
    ]


def read_again(batch: Batch, first: Records, second: Records) -> Batch:
    """A batch that the `first` reader made, as the `second` would have read the same request."""
    if first.schema.image:
        return Batch(batch.values, warnings=batch.warnings)  # those of decoding its files
    columns = list(raw_fields(first, batch).values())
    again = second.columns([columns[place] for place in second.locate(first.names)])
    again.lenient = batch.lenient
    return again


def why_not_shadow(live: Predictor, other: Predictor) -> str | None:
    """Why the other version cannot score the live version's requests, if it cannot."""
    if other.manifest.task != live.manifest.task:
        return f"it is a {other.manifest.task} model, and the live version is not"
    if other.manifest.image != live.manifest.image:
        return "it takes other pictures than the live version, or prepares them in another way"
    first, second = live.reader, other.reader
    places, _ = second.match(first.names, extras=True)
    missing = [name for name, place in zip(second.names, places, strict=True) if place is None]
    if missing:
        return f"it needs fields that the live version does not take: {listing(missing)}"
    for field, place in zip(second.types, places, strict=True):
        # Only the value of a number is kept, so `007` could not be told from `7`.
        if first.types[place or 0].is_plain_number and not isinstance(field, NumberType):
            return f"it does not read {shown(field.name)} as a number, as the live version does"
    return None


def why_not_canary(live: Predictor, other: Predictor) -> str | None:
    """A canary's answers must also fit into the live version's replies."""
    reason = why_not_shadow(live, other)
    if reason:
        return reason
    if other.manifest.classes != live.manifest.classes:
        return "its classes differ from the live version's, so one reply cannot hold both"
    if live.manifest.interval and not other.manifest.interval:
        return "it gives no intervals, and the live version does"
    if other.manifest.target_unit != live.manifest.target_unit:
        return "it answers in another unit than the live version"
    return None
