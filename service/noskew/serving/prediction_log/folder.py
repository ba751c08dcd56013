"""The log's files: their names, how they grow, and which are deleted.

Each writer appends only to files that it has made, so workers and replicas need not know of each
other, and none of them ever waits for another.
"""

import fcntl
import mmap
import os
import re
import secrets
import tempfile
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from noskew.errors import NoskewError

_FILE_NAME = re.compile(r"\d{4}-\d\d-\d\dT\d{6}Z-v(?P<version>\d+)-[0-9a-f]{16}\.jsonl")
_PAGE = 4096
_LARGEST_FILE = 64 << 20
# These are shares of the folder's limit. A writer makes room before it has written another _STEP.
# So up to 16 writers that do so at the same moment stay within the _HEADROOM.
_FILE_SHARE = 1 / 32
_STEP = 1 / 128
_HEADROOM = 1 / 8


class LogFile(NamedTuple):
    """They sort by age, the oldest first."""

    modified: int
    path: str
    size: int
    version: int


def prepare(root: Path) -> None:
    """Make the folder, or say why the log cannot be kept there."""
    try:
        root.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=root).close()
    except OSError as error:
        reason = "it is no folder" if isinstance(error, FileExistsError) else error.strerror
        raise NoskewError(f"the log cannot be written to {root}: {reason}") from None


def files_of(model_folder: Path) -> list[LogFile]:
    """Anything with another name, and any symlink, is not the log's own."""
    found = []
    with os.scandir(model_folder) as entries:
        for entry in entries:
            name = _FILE_NAME.fullmatch(entry.name)
            if name and entry.is_file(follow_symlinks=False):
                with suppress(FileNotFoundError):  # another writer has deleted it
                    status, version = entry.stat(), int(name["version"])
                    found.append(LogFile(status.st_mtime_ns, entry.path, status.st_size, version))
    return sorted(found)


class LogFolder:
    """One writer's view of the folder. Its methods wait for the disk, and raise OSError."""

    def __init__(self, root: Path, max_bytes: int) -> None:
        self._root, self._max_bytes = root, max_bytes
        self._file_bytes = min(_LARGEST_FILE, int(max_bytes * _FILE_SHARE))
        self._step_bytes = int(max_bytes * _STEP)
        # Padding may double the size of lines.
        self.piece_bytes = min(1 << 20, self._step_bytes // 2 - _PAGE // 2)
        self._room = 0  # what this writer may add before it looks at the folder again
        self._current: dict[tuple[str, int], Path] = {}  # by model and version

    def append(self, model: str, version: int, lines: bytes) -> None:
        """Write all of the lines or none. Only a single line may exceed `piece_bytes`."""
        if len(lines) > self._max_bytes // 2:
            raise OSError("a row is larger than half of NOSKEW_MAX_LOG_BYTES")
        if max(len(lines), min(2 * len(lines), self._step_bytes)) > self._room:
            self._make_room(len(lines))
        path, descriptor = self._open(model, version)
        try:
            self._room -= _append_whole(descriptor, lines)
        except OSError:
            if not os.fstat(descriptor).st_size:
                path.unlink()
            raise
        finally:
            os.close(descriptor)

    def _open(self, model: str, version: int) -> tuple[Path, int]:
        """The version's current file, or a new one if that is full, gone, or of another day."""
        now = f"{datetime.now(UTC):%Y-%m-%dT%H%M%SZ}"
        path = self._current.get((model, version))
        if path and path.name[:10] == now[:10]:
            with suppress(FileNotFoundError):
                if path.stat().st_size < self._file_bytes:
                    return path, os.open(path, os.O_WRONLY | os.O_APPEND)
        for folder in (self._root, self._root / model):
            folder.mkdir(0o700, exist_ok=True)
        path = self._root / model / f"{now}-v{version}-{secrets.token_hex(8)}.jsonl"
        self._current[model, version] = path
        return path, os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_EXCL, 0o600)

    def _files(self) -> list[LogFile]:
        files = []
        with suppress(FileNotFoundError), os.scandir(self._root) as entries:
            for entry in entries:
                with suppress(PermissionError, FileNotFoundError):  # such as lost+found
                    files += files_of(Path(entry.path)) if entry.is_dir() else []
        return sorted(files)

    def _make_room(self, needed: int) -> None:
        files = self._files()
        allowed = self._max_bytes * (1 - _HEADROOM) - max(0, needed - self._step_bytes)
        excess = sum(file.size for file in files) - allowed
        for file in files:
            if excess <= 0:
                break
            Path(file.path).unlink(missing_ok=True)
            excess -= file.size
        self._room = max(needed, self._step_bytes)

    def mend(self) -> None:
        """Cut off the half lines that killed writers have left. See `_paged` for which can be."""
        for file in self._files():
            if file.size and file.size % _PAGE == 0:
                with suppress(OSError, ValueError), open(file.path, "r+b") as stream:
                    fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)  # fails during a write
                    with mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
                        size, whole_lines = len(content), content.rfind(b"\n") + 1
                    if whole_lines < size:
                        stream.truncate(whole_lines)


def _append_whole(descriptor: int, lines: bytes) -> int:
    """Returns the number of bytes added. If the disk fills up, the file is left as it was."""
    with suppress(OSError):  # a file system without locks, on which `mend` does nothing
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    size = os.fstat(descriptor).st_size
    data = _paged(lines, size)
    unwritten = memoryview(data)
    try:
        while unwritten:
            unwritten = unwritten[os.write(descriptor, unwritten) :]
    except OSError:
        os.ftruncate(descriptor, size)
        raise
    return len(data)


def _paged(lines: bytes, offset: int) -> bytes:
    """The lines, padded with spaces so that none crosses from one page of the file to the next.

    The kernel makes a write visible page by page, and a kill stops it between two pages. So a
    reader never meets half a line, unless that line is longer than a page.
    """
    pieces: list[bytes] = []
    start, room = 0, _PAGE - offset % _PAGE
    while len(lines) - start > room:
        end = lines.rfind(b"\n", start, start + room) + 1
        if end:
            pieces += lines[start : end - 1].ljust(room - 1), b"\n"
            start, room = end, _PAGE
            continue
        end = lines.index(b"\n", start) + 1
        if end - start <= _PAGE:
            pieces.append(b" " * room)
            room = _PAGE
        else:
            pieces.append(lines[start:end])
            start, room = end, _PAGE - (end - start - room) % _PAGE
    return b"".join([*pieces, lines[start:]])
