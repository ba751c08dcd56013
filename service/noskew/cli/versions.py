"""noskew list and prune"""

import sys
from contextlib import suppress
from pathlib import Path

from noskew import registry
from noskew.artifact import store
from noskew.artifact.manifest import Manifest
from noskew.errors import BadArtifact, NoskewError, NotFound, listing, shown
from noskew.predictor.scores import summary
from noskew.registry import CANARY, DEFAULT

_HEADER = ["NAME", "VERSION", "STATE", "LABELS", "TASK", "DETAILS"]

CheckedVersions = dict[int, Manifest | BadArtifact]


def _check_versions(root: Path, name: str) -> CheckedVersions:
    """Each version's manifest, or why the version cannot be served."""
    checked: CheckedVersions = {}
    for version in store.versions(root / name):
        try:
            checked[version] = registry.load(root, name, version).manifest
        except BadArtifact as error:
            checked[version] = error
    return checked


def _good_versions(checked: CheckedVersions) -> list[int]:
    return [version for version, found in checked.items() if isinstance(found, Manifest)]


def _live_version(checked: CheckedVersions, labels: dict[str, int], staged: set[int]) -> int | None:
    candidates = registry.preference(_good_versions(checked), labels.get(DEFAULT), staged)
    return candidates[0] if candidates else None


def _describe_model(root: Path, name: str) -> tuple[list[list[str]], str | None]:
    """A row for each version, and a note if there is something to say."""
    checked: CheckedVersions = {}
    try:
        checked = _check_versions(root, name)
        labels, share = store.labels(root / name)
        staged = store.staged(root / name, checked)
        live = _live_version(checked, labels, staged)
        waiting = [version for version in _good_versions(checked) if version not in staged]
        note = registry.held_back(name, labels, waiting)
    except BadArtifact as error:
        labels, share, staged, live, note = {}, 0, set(), None, f"{name}: {error}"
    if share and CANARY in labels:
        labels[f"{CANARY}({share:g}%)"] = labels.pop(CANARY)

    rows = []
    for version, found in reversed(checked.items()):
        named = ",".join(label for label, target in labels.items() if target == version) or "-"
        if isinstance(found, BadArtifact):
            rows.append([name, str(version), "bad", named, "-", str(found)])
        else:
            state = "live" if version == live else "staged" if version in staged else "ok"
            scores = summary(found.metrics)
            rows.append([name, str(version), state, named, found.task, scores])
    return rows, note


def list_models(models: str | None) -> None:
    root = registry.models_folder(models)
    rows, notes = [_HEADER], []
    for name in store.names(root):
        model_rows, note = _describe_model(root, name)
        rows += model_rows
        if note:
            notes.append(note)
    if rows == [_HEADER] and not notes:
        print(f"{root} holds no models", file=sys.stderr)
        return
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    for note in notes:
        print(note)


def folder_holding(models: str | None, name: str) -> Path:
    root = registry.writable_folder(models)
    names = store.names(root)
    if name not in names:
        raise NotFound(f"{root} has no model {shown(name)} (models: {listing(names)})")
    return root


def _add_link_targets(root: Path, name: str, kept: set[int]) -> None:
    """Add the versions that a kept version, or another model's, needs through a symlink."""
    model = root / name
    unchecked = [model / str(version) for version in kept]
    for other in store.folders(root):
        if (root / other).resolve() != model.resolve():  # else it is a second name of this model
            with suppress(store.TemporaryFailure):  # such as another user's folder
                unchecked += [root / other / str(each) for each in store.versions(root / other)]
    while unchecked:
        targets = store.linked_versions(model, unchecked.pop()) - kept
        kept |= targets
        unchecked += [model / str(version) for version in targets]


def prune(models: str | None, name: str, keep: int) -> None:
    root = folder_holding(models, name)
    if keep < 1:
        raise NoskewError("--keep must be at least 1")
    with store.locked(root / name):
        labels, _ = store.labels(root / name)
        checked = _check_versions(root, name)
        for version, found in checked.items():
            if isinstance(found, store.TemporaryFailure):
                raise NoskewError(f"nothing is deleted: version {version} of {name}: {found}")
        # A bad version among the newest may be on its way in, or be meant for a newer noskew.
        oldest_kept = min(_good_versions(checked)[-keep:], default=0)
        live = _live_version(checked, labels, store.staged(root / name, checked))
        in_use = {*labels.values(), live}
        kept = {version for version in checked if version >= oldest_kept or version in in_use}
        _add_link_targets(root, name, kept)
        deleted = [version for version in checked if version not in kept]
        for version in deleted:
            store.remove(root / name, version)
    print(f"{name}: deleted {listing(deleted)}; kept {listing(sorted(kept & checked.keys()))}")
