"""Takes a table out of the gzip or zip file around it."""

import bz2
import gzip
import io
import lzma
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO, Any

from noskew.errors import listing
from noskew.tables.options import too_large, unreadable

ZIP = b"PK\x03\x04"
_STREAMS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
    b"\xfd7zXZ\0": lzma.open,
}
SIGNATURES = (ZIP, *_STREAMS)
_WORKBOOK_PARTS = {"[Content_Types].xml", "xl/workbook.xml", "content.xml"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".data", ".xlsx", ".xls", ".parquet", ".jsonl", ".ndjson", ".gz"}
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    zlib.error,
    lzma.LZMAError,
    zipfile.BadZipFile,
)
_DEEPEST = 3


def scratch_file(max_bytes: int | None, stack: ExitStack) -> IO[bytes]:
    """In memory where its size is limited, so that a server needs no writable folder."""
    if max_bytes is not None:
        return io.BytesIO()
    return stack.enter_context(tempfile.TemporaryFile())


def unpack(file: IO[bytes], max_bytes: int | None, stack: ExitStack) -> IO[bytes]:
    """The file inside, or the file itself if it is no archive. `stack` closes what is opened."""
    for _ in range(_DEEPEST):
        try:
            content = _content(file, max_bytes)
            if content is None:
                return file
            with content:
                file = _copy(content, max_bytes, stack)
        except _DAMAGE as error:
            if getattr(error, "errno", None) not in (None, 22):  # such as a full disk
                raise
            raise unreadable(f"the archive or workbook is damaged or locked: {error}") from None
    raise unreadable("the archive holds archives within archives: unpack it first")


def _content(file: IO[bytes], max_bytes: int | None) -> IO[bytes] | None:
    file.seek(0)
    start = file.read(512)
    file.seek(0)
    if start[257:262] == b"ustar":
        raise unreadable("this is a tar archive: unpack it first")
    for signature, open_stream in _STREAMS.items():
        if start.startswith(signature):
            stream: IO[bytes] = open_stream(file)
            return stream
    if not start.startswith(ZIP):
        return None
    archive = zipfile.ZipFile(file)
    if max_bytes is not None and sum(part.file_size for part in archive.infolist()) > max_bytes:
        raise too_large(max_bytes)
    if _WORKBOOK_PARTS.intersection(archive.namelist()):
        return None
    member = archive.getinfo(_only_table(archive.namelist()))
    # zipfile inflates the other methods in one piece, whatever size is asked for.
    if max_bytes is not None and member.compress_type > zipfile.ZIP_DEFLATED:
        raise unreadable("the zip file must be compressed with the usual method, deflate")
    return archive.open(member)


def _only_table(names: list[str]) -> str:
    """The one table of a zip file, beside any README and the files that macOS adds."""
    paths = [PurePosixPath(name) for name in names if not name.endswith("/")]
    visible = [path for path in paths if not path.name.startswith(".")]
    tables = [path for path in visible if path.suffix.lower() in _TABLE_SUFFIXES]
    tables = tables or [path for path in visible if path.stem.lower() not in ("readme", "license")]
    if len(tables) != 1:
        found = listing(map(str, tables), 10)
        raise unreadable(f"the zip file must hold one table, and holds {found}: unpack it first")
    return next(name for name in names if PurePosixPath(name) == tables[0])


def _copy(content: IO[bytes], max_bytes: int | None, stack: ExitStack) -> IO[bytes]:
    """The content is read several times, so it is inflated once."""
    copy = scratch_file(max_bytes, stack)
    for chunk in iter(lambda: content.read(1 << 20), b""):
        copy.write(chunk)
        if max_bytes is not None and copy.tell() > max_bytes:
            raise too_large(max_bytes)
    return copy
