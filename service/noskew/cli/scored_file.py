"""Where `noskew predict` writes, and in which format."""

import gzip
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO, Any, Protocol

import numpy as np

from noskew.artifact.store import whole_file
from noskew.errors import NoskewError
from noskew.predictor import table_output
from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor
from noskew.predictor.table_input import InputBlock
from noskew.tables.table import Block
from noskew.tables.typed_writers import ParquetWriter, XlsxWriter

_TYPED_WRITERS: dict[str, type[XlsxWriter | ParquetWriter]] = {
    ".xlsx": XlsxWriter,
    ".parquet": ParquetWriter,
}
_OPEN_STREAM = re.compile(r"/dev/std(?:out|err)|/(?:dev|proc/[^/]+)/fd/\d+")


class ScoredFile(Protocol):
    def start(self, header: Sequence[str], number_fields: Mapping[int, int]) -> None:
        """`number_fields` gives, by column, the field that reads it as numbers."""

    def write(self, block: InputBlock, answers: Answers) -> None: ...


@contextmanager
def scored_file(predictor: Predictor, output: str | None) -> Iterator[ScoredFile]:
    with output_file(output) as (file, writer):
        if writer:
            with closing(_TypedFile(predictor, file, writer)) as typed:
                yield typed
        else:
            yield _CsvFile(predictor, file)


@contextmanager
def output_file(
    output: str | None,
) -> Iterator[tuple[IO[bytes], type[XlsxWriter | ParquetWriter] | None]]:
    """The open file, and the writer that its name asks for, or None for CSV."""
    suffix = Path(output or "").suffix.lower()
    if suffix in (".xls", ".json", ".jsonl", ".zip"):
        raise NoskewError(f"the output is CSV, xlsx or Parquet, so it should not be named {output}")
    with _destination(output) as file:
        if suffix == ".gz":
            compressed: Any = gzip.GzipFile("", "wb", 6, file)
            with compressed:
                yield compressed, None
        else:
            yield file, _TYPED_WRITERS.get(suffix)


@contextmanager
def _destination(output: str | None) -> Iterator[IO[bytes]]:
    if output is None or output == "-":
        yield sys.stdout.buffer
        return
    path = Path(output).resolve()
    is_device = os.path.exists(output) and not path.is_file()
    if is_device or _names_a_stream(output):
        with open(output, "ab") as file:  # a file behind `>>` keeps what it holds
            yield file
    elif path.parent.is_dir():
        with whole_file(path) as whole:
            yield whole
    else:
        raise NoskewError(f"the folder of {output} does not exist")


def _names_a_stream(output: str) -> bool:
    link = os.readlink(output) if os.path.islink(output) else ""
    return any(_OPEN_STREAM.fullmatch(name) for name in (os.path.abspath(output), link))


class _CsvFile:
    def __init__(self, predictor: Predictor, file: IO[bytes]) -> None:
        self._predictor = predictor
        self._file = file

    def start(self, header: Sequence[str], number_fields: Mapping[int, int]) -> None:
        self._file.write(table_output.csv_header(self._predictor, header))

    def write(self, block: InputBlock, answers: Answers) -> None:
        self._file.write(table_output.csv_rows(block.lines, answers))


class _TypedFile:
    """The fields that the model reads as numbers are written as the numbers that it read."""

    def __init__(
        self, predictor: Predictor, file: IO[bytes], writer: type[XlsxWriter | ParquetWriter]
    ) -> None:
        self._predictor = predictor
        self._file = file
        self._writer_class = writer
        self._writer: XlsxWriter | ParquetWriter | None = None

    def start(self, header: Sequence[str], number_fields: Mapping[int, int]) -> None:
        names = table_output.column_names(self._predictor, header)
        self._writer = self._writer_class(self._file, names)
        self._number_fields = number_fields
        input_types = [float if at in number_fields else None for at in range(len(header))]
        self._types = [*input_types, *table_output.answer_types(self._predictor).values()]

    def write(self, block: InputBlock, answers: Answers) -> None:
        assert self._writer
        rows = block.rows
        if isinstance(rows, Block) and rows.arrow and isinstance(self._writer, ParquetWriter):
            columns = rows.arrow.columns
        else:
            columns = list(rows.columns)
            for place, field in self._number_fields.items():
                columns[place] = self._numbers(block, field, columns[place])
        self._writer.write([*columns, *table_output.answer_columns(answers)], self._types)

    def _numbers(self, block: InputBlock, field: int, cells: Sequence[Any]) -> list[Any]:
        """A cell that held no number stays as it was, if the format allows text among numbers."""
        values = block.batch.values[:, field]
        numbers: list[Any] = values.tolist()
        for row in np.flatnonzero(np.isnan(values)).tolist():
            numbers[row] = cells[row] if isinstance(self._writer, XlsxWriter) else None
        return numbers

    def close(self) -> None:
        if self._writer:
            self._writer.close()
