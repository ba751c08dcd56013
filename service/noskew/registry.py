"""Which version of which model is live."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.artifact.manifest import MANIFEST, ONNX
from noskew.errors import BadArtifact, NoskewError, NotFound, UnknownLabel, listing, shown
from noskew.predictor.predictor import Predictor

DEFAULT = "default"
_SPARE_VERSIONS = 8  # kept loaded besides the live ones, over all models

log = logging.getLogger("noskew")

Stamp = tuple[tuple[int, ...] | None, ...]


def shipped() -> Path:
    """The models inside the wheel or, in a checkout, beside the package."""
    package = Path(__file__).parent
    return package / "shipped" if (package / "shipped").is_dir() else package.parent.parent / "models"


def models_folder(named: str | os.PathLike[str] | None) -> Path:
    """The folder that a reading command uses. A named one never falls back."""
    if named := named or os.environ.get("NOSKEW_MODELS"):
        if not Path(named).is_dir():
            raise NoskewError(f"the models folder {named} does not exist")
        return Path(named)
    if Path("models").is_dir():
        return Path("models")
    log.warning("there is no ./models folder, so the shipped models are used")
    return shipped()


def writable_folder(named: str | os.PathLike[str] | None) -> Path:
    """The folder that a writing command uses: never the shipped models."""
    return Path(named or os.environ.get("NOSKEW_MODELS") or "models")


def load(root: Path, name: str, version: int, threads: int = 1) -> Predictor:
    """Read, verify and warm one version."""
    folder = root / name / str(version)
    manifest = manifests.decode(store.read(folder, MANIFEST))
    onnx = store.read(folder, ONNX, manifest)
    try:
        predictor = Predictor(name, version, manifest, onnx, threads)
        predictor.verify()
    except BadArtifact:
        raise
    except Exception as error:  # whatever is wrong with one version must not stop the others
        raise BadArtifact(f"its manifest and network do not fit together: {error!r}") from None
    return predictor


def preference(versions: list[int], pin: int | None) -> list[int]:
    """The order in which versions are tried. Those that a pin holds back come last."""
    return sorted(versions, key=lambda version: (pin is not None and version > pin, -version))


@dataclass(frozen=True)
class Model:
    """What the folder held of one model at the last look."""

    live: Predictor | None
    versions: list[int]
    labels: dict[str, int]
    fault: str | None = None  # of the labels

    def number(self, name: str, selector: int | str) -> int:
        text = str(selector)
        if text == DEFAULT and self.live:
            return self.live.version
        if text.isascii() and text.isdigit():
            return int(text) if len(text) < 20 else 0
        if text not in self.labels:
            known = f"labels: {listing(self.labels)}; versions: {listing(self.versions)}"
            raise UnknownLabel(f"{name} has no label {shown(text)} ({known})")
        return self.labels[text]


@dataclass
class _Failure:
    stamp: Stamp
    reason: str
    told: set[str] = field(default_factory=set)


class Registry:
    """Follows a models folder. `refresh` and `find` may block, and may be called from any thread.

    `models` is replaced whole, never changed, so readers need no lock. A model whose every version has gone
    bad or been deleted keeps answering from memory.
    """

    def __init__(
        self, root: Path, threads: int = 1, on_failure: Callable[[str, int | None, str], None] | None = None
    ) -> None:
        self.root, self._threads, self._on_failure = root, threads, on_failure
        self.models: dict[str, Model] = {}
        self._loaded: dict[tuple[str, int], tuple[Stamp, Predictor]] = {}  # oldest first
        self._failed: dict[tuple[str, int | None], _Failure] = {}
        self._lock = threading.Lock()
        self._settled = False

    def refresh(self, only: str | None = None) -> bool:
        """Look at the folder again, and say whether anything changed."""
        with self._lock:
            names = {name for name in store.names(self.root) if only in (None, name)}
            names |= {name for name, model in self.models.items() if model.live}
            models = {name: self._look(name) for name in sorted(names)}
            changed, self.models, self._settled = models != self.models, models, True
            self._forget()
            return changed

    def _look(self, name: str) -> Model:
        before = self.models.get(name, Model(None, [], {}))
        versions = store.versions(self.root / name)
        try:
            labels = store.labels(self.root / name)
        except BadArtifact as error:  # it may hold a rollback, so no other version may take over
            self._fail(name, None, (), str(error))
            return Model(before.live, versions, before.labels, str(error))
        pin = labels.get(DEFAULT)
        for version in preference(versions, pin):
            if before.live and before.live.version == pin != version:
                break
            try:
                return Model(self._open(name, version), versions, labels)
            except BadArtifact:
                continue
        return Model(before.live, versions, labels)

    def _open(self, name: str, version: int) -> Predictor:
        key, stamp = (name, version), tuple(_stamps(self.root, name, version))
        known = self._loaded.get(key)
        if not known or known[0] != stamp:
            failure = self._failed.get(key)
            try:
                if failure and failure.stamp == stamp:
                    raise BadArtifact(failure.reason)
                fresh = load(self.root, name, version, self._threads)
            except BadArtifact as error:
                self._loaded.pop(key, None)
                self._fail(name, version, stamp, str(error))
                raise
            known = stamp, known[1] if known and known[1].manifest == fresh.manifest else fresh
        self._failed.pop(key, None)
        self._loaded[key] = known
        return known[1]

    def _fail(self, name: str, version: int | None, stamp: Stamp, reason: str) -> None:
        """Tell of each reason once, and not while the files are still changing."""
        failure = self._failed.setdefault((name, version), _Failure((None,), reason))
        steady = failure.stamp == stamp or not self._settled
        failure.stamp, failure.reason = stamp, reason
        if steady and reason not in failure.told and self._on_failure:
            failure.told.add(reason)
            self._on_failure(name, version, reason)

    def _forget(self) -> None:
        live = {(name, model.live.version) for name, model in self.models.items() if model.live}
        spare = [key for key in self._loaded if key not in live]
        for age, (name, version) in enumerate(reversed(spare)):
            if age >= _SPARE_VERSIONS or self._loaded[name, version][0] != tuple(_stamps(self.root, name, version)):
                del self._loaded[name, version]
        for name, failed in list(self._failed):
            if name not in self.models or failed not in (None, *self.models[name].versions):
                del self._failed[name, failed]

    def live(self) -> list[Predictor]:
        return [model.live for model in self.models.values() if model.live]

    def loaded(self) -> set[Predictor]:
        return {*self.live(), *(predictor for _, predictor in list(self._loaded.values()))}

    def model(self, name: str) -> Model:
        if (model := self.models.get(name)) is None:
            raise NotFound(f"there is no model {shown(name)} (models: {listing(store.names(self.root), 100)})")
        return model

    def ready(self, name: str, selector: int | str | None = None) -> Predictor | None:
        """The version, if it is loaded already. Never blocks on a load."""
        model = self.model(name)
        version = None if selector is None else model.number(name, selector)
        if model.live and version in (None, model.live.version):
            return model.live
        if version is None:
            faults = [each.reason for (failed, _), each in list(self._failed.items()) if failed == name]
            raise NotFound(f"{name} has no good version: {model.fault or '; '.join(faults[:3])}")
        if version not in model.versions:
            raise NotFound(f"{name} has no version {shown(selector)} (versions: {listing(model.versions[::-1])})")
        known = self._loaded.get((name, version))
        return known[1] if known else None

    def find(self, name: str, selector: int | str | None = None) -> Predictor:
        if predictor := self.ready(name, selector):
            return predictor
        version = self.model(name).number(name, selector or DEFAULT)
        with self._lock:
            try:
                return self._open(name, version)
            except BadArtifact as error:
                raise NotFound(f"version {version} of {name} cannot be served: {error}") from None
            finally:
                self._forget()

    def usable(self, name: str) -> list[int]:
        """The versions that are not known to be bad."""
        model = self.model(name)
        good = {version for version in model.versions if (name, version) not in self._failed}
        return sorted(good | ({model.live.version} if model.live else set()))


def _stamps(root: Path, name: str, version: int) -> Iterator[tuple[int, ...] | None]:
    """What tells whether a version's files have changed."""
    for file in (MANIFEST, ONNX):
        try:
            found = os.stat(f"{root}/{name}/{version}/{file}")
            yield found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        except OSError:
            yield None


def warn_of_failure(name: str, version: int | None, reason: str) -> None:
    log.warning("%s is not served: %s", f"{name} version {version}" if version else f"a change to {name}", reason)


def open_model(
    name: str, models: str | os.PathLike[str] | None, version: int | str | None = None, threads: int = 1
) -> Predictor:
    registry = Registry(models_folder(models), threads, warn_of_failure)
    registry.refresh(only=name)
    return registry.find(name, version)


def live_version(root: Path, name: str) -> Predictor | None:
    registry = Registry(root)
    registry.refresh(only=name)
    return next(iter(registry.live()), None)


def held_back(name: str, labels: dict[str, int], versions: list[int]) -> str | None:
    """What to tell the user if a pin keeps a newer version from answering."""
    if (pin := labels.get(DEFAULT)) is None or pin >= max(versions, default=0):
        return None
    return (
        f"{name}: the label {DEFAULT} pins version {pin} and holds back version {max(versions)}; "
        f"`noskew label {name} {DEFAULT} --remove` lets it go live"
    )
