"""The models folder: <name>/<version>/ and <name>/labels.json. Every change is one rename."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import msgspec

from noskew.artifact.manifest import Manifest, sha256
from noskew.errors import BadArtifact, NoskewError, shown

LABELS = "labels.json"
_LAST = ".last"  # the highest number ever published, so that a deleted version's is not used again
_SCRATCH = ".scratch"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_VERSION = re.compile(r"[1-9][0-9]{0,17}")


def check_name(name: str, what: str = "model name") -> None:
    if not _NAME.fullmatch(name):
        raise NoskewError(
            f"{shown(name)} cannot be a {what}: use up to 64 letters, digits, '-', '_' or '.', "
            "starting with a letter or digit"
        )


def _entries(folder: Path, pattern: re.Pattern[str]) -> list[str]:
    try:
        with os.scandir(folder) as found:
            return [each.name for each in found if pattern.fullmatch(each.name) and each.is_dir()]
    except OSError:
        return []


def names(root: Path) -> list[str]:
    return sorted(name for name in _entries(root, _NAME) if versions(root / name))


def versions(model: Path) -> list[int]:
    return sorted(map(int, _entries(model, _VERSION)))


def labels(model: Path) -> dict[str, int]:
    try:
        return msgspec.json.decode((model / LABELS).read_bytes(), type=dict[str, int])
    except FileNotFoundError:
        return {}
    except (OSError, msgspec.MsgspecError, UnicodeError) as error:
        raise BadArtifact(f"{LABELS} cannot be read ({error}): mend or delete it") from None


def read(version: Path, name: str, manifest: Manifest | None = None) -> bytes:
    """One file of a version, checked against the manifest if that is given."""
    try:
        data = (version / name).read_bytes()
    except OSError as error:
        raise BadArtifact(f"{name} cannot be read: {error.strerror}") from None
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
    """Be the only writer of a model's folder. The system frees the lock of a writer that is killed."""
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


def write_labels(model: Path, labelled: Mapping[str, int]) -> None:
    """The caller holds the lock."""
    with whole_file(model / LABELS) as file:
        file.write(msgspec.json.encode(labelled) + b"\n")


def remove(model: Path, version: int) -> None:
    """The caller holds the lock."""
    (model / _SCRATCH).mkdir(exist_ok=True)
    (model / str(version)).rename(model / _SCRATCH / str(version))
