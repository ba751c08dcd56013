"""A Parquet file, or a folder of Parquet parts."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa
from pyarrow import compute, parquet

from noskew.tables.options import ReadOptions, too_large, unreadable
from noskew.tables.parquet_pages import pages
from noskew.tables.table import Block, Cell, Table, to_cells

_SMALLEST_PAGE = 256  # bytes that a page counts for, so that countless empty ones are refused


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise unreadable(f"this is not a Parquet file that can be read: {error}") from None


class ParquetTable(Table):
    def __init__(self, source: IO[bytes] | Path, options: ReadOptions) -> None:
        self._most_rows = sys.maxsize  # in one batch
        with _refusing_damage():
            if isinstance(source, Path):
                self._source = _dataset(source)
                names, self._row_count = self._source.schema.names, self._source.count_rows()
            else:
                self._source = self._open(source, options.max_bytes)
                names = self._source.schema_arrow.names
                self._row_count = self._source.metadata.num_rows
        # pandas stores an unnamed index under such a name, when its rows were filtered.
        self._kept = [at for at, name in enumerate(names) if not name.startswith("__index_level_")]
        self._rows_read = 0
        super().__init__([names[at].strip() for at in self._kept], options)

    def _open(self, file: IO[bytes], max_bytes: int | None) -> Any:
        if max_bytes is None:
            return parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 20)
        metadata = parquet.read_metadata(file)
        groups = map(metadata.row_group, range(metadata.num_row_groups))
        chunks = [(at, group.column(at)) for group in groups for at in range(group.num_columns)]
        texts, delta_texts = set(), set()
        inflated = delta_bytes = 0
        for at, chunk in chunks:
            column = metadata.schema.column(at)
            is_delta = any(name.endswith("BYTE_ARRAY") for name in chunk.encodings)
            for page in pages(file, chunk):
                # Repeated values take next to no room, so each counts as a short cell of text.
                inflated += max(page.size, page.values * max(2, column.length), _SMALLEST_PAGE)
                delta_bytes = max(delta_bytes, page.size if is_delta else 0)
                if inflated > max_bytes:
                    raise too_large(max_bytes)
            if is_delta and not column.max_repetition_level:
                delta_texts.add(column.path)
            elif chunk.physical_type == "BYTE_ARRAY":
                texts.add(column.path)
        # As dictionaries, many copies of one long text can be measured before they are made.
        # pyarrow cannot read delta-encoded text so, but no such text is longer than its page.
        if delta_texts:
            self._most_rows = max(1, max_bytes // max(1, delta_bytes * len(delta_texts)))
        as_dictionaries = list(texts - delta_texts)
        return parquet.ParquetFile(file, metadata=metadata, read_dictionary=as_dictionaries)

    def share_read(self) -> float:
        return self._rows_read / max(1, int(self._row_count))

    def blocks(self, size: int) -> Iterator[Block]:
        self._rows_read = inflated = 0
        max_bytes = self.options.max_bytes
        with _refusing_damage():
            for batch in self._batches(min(self._rows_in(size), self._most_rows)):
                batch = batch.select(self._kept)
                if max_bytes is not None:
                    inflated += sum(map(_inflated_size, batch.columns))
                    if inflated > max_bytes:
                        raise too_large(max_bytes)
                positions = range(self._rows_read + 1, self._rows_read + len(batch) + 1)
                self._rows_read += len(batch)
                if positions:
                    yield Block(list(map(_cells, batch.columns)), positions, arrow=batch)

    def _batches(self, rows: int) -> Any:
        if isinstance(self._source, parquet.ParquetFile):
            return self._source.iter_batches(rows, use_threads=False)
        return self._source.to_batches(batch_size=rows, batch_readahead=1, fragment_readahead=1)


def _dataset(folder: Path) -> Any:
    """The parts that Spark, Dask or pandas wrote. A subfolder such as year=2020 is a column."""
    from pyarrow import dataset

    parts = dataset.dataset(folder, format="parquet", partitioning="hive")
    if not parts.files:
        raise ValueError("the folder is empty")
    schemas = [parts.schema, *(part.physical_schema for part in parts.get_fragments())]
    schema = pa.unify_schemas(schemas, promote_options="permissive")
    return dataset.dataset(folder, schema, format="parquet", partitioning="hive")


def _inflated_size(column: Any) -> int:
    if pa.types.is_dictionary(column.type):
        lengths = compute.binary_length(column.dictionary).take(column.indices)
        return int(compute.sum(lengths).as_py() or 0)
    if column.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return int(compute.sum(compute.binary_length(column)).as_py() or 0)
    if pa.types.is_struct(column.type):
        return sum(map(_inflated_size, column.flatten()))
    if pa.types.is_map(column.type):
        return _inflated_size(column.values)
    if pa.types.is_nested(column.type):
        return _inflated_size(column.flatten())
    return len(column)


def _cells(column: Any) -> list[Cell]:
    if pa.types.is_dictionary(column.type):
        column = column.dictionary_decode()
    kind = column.type
    if pa.types.is_float32(kind) or pa.types.is_decimal(kind):
        column = column.cast(pa.string()).cast(pa.float64())  # so that a float32 0.1 stays 0.1
    elif pa.types.is_timestamp(kind) and kind.unit == "ns":
        column = column.cast(pa.timestamp("us", kind.tz), safe=False)  # which Python can hold
    elif pa.types.is_binary(kind) or pa.types.is_large_binary(kind):
        return [_text(value) for value in column.to_pylist()]
    return to_cells(column.to_pylist())


def _text(value: bytes | None) -> str:
    """Some writers store text without saying so. Other bytes, such as a hash, become hex."""
    try:
        return (value or b"").decode()
    except UnicodeDecodeError:
        return (value or b"").hex()
