"""Writes xlsx and Parquet files block by block. Both keep numbers apart from text."""

import math
import re
from collections.abc import Sequence
from typing import IO, Any

from noskew.errors import NoskewError
from noskew.tables.options import needs_extra

_MOST_ROWS = 1_048_576
_MOST_CHARACTERS = 32_767
_ROW_GROUP = 100_000
# Text that is surely a number, and that a number would not alter as it would 007 or 1.500.
_EXACT_NUMBER = re.compile(r"(?=.{1,15}$)-?(?:0|[1-9][0-9]*)(?:\.(?![0-9]{3}$)[0-9]*[1-9])?")


class XlsxWriter:
    def __init__(self, file: IO[bytes], names: Sequence[str]) -> None:
        try:
            import xlsxwriter
        except ModuleNotFoundError:
            raise needs_extra("Excel") from None
        self._book = xlsxwriter.Workbook(file, {"constant_memory": True, "use_zip64": True})
        self._sheet = self._book.add_worksheet()
        self._row = 0
        self.write([[name] for name in names], [str] * len(names))

    def write(self, columns: Sequence[Any], types: Sequence[type | None]) -> None:
        """A column whose type is None may mix numbers and text."""
        if self._row + len(columns[-1]) > _MOST_ROWS:
            raise NoskewError(f"a sheet holds only {_MOST_ROWS:,} rows: write CSV or Parquet")
        for row in zip(*columns, strict=True):
            for at, value in enumerate(row):
                if types[at] is None and isinstance(value, str) and _EXACT_NUMBER.fullmatch(value):
                    self._sheet.write_number(self._row, at, float(value))
                elif value is not None and value != "":
                    self._write_cell(at, value)
            self._row += 1

    def _write_cell(self, at: int, value: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self._row, at, value)
        elif isinstance(value, int | float) and math.isfinite(value):
            self._sheet.write_number(self._row, at, value)
        elif len(str(value)) > _MOST_CHARACTERS:
            raise NoskewError(f"row {self._row} has a cell too long for xlsx: write CSV or Parquet")
        else:
            self._sheet.write_string(self._row, at, str(value))  # which is never a formula

    def close(self) -> None:
        self._book.close()


class ParquetWriter:
    def __init__(self, file: IO[bytes], names: Sequence[str]) -> None:
        try:
            import pyarrow.parquet
        except ModuleNotFoundError:
            raise needs_extra("Parquet") from None
        self._arrow = pyarrow
        self._file = file
        self._names = _distinct(names)
        self._writer: Any = None
        self._waiting: list[Any] = []

    def write(self, columns: Sequence[Any], types: Sequence[type | None]) -> None:
        """A column whose type is None is written as text, unless it is an Arrow array."""
        arrays = [self._array(column, kind) for column, kind in zip(columns, types, strict=True)]
        batch = self._arrow.record_batch(arrays, names=self._names)
        if self._writer is None:
            self._writer = self._arrow.parquet.ParquetWriter(self._file, batch.schema)
        elif batch.schema != self._writer.schema:
            raise NoskewError("the files' columns differ in type: score them apart, or write CSV")
        self._waiting.append(batch)
        if sum(map(len, self._waiting)) >= _ROW_GROUP:
            self._flush()

    def _array(self, column: Any, kind: type | None) -> Any:
        arrow = self._arrow
        if isinstance(column, arrow.Array):
            return column
        if kind in (None, str):
            texts = [None if value in (None, "") else str(value) for value in column]
            return arrow.array(texts, arrow.string())
        types: dict[Any, Any] = {float: arrow.float64(), int: arrow.int64(), bool: arrow.bool_()}
        return arrow.array(column, types[kind])

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(self._arrow.Table.from_batches(self._waiting))
            self._waiting.clear()

    def close(self) -> None:
        if self._writer is not None:
            self._flush()
            self._writer.close()


def _distinct(names: Sequence[str]) -> list[str]:
    """Readers of Parquet refuse a name that stands twice."""
    taken: dict[str, None] = {}
    for name in names:
        while name in taken:
            name += "_"
        taken[name] = None
    return list(taken)
