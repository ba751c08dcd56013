"""Rows on their way from a fast decoder to the batcher."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from msgspec import Struct

from noskew.preprocessing.batch import Batch, RecordId

Float64s = bytes | memoryview  # row after row


class Packed(Struct, gc=False):
    """A batch without errors or warnings, which costs less to make than a `Batch`."""

    values: Float64s
    cells: dict[int, Sequence[Any]] | None = None
    ids: list[RecordId] | None = None

    def unpack(self, width: int) -> Batch:
        values = np.frombuffer(self.values).reshape(-1, width)
        return Batch(values, cells=self.cells or {}, ids=self.ids)


def join_ids(pieces: Sequence[Packed], rows_each: int) -> list[RecordId] | None:
    ids = [piece.ids for piece in pieces]
    if not any(ids):
        return None
    without_ids = [None] * rows_each
    return list(chain.from_iterable([each or without_ids for each in ids]))


def join_cells(pieces: Sequence[Packed]) -> dict[int, Sequence[Any]]:
    """Of pieces from one decoder, which keeps the cells of the same fields each time."""
    kept = [piece.cells or {} for piece in pieces]
    return {at: list(chain.from_iterable([cells[at] for cells in kept])) for at in kept[0]}
