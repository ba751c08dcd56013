"""The field `_id`, which names a record. It is echoed and logged, and is never an input."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from noskew.errors import Finding, shown
from noskew.preprocessing.batch import Batch, RecordId

ID = "_id"
_LONGEST = 256
_LARGEST = 2**63 - 1
_EXACT_FLOATS = 2**53

# What the fast decoder takes for an id.
JSON_ID: Any = (
    Annotated[str, Meta(min_length=1, max_length=_LONGEST)]
    | Annotated[int, Meta(ge=-_LARGEST, le=_LARGEST)]
    | None
)


def add_ids(batch: Batch, cells: Sequence[Any], rows: Sequence[int] | None = None) -> None:
    """Give ids to these rows, or to all. A row with an unusable id is refused."""
    if batch.ids is None:
        batch.ids = [None] * len(batch.values)
    if isinstance(cells, np.ndarray):
        cells = cells.tolist()
    for row, cell in zip(rows or range(len(cells)), cells, strict=True):
        try:
            batch.ids[row] = _read(cell)
        except ValueError:
            wanted = f"a whole number, or a text of up to {_LONGEST} characters"
            message = f"must be {wanted}, not {shown(cell)}"
            batch.errors.append(Finding([row], ID, "invalid_id", message))
            batch.refuse([row])


def _read(cell: Any) -> RecordId:
    if isinstance(cell, np.generic):
        cell = cell.item()
    if cell is None or cell == "" or cell != cell:
        return None
    if type(cell) is str and len(cell) <= _LONGEST:
        cell.encode()  # raises for half of a surrogate pair, which no reply could hold
        return cell
    if type(cell) is int and abs(cell) <= _LARGEST:
        return cell
    if type(cell) is float and cell.is_integer() and abs(cell) < _EXACT_FLOATS:
        return int(cell)
    raise ValueError(cell)
