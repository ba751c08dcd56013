"""noskew list, label and prune"""

import sys
from contextlib import suppress
from pathlib import Path

from noskew import registry
from noskew.artifact import store
from noskew.artifact.manifest import Manifest
from noskew.errors import BadArtifact, NoskewError, NotFound, listing, shown
from noskew.registry import DEFAULT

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


def _live_version(checked: CheckedVersions, labels: dict[str, int]) -> int | None:
    candidates = registry.preference(_good_versions(checked), labels.get(DEFAULT))
    return candidates[0] if candidates else None


def _describe_model(root: Path, name: str) -> tuple[list[list[str]], str | None]:
    """A row for each version, and a note if there is something to say."""
    checked: CheckedVersions = {}
    try:
        checked = _check_versions(root, name)
        labels = store.labels(root / name)
        live = _live_version(checked, labels)
        note = registry.held_back(name, labels, _good_versions(checked))
    except BadArtifact as error:
        labels, live, note = {}, None, f"{name}: {error}"

    rows = []
    for version, found in reversed(checked.items()):
        named = ",".join(label for label, target in labels.items() if target == version) or "-"
        if isinstance(found, BadArtifact):
            rows.append([name, str(version), "bad", named, "-", str(found)])
        else:
            state = "live" if version == live else "ok"
            scores = ", ".join(f"{metric} {value:.5g}" for metric, value in found.metrics.items())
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


def _folder_holding(models: str | None, name: str) -> Path:
    root = registry.writable_folder(models)
    names = store.names(root)
    if name not in names:
        raise NotFound(f"{root} has no model {shown(name)} (models: {listing(names)})")
    return root


def _require_good_version(root: Path, name: str, version: int) -> None:
    versions = store.versions(root / name)
    if version not in versions:
        raise NotFound(f"{name} has no version {version} (versions: {listing(versions)})")
    try:
        registry.load(root, name, version)
    except BadArtifact as error:
        raise NoskewError(f"version {version} of {name} cannot be served: {error}") from None


def label(models: str | None, name: str, label: str, version: int | None, remove: bool) -> None:
    root = _folder_holding(models, name)
    store.check_name(label, "label")
    if label.isdigit():
        raise NoskewError("a label cannot be a number, which would be taken for a version")
    if remove == (version is not None):
        raise NoskewError("give either a version or --remove")
    with store.locked(root / name):
        labels = store.labels(root / name)
        if version is not None:
            _require_good_version(root, name, version)
            labels[label] = version
        elif label in labels:
            del labels[label]
        else:
            raise NotFound(f"{name} has no label {shown(label)} (labels: {listing(labels)})")
        store.write_labels(root / name, labels)
    print(f"{name}: {label} is removed" if remove else f"{name}: {label} is version {version}")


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
    root = _folder_holding(models, name)
    if keep < 1:
        raise NoskewError("--keep must be at least 1")
    with store.locked(root / name):
        labels = store.labels(root / name)
        checked = _check_versions(root, name)
        for version, found in checked.items():
            if isinstance(found, store.TemporaryFailure):
                raise NoskewError(f"nothing is deleted: version {version} of {name}: {found}")
        # A bad version among the newest may be on its way in, or be meant for a newer noskew.
        oldest_kept = min(_good_versions(checked)[-keep:], default=0)
        in_use = {*labels.values(), _live_version(checked, labels)}
        kept = {version for version in checked if version >= oldest_kept or version in in_use}
        _add_link_targets(root, name, kept)
        deleted = [version for version in checked if version not in kept]
        for version in deleted:
            store.remove(root / name, version)
    print(f"{name}: deleted {listing(deleted)}; kept {listing(sorted(kept & checked.keys()))}")
