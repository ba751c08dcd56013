"""noskew list, label and prune"""

import sys
from pathlib import Path

from noskew import registry
from noskew.artifact import store
from noskew.errors import BadArtifact, NoskewError, NotFound, listing, shown
from noskew.predictor.predictor import Predictor
from noskew.registry import DEFAULT


def _survey(root: Path, name: str) -> dict[int, Predictor | BadArtifact]:
    found: dict[int, Predictor | BadArtifact] = {}
    for version in store.versions(root / name):
        try:
            found[version] = registry.load(root, name, version)
        except BadArtifact as error:
            found[version] = error
    return found


def _good(survey: dict[int, Predictor | BadArtifact]) -> list[int]:
    return [version for version, found in survey.items() if isinstance(found, Predictor)]


def list_models(models: str | None) -> None:
    root = registry.models_folder(models)
    rows, notes = [["NAME", "VERSION", "STATE", "LABELS", "TASK", "DETAILS"]], []
    for name in store.names(root):
        survey, live = _survey(root, name), None
        try:
            labels = store.labels(root / name)
            live = next(iter(registry.preference(_good(survey), labels.get(DEFAULT))), None)
        except BadArtifact as error:
            labels = {}
            notes.append(f"{name}: {error}")
        for version, found in reversed(survey.items()):
            named = ",".join(label for label, target in labels.items() if target == version) or "-"
            if isinstance(found, BadArtifact):
                rows.append([name, str(version), "bad", named, "-", str(found)])
            else:
                scores = ", ".join(f"{metric} {value:.5g}" for metric, value in found.manifest.metrics.items())
                rows.append(
                    [name, str(version), "live" if version == live else "ok", named, found.manifest.task, scores]
                )
        notes += filter(None, [registry.held_back(name, labels, _good(survey))])
    if len(rows) == 1:
        print(f"{root} holds no models", file=sys.stderr)
        return
    widths = [max(len(row[column]) for row in rows) for column in range(len(rows[0]))]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())
    for note in notes:
        print(note)


def _folder(models: str | None, name: str) -> Path:
    root = registry.writable_folder(models)
    if name not in store.names(root):
        raise NotFound(f"{root} has no model {shown(name)} (models: {listing(store.names(root))})")
    return root


def label(models: str | None, name: str, label: str, version: int | None, remove: bool) -> None:
    root = _folder(models, name)
    store.check_name(label, "label")
    if label.isdigit():
        raise NoskewError("a label cannot be a number, which would be taken for a version")
    if remove == (version is not None):
        raise NoskewError("give either a version or --remove")
    with store.locked(root / name):
        labels = store.labels(root / name)
        if version is None:
            if labels.pop(label, None) is None:
                raise NotFound(f"{name} has no label {shown(label)} (labels: {listing(labels)})")
        elif version not in (versions := store.versions(root / name)):
            raise NotFound(f"{name} has no version {version} (versions: {listing(versions)})")
        else:
            try:
                labels[label] = registry.load(root, name, version).version
            except BadArtifact as error:
                raise NoskewError(f"version {version} of {name} cannot be served: {error}") from None
        store.write_labels(root / name, labels)
    print(f"{name}: {label} is removed" if remove else f"{name}: {label} is version {version}")


def prune(models: str | None, name: str, keep: int) -> None:
    root = _folder(models, name)
    if keep < 1:
        raise NoskewError("--keep must be at least 1")
    with store.locked(root / name):
        survey, labels = _survey(root, name), store.labels(root / name)
        good = _good(survey)
        spared = {*labels.values(), *registry.preference(good, labels.get(DEFAULT))[:1]}
        # A bad version among the newest may be on its way in, or be meant for a newer noskew.
        doomed = [version for version in survey if version < min(good[-keep:], default=0) and version not in spared]
        for version in doomed:
            store.remove(root / name, version)
    print(f"{name}: deleted {listing(doomed)}; kept {listing(sorted(survey.keys() - set(doomed)))}")
