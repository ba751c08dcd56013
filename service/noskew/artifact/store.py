"""The models folder: <name>/<version>/ and <name>/labels.json. Every change is one rename."""

import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Annotated, Any

import msgspec

from noskew.artifact.manifest import Manifest, sha256
from noskew.errors import BadArtifact, NoskewError, shown

LABELS = "labels.json"
STAGED = "staged"  # an empty file in a version's folder, until that version is promoted
_SHARE = "canary %"  # a key of labels.json that no label can have
_LAST = ".last"  # the highest number ever published, so that no number is used twice
_SCRATCH = ".scratch"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_VERSION = re.compile(r"[1-9][0-9]{0,17}")
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)


class TemporaryFailure(BadArtifact):
    """The files may be sound, but the process lacks memory, open files or permission."""


def check_name(name: str, what: str = "model name") -> None:
    if not _NAME.fullmatch(name):
        raise NoskewError(
            f"{shown(name)} cannot be a {what}: use up to 64 letters, digits, '-', '_' or '.', "
            "starting with a letter or digit"
        )


def _subfolders(folder: Path, pattern: re.Pattern[str]) -> list[str]:
    """Empty if the folder does not exist. One that cannot be read is not taken for empty."""
    try:
        with os.scandir(folder) as entries:
            return [each.name for each in entries if pattern.fullmatch(each.name) and _is_dir(each)]
    except OSError as error:
        if error.errno in _ABSENT:
            return []
        raise TemporaryFailure(f"the folder {folder} cannot be read: {error.strerror}") from None


def _is_dir(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError as error:  # a symlink that cannot be followed: reading from it will say why
        return error.errno not in _ABSENT


def folders(root: Path) -> list[str]:
    """The subfolders whose names a model could have, in no order."""
    return _subfolders(root, _NAME)


def names(root: Path) -> list[str]:
    """The models: folders that have a version, or that cannot be read and so may have one."""
    found = []
    for name in sorted(folders(root)):
        with suppress(TemporaryFailure):
            if not versions(root / name):
                continue
        found.append(name)
    return found


def versions(model: Path) -> list[int]:
    return sorted(map(int, _subfolders(model, _VERSION)))


def labels(model: Path) -> tuple[dict[str, int], float]:
    """Each label's version, and the percentage of the traffic that the label `canary` gets."""
    try:
        stored = msgspec.json.decode((model / LABELS).read_bytes(), type=dict[str, Any])
        share = msgspec.convert(stored.pop(_SHARE, 0), Annotated[float, msgspec.Meta(ge=0, le=100)])
        return msgspec.convert(stored, dict[str, int]), share
    except (FileNotFoundError, NotADirectoryError):
        return {}, 0
    except OSError as error:
        raise _read_failure(LABELS, error) from None
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise BadArtifact(f"{LABELS} is damaged ({error}): fix or delete it") from None


def staged(model: Path, numbers: Iterable[int]) -> set[int]:
    """Those of the versions that go live only once they are promoted."""
    return {number for number in numbers if os.path.lexists(f"{model}/{number}/{STAGED}")}


def _read_failure(name: str, error: OSError) -> BadArtifact:
    is_lasting = error.errno in (*_ABSENT, errno.EISDIR)
    kind = BadArtifact if is_lasting else TemporaryFailure
    return kind(f"{name} cannot be read: {error.strerror}")


def read(version: Path, name: str, manifest: Manifest | None = None) -> bytes:
    """One file of a version, checked against the manifest if that is given."""
    try:
        data = (version / name).read_bytes()
    except OSError as error:
        raise _read_failure(name, error) from None
    if manifest and sha256(data) != manifest.files.get(name):
        raise BadArtifact(f"{name} does not match its checksum")
    return data


@contextmanager
def whole_file(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that appears whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with partial.open("wb") as file:
            if path.exists():
                shutil.copymode(path, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def locked(model: Path) -> Iterator[None]:
    """Be the only writer of a model's folder. The lock of a killed writer is freed."""
    descriptor = os.open(model, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        shutil.rmtree(model / _SCRATCH, ignore_errors=True)
        yield
        os.fsync(descriptor)
    finally:
        shutil.rmtree(model / _SCRATCH, ignore_errors=True)
        os.close(descriptor)


def publish(root: Path, name: str, files: Mapping[str, bytes]) -> int:
    """Store the files as the model's next version, and return its number."""
    check_name(name)
    model = root / name
    model.mkdir(parents=True, exist_ok=True)
    with locked(model):
        (model / _SCRATCH).mkdir()
        for file_name, data in files.items():
            with whole_file(model / _SCRATCH / file_name) as file:
                file.write(data)
        last = int((model / _LAST).read_bytes()) if (model / _LAST).exists() else 0
        version = max([last, *versions(model)]) + 1
        with whole_file(model / _LAST) as file:
            file.write(b"%d\n" % version)
        (model / _SCRATCH).rename(model / str(version))
    return version


def write_labels(model: Path, labelled: Mapping[str, int], canary_share: float = 0) -> None:
    """The caller holds the lock."""
    stored = {**labelled, _SHARE: canary_share} if canary_share else labelled
    with whole_file(model / LABELS) as file:
        file.write(msgspec.json.encode(stored) + b"\n")


def remove(model: Path, version: int) -> None:
    """The caller holds the lock."""
    (model / _SCRATCH).mkdir(exist_ok=True)
    (model / str(version)).rename(model / _SCRATCH / str(version))


def linked_versions(model: Path, version: Path) -> set[int]:
    """The versions of `model` that a version's folder or files are in, or are linked through."""
    visited: set[Path] = set()
    _follow(version.absolute(), visited)
    with suppress(OSError):
        for file in version.iterdir():
            if file.is_symlink():
                _follow(file.absolute(), visited)
    real_model = model.resolve()
    names = [path.name for path in visited if path.parent == real_model]
    return {int(name) for name in names if _VERSION.fullmatch(name)}


def _follow(path: Path, visited: set[Path]) -> None:
    """Add all that opening the path passes through, including the middle of a chain of symlinks."""
    for prefix in (path, *path.parents):
        step = Path(os.path.realpath(prefix.parent), prefix.name)
        if step not in visited:
            visited.add(step)
            if step.is_symlink():
                _follow(step.parent / step.readlink(), visited)
