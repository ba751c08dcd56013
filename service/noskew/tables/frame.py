"""A pandas or polars frame, neither of which is imported here."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from noskew.tables.options import ReadOptions
from noskew.tables.table import Block, Cell, Table, to_cells


def column_cells(column: Any) -> Any:
    """A column as an array of numbers with NaN for missing values, or else a list with None."""
    array = column.to_numpy()
    if array.dtype.kind in "iuf":
        return array
    gaps = column.isna() if hasattr(column, "isna") else column.is_null()
    if array.dtype.kind == "M":  # NumPy would drop the zone, and give nanoseconds as integers
        array = np.array(column.to_list(), object)
    cells = array.astype(object)
    cells[gaps.to_numpy()] = None
    return cells.tolist()


class FrameTable(Table):
    usual_mark = "."

    def __init__(self, frame: Any, options: ReadOptions) -> None:
        super().__init__([str(name).strip() for name in frame.columns], options)
        by_position = frame.iloc if hasattr(frame, "iloc") else frame
        self._columns = [_cells(by_position[:, at]) for at in range(len(self.header))]
        self._row_count = len(frame)

    def blocks(self, size: int) -> Iterator[Block]:
        step = self._rows_in(size)
        for start in range(0, self._row_count, step):
            positions = range(start, min(start + step, self._row_count))
            yield Block([column[start : start + step] for column in self._columns], positions)


def _cells(column: Any) -> list[Cell]:
    cells = column_cells(column)
    if isinstance(cells, np.ndarray):
        is_short = cells.dtype.kind == "f" and cells.itemsize < 8  # a float32 0.1 stays 0.1
        cells = (cells.astype(str).astype(np.float64) if is_short else cells).tolist()
    return to_cells([cell.item() if isinstance(cell, np.number) else cell for cell in cells])
