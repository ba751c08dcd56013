"""Loads versions, and remembers both those that loaded and those that failed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.artifact.manifest import MANIFEST, ONNX
from noskew.errors import BadArtifact
from noskew.predictor.predictor import Predictor

_SPARE_VERSIONS = 8  # kept loaded besides those in use, over all models
# Every failure is retried, since ONNX Runtime reports a lack of memory as it does a damaged file.
_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 60.0

Stamp = tuple[int, ...] | None
VersionKey = tuple[str, int]  # a model's name, and a version
OnFailure = Callable[[str, int | None, str], None]  # a model's name, a version, and the reason


def load(root: Path, name: str, version: int, threads: int = 1) -> Predictor:
    """Read, verify and warm one version."""
    folder = root / name / str(version)
    try:
        manifest = manifests.decode(store.read(folder, MANIFEST))
        predictor = Predictor(name, version, manifest, store.read(folder, ONNX, manifest), threads)
        predictor.verify()
    except BadArtifact:
        raise
    except MemoryError:
        raise store.TemporaryFailure("there is not enough memory to load it") from None
    except Exception as error:  # whatever is wrong with one version must not stop the others
        raise BadArtifact(f"its manifest and network do not fit together: {error!r}") from None
    return predictor


def stamp(path: str) -> Stamp:
    """Differs whenever the file, or the list of a folder's entries, has changed."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _version_stamps(root: Path, name: str, version: int) -> list[Stamp]:
    return [stamp(f"{root}/{name}/{version}/{file}") for file in (MANIFEST, ONNX)]


@dataclass(frozen=True)
class _Loaded:
    root: Path
    stamps: list[Stamp]
    predictor: Predictor


@dataclass
class _Failure:
    stamps: list[Stamp]
    error_type: type[BadArtifact]
    reason: str
    retry_delay: float
    retry_at: float
    reported: set[str] = field(default_factory=set)


class VersionCache:
    """Only one thread at a time may call `open` and `evict`. The rest may be called from any."""

    def __init__(self, threads: int, on_failure: OnFailure) -> None:
        self._threads = threads
        self._on_failure = on_failure
        self._loaded: dict[VersionKey, _Loaded] = {}  # oldest first
        self._failed: dict[VersionKey, _Failure] = {}

    def open(self, root: Path, name: str, version: int, may_be_changing: bool) -> Predictor:
        """The version as it is on disk now, or BadArtifact.

        If its files `may_be_changing`, as during a copy, a failure is reported only once they have
        stayed the same between two calls.
        """
        key = name, version
        stamps = _version_stamps(root, name, version)
        known = self._loaded.get(key)
        if known and known.stamps == stamps:
            return known.predictor
        failure = self._failed.get(key)
        if failure and failure.stamps == stamps and time.monotonic() < failure.retry_at:
            self._report(key, failure)
            raise failure.error_type(failure.reason)

        try:
            predictor = load(root, name, version, self._threads)
        except BadArtifact as error:
            self._loaded.pop(key, None)
            self._record_failure(key, stamps, error, may_be_changing)
            raise
        if known and known.predictor.manifest == predictor.manifest:
            predictor = known.predictor  # the files were only touched or copied
        self._failed.pop(key, None)
        self._loaded[key] = _Loaded(root, stamps, predictor)
        return predictor

    def _record_failure(
        self, key: VersionKey, stamps: list[Stamp], error: BadArtifact, may_be_changing: bool
    ) -> None:
        previous = self._failed.get(key)
        delay = _FIRST_RETRY_SECONDS
        if previous and previous.stamps == stamps:
            delay = min(2 * previous.retry_delay, _LONGEST_RETRY_SECONDS)
            may_be_changing = False
        failure = _Failure(stamps, type(error), str(error), delay, time.monotonic() + delay)
        if previous:
            failure.reported = previous.reported
        self._failed[key] = failure
        if isinstance(error, store.TemporaryFailure) or not may_be_changing:
            self._report(key, failure)

    def _report(self, key: VersionKey, failure: _Failure) -> None:
        if failure.reason not in failure.reported:
            failure.reported.add(failure.reason)
            self._on_failure(*key, failure.reason)

    def evict(
        self, is_in_use: Callable[[str, int], bool], exists: Callable[[str, int], bool]
    ) -> None:
        """Drop spare versions that are too many or have changed, and failures of deleted ones."""
        spare = [key for key in self._loaded if not is_in_use(*key)]
        for age, key in enumerate(reversed(spare)):
            loaded = self._loaded[key]
            if age >= _SPARE_VERSIONS or loaded.stamps != _version_stamps(loaded.root, *key):
                del self._loaded[key]
        self._failed = {key: failure for key, failure in self._failed.items() if exists(*key)}

    def get(self, name: str, version: int) -> Predictor | None:
        loaded = self._loaded.get((name, version))
        return loaded.predictor if loaded else None

    def predictors(self) -> list[Predictor]:
        return [loaded.predictor for loaded in list(self._loaded.values())]

    def fault(self, name: str, version: int) -> str | None:
        failure = self._failed.get((name, version))
        return failure.reason if failure else None
