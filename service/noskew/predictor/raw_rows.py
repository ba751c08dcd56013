"""A batch's rows as the client sent them, for the log and for another version of the model."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from noskew.artifact.manifest import Manifest
from noskew.errors import listing
from noskew.preprocessing.batch import Batch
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
    fields = raw_fields(first, batch)
    again = second.columns([fields[name] for name in second.names])
    again.lenient = batch.lenient
    return again


def why_not_shadow(live: Manifest, other: Manifest) -> str | None:
    """Why the other version cannot score the live version's requests, if it cannot."""
    if other.task != live.task:
        return f"it is a {other.task} model, and the live version is not"
    if other.image != live.image:
        return "it takes other pictures than the live version, or prepares them in another way"
    sent = {feature.name for feature in live.features}
    missing = [feature.name for feature in other.features if feature.name not in sent]
    if missing:
        return f"it needs fields that the live version does not take: {listing(missing)}"
    return None


def why_not_canary(live: Manifest, other: Manifest) -> str | None:
    """A canary's answers must also fit into the live version's replies."""
    reason = why_not_shadow(live, other)
    if reason:
        return reason
    if other.classes != live.classes:
        return "its classes differ from the live version's, so one reply cannot hold both"
    if live.interval and not other.interval:
        return "it gives no intervals, and the live version does"
    if other.target_unit != live.target_unit:
        return "it answers in another unit than the live version"
    return None
