"""Follows a models folder, and knows which version of each model is live."""

import logging
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

from noskew.artifact import store
from noskew.errors import BadArtifact, NotFound, UnknownLabel, listing, shown
from noskew.predictor.predictor import Predictor
from noskew.registry.changes import ChangeTracker
from noskew.registry.folders import models_folder
from noskew.registry.loading import OnFailure, VersionCache
from noskew.registry.pins import DEFAULT, allows, how_to_promote, preference
from noskew.registry.rivals import CANARY, OBSTACLES, Rival

_LONGEST_VERSION = 19  # digits

log = logging.getLogger("noskew")


@dataclass(frozen=True)
class ModelState:
    """What a models folder held of one model when it was last read."""

    root: Path
    live: Predictor | None = None
    versions: list[int] = field(default_factory=list)
    labels: dict[str, int] = field(default_factory=dict)
    canary_share: float = 0  # in percent
    staged: set[int] = field(default_factory=set)
    rivals: dict[str, Rival] = field(default_factory=dict)  # by the label `canary` or `shadow`
    fault: str | None = None  # why the version that should be live is not
    is_fault_temporary: bool = False

    def number(self, name: str, selector: int | str) -> int:
        """The version that a number or a label stands for."""
        text = str(selector)
        if text == DEFAULT and self.live:
            return self.live.version
        if text.isascii() and text.isdigit():
            return int(text) if len(text) <= _LONGEST_VERSION else 0
        if text not in self.labels:
            known = f"labels: {listing(self.labels)}; versions: {listing(self.versions)}"
            raise UnknownLabel(f"{name} has no label {shown(text)} ({known})")
        return self.labels[text]


class Registry:
    """`refresh` and `find` may block. Every method may be called from any thread.

    `models` is replaced whole, never changed, so readers need no lock. A model whose every version
    has gone bad or been deleted keeps answering from memory.
    """

    def __init__(self, root: Path, threads: int = 1, on_failure: OnFailure | None = None) -> None:
        self.root = root
        self.models: dict[str, ModelState] = {}
        self._on_failure: OnFailure = on_failure or (lambda *_: None)
        self._cache = VersionCache(threads, self._on_failure)
        self._changes = ChangeTracker()
        self._fallback: Path | None = None
        self._folder_fault: str | None = None
        self._lock = threading.Lock()
        self._has_refreshed = False

    def fall_back_to(self, folder: Path | None) -> None:
        """Also serve each model of this folder, until `root` gets a model of the same name."""
        self._fallback = folder

    def refresh(self, only: str | None = None) -> bool:
        """Read the folder again, and say whether anything changed."""
        with self._lock:
            roots = self._list_models()
            if only is not None:
                roots = {name: root for name, root in roots.items() if name == only}
            due = self._changes.poll(roots)
            models = {}
            for name in sorted(roots):
                state = self.models.get(name)
                if state is None or state.fault or state.rivals or name in due:
                    state = self._read_model(name, state or ModelState(roots[name]), roots[name])
                    if only is None:  # a command needs neither a canary nor a shadow
                        state = replace(state, rivals=self._open_rivals(name, state))
                if state.live or state.versions or state.fault:
                    models[name] = state
            changed = models != self.models
            self.models = models
            self._has_refreshed = True
            self._evict()
            return changed

    def _list_models(self) -> dict[str, Path]:
        """Each model that is in a folder or in memory, and the models folder that holds it."""
        roots = {name: state.root for name, state in self.models.items()}
        try:
            if self._fallback:
                roots = dict.fromkeys(store.folders(self._fallback), self._fallback) | roots
            roots |= dict.fromkeys(store.folders(self.root), self.root)
        except store.TemporaryFailure as error:
            if self._folder_fault != str(error):
                log.warning("%s; the models stay as they are", error)
            self._folder_fault = str(error)
        else:
            self._folder_fault = None
        return roots

    def _read_model(self, name: str, before: ModelState, root: Path) -> ModelState:
        try:
            versions = store.versions(root / name)
            labels, share = store.labels(root / name)
        except BadArtifact as error:
            # The labels may hold a rollback, so no other version may take over.
            if str(error) != before.fault:
                self._on_failure(name, None, str(error))
            is_temporary = isinstance(error, store.TemporaryFailure)
            return replace(before, fault=str(error), is_fault_temporary=is_temporary)
        if root != before.root and not versions:
            return before  # a first version is on its way, and the fallback's answers until then
        staged = store.staged(root / name, versions)
        on_disk = ModelState(root, before.live, versions, labels, share, staged)
        return self._choose_live(name, on_disk)

    def _choose_live(self, name: str, state: ModelState) -> ModelState:
        """`state` has the versions and labels that are on disk, and what has been live so far."""
        pin = state.labels.get(DEFAULT)
        live = state.live if state.live and allows(pin, state.live.version) else None
        faults = []
        is_temporary = False
        for version in preference(state.versions, pin, state.staged):
            # The version in memory is not given up for a lower one if it is pinned, or if its
            # files may be sound.
            if live and version < live.version and (live.version == pin or is_temporary):
                break
            try:
                live = self._cache.open(state.root, name, version, self._has_refreshed)
                break
            except BadArtifact as error:
                faults.append(f"version {version}: {error}")
                is_temporary |= isinstance(error, store.TemporaryFailure)
        fault = "; ".join(faults[:3])
        if live is None and pin is not None and state.versions:
            pinned = f"the label {DEFAULT} pins version {pin}, so no higher one is served"
            fault = f"{fault or f'there is no version {pin}'}; {pinned}"
            if not faults and fault != self.models.get(name, state).fault:
                self._on_failure(name, pin, fault)
        if live is None and state.staged and not fault:
            fault = how_to_promote(name, max(state.staged))
        return replace(state, live=live, fault=fault or None, is_fault_temporary=is_temporary)

    def _open_rivals(self, name: str, state: ModelState) -> dict[str, Rival]:
        """A canary without a share is only a name, and so is a label on the live version."""
        rivals = {}
        for role, obstacle in OBSTACLES.items():
            version, live = state.labels.get(role), state.live
            is_idle = role == CANARY and not state.canary_share
            if version is None or live is None or version == live.version or is_idle:
                continue
            try:
                predictor = self._cache.open(state.root, name, version, self._has_refreshed)
            except BadArtifact as error:
                rivals[role] = Rival(version, fault=str(error))
                continue
            fault = obstacle(live, predictor)
            rivals[role] = Rival(version, None if fault else predictor, fault)
            if fault and rivals[role] != self.models.get(name, state).rivals.get(role):
                self._on_failure(name, version, f"it cannot be the {role}: {fault}")
        return rivals

    def _evict(self) -> None:
        def is_in_use(name: str, version: int) -> bool:
            state = self.models.get(name)
            in_use = [state.live, *state.rivals.values()] if state else []
            return any(each and each.version == version for each in in_use)

        def exists(name: str, version: int) -> bool:
            return name in self.models and version in self.models[name].versions

        self._cache.evict(is_in_use, exists)

    def live(self) -> list[Predictor]:
        return [state.live for state in self.models.values() if state.live]

    def loaded(self) -> set[Predictor]:
        return {*self.live(), *self._cache.predictors()}

    def reasons_not_served(self) -> list[str]:
        """A sentence for each model that has no live version, or for a folder without models."""
        if not self.models:
            return [self._folder_fault or f"{self.root} holds no models"]
        states = self.models.items()
        return [_no_good_version(name, state) for name, state in states if not state.live]

    def model(self, name: str) -> ModelState:
        state = self.models.get(name)
        if state is None:
            raise _no_such_model(name, self.models)
        return state

    def folder(self, predictor: Predictor) -> Path:
        """Where the version's files are."""
        return self.model(predictor.name).root / predictor.name / str(predictor.version)

    def ready(self, name: str, selector: int | str | None = None) -> Predictor | None:
        """The version, if it is loaded already. Never blocks."""
        state = self.model(name)
        version = None if selector is None else state.number(name, selector)
        if state.live and version in (None, state.live.version):
            return state.live
        if version is None or not (state.live or state.versions):
            raise NotFound(_no_good_version(name, state))
        if version not in state.versions:
            known = listing(state.versions[::-1])
            raise NotFound(f"{name} has no version {shown(selector)} (versions: {known})")
        return self._cache.get(name, version)

    def find(self, name: str, selector: int | str | None = None) -> Predictor:
        """The version, which is loaded if it has to be."""
        predictor = self.ready(name, selector)
        if predictor:
            return predictor
        state = self.model(name)
        version = state.number(name, selector or DEFAULT)
        with self._lock:
            try:
                return self._cache.open(state.root, name, version, may_be_changing=True)
            except BadArtifact as error:
                raise NotFound(f"version {version} of {name} cannot be served: {error}") from None
            finally:
                self._evict()

    def faults(self, name: str) -> dict[int, str]:
        """Why each version that was found bad is."""
        found = {each: self._cache.fault(name, each) for each in self.model(name).versions}
        return {version: fault for version, fault in found.items() if fault}

    def usable(self, name: str) -> list[int]:
        """The versions that are not known to be bad."""
        state = self.model(name)
        good = {each for each in state.versions if not self._cache.fault(name, each)}
        if state.live:
            good.add(state.live.version)
        return sorted(good)


def _no_such_model(name: str, names: Iterable[str]) -> NotFound:
    return NotFound(f"there is no model {shown(name)} (models: {listing(names, 100)})")


def _no_good_version(name: str, state: ModelState) -> str:
    return f"{name} has no good version: {state.fault}"


def warn_of_failure(name: str, version: int | None, reason: str) -> None:
    subject = f"{name} version {version}" if version else f"a change to {name}"
    log.warning("%s is not served: %s", subject, reason)


def _read_once(registry: Registry, name: str) -> ModelState | None:
    """A command cannot retry later, so it stops where a server would use an older version."""
    if name not in store.folders(registry.root):
        return None
    registry.refresh(only=name)
    state = registry.models.get(name)
    if state and state.is_fault_temporary:
        raise store.TemporaryFailure(f"{name}: {state.fault}")
    return state


def open_model(
    name: str,
    models: str | os.PathLike[str] | None,
    version: int | str | None = None,
    threads: int = 1,
) -> Predictor:
    registry = Registry(models_folder(models), threads, warn_of_failure)
    if _read_once(registry, name) is None:
        raise _no_such_model(name, store.names(registry.root))
    return registry.find(name, version)


def live_version(root: Path, name: str) -> Predictor | None:
    state = _read_once(Registry(root), name)
    return state.live if state else None
