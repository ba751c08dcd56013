"""Opens a table file. Its format is told from its content, never from its name."""

from contextlib import ExitStack
from pathlib import Path
from shutil import copyfileobj
from typing import IO

from noskew.tables import archives
from noskew.tables.delimited import DelimitedTable
from noskew.tables.encoding import decide_encoding
from noskew.tables.json_records import STARTS_AS_JSON, JsonTable
from noskew.tables.options import Expected, ReadOptions, needs_extra, unreadable
from noskew.tables.table import Table

_WORKBOOKS = (archives.ZIP, b"\xd0\xcf\x11\xe0")
_PARQUET = b"PAR1\x15"
BINARY_SIGNATURES = (*_WORKBOOKS, _PARQUET, *archives.SIGNATURES)
_MARKUP = (b"<!doctype", b"<html", b"<?xml", b"<table")


def open_table(
    source: Path | IO[bytes], expected: Expected, options: ReadOptions, stack: ExitStack
) -> Table:
    """Decide the format, the encoding, the separator and the header, or raise InvalidInput.

    A path may also be a folder of Parquet parts. The table can be read until `stack` is closed.
    """
    if isinstance(source, Path) and source.is_dir():
        return _parquet(source, options)
    file = stack.enter_context(source.open("rb")) if isinstance(source, Path) else source
    if not file.seekable():
        pipe, file = file, archives.scratch_file(None, stack)
        copyfileobj(pipe, file)
    file = archives.unpack(file, options.max_bytes, stack)
    file.seek(0)
    start = file.read(4096)
    if start.startswith(_PARQUET):
        return _parquet(file, options)
    if start.startswith(_WORKBOOKS):
        from noskew.tables.workbook import WorkbookTable

        return WorkbookTable(file, expected.names, options, stack)
    if start.lstrip().lower().startswith(_MARKUP):
        raise unreadable("this is a web page or XML, not a table: save it as CSV or xlsx")
    if start.startswith(b"version https://git-lfs"):
        raise unreadable("this is a Git LFS pointer, not the table: run `git lfs pull`")

    encoding, note = decide_encoding(file, [*expected.names, *expected.categories], options)
    table: Table
    if STARTS_AS_JSON.match(start.decode(encoding, "ignore").lstrip("\ufeff")):
        table = JsonTable(file, encoding, options)
    else:
        table = DelimitedTable(file, encoding, expected.names, options)
    if note:
        table.notes["encoding"] = note
    return table


def _parquet(source: Path | IO[bytes], options: ReadOptions) -> Table:
    try:
        from noskew.tables.parquet import ParquetTable
    except ModuleNotFoundError:
        raise needs_extra("Parquet") from None
    return ParquetTable(source, options)
