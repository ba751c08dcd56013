"""noskew label"""

from pathlib import Path

from noskew import registry
from noskew.artifact import store
from noskew.cli.versions import folder_holding
from noskew.errors import BadArtifact, NoskewError, NotFound, listing, shown
from noskew.predictor.predictor import Predictor
from noskew.progress import say
from noskew.registry import CANARY, DEFAULT, OBSTACLES, SHADOW


def label(
    models: str | None,
    name: str,
    label: str,
    version: int | None,
    remove: bool,
    share: float | None,
) -> None:
    root = folder_holding(models, name)
    _check_arguments(label, version, remove, share)
    with store.locked(root / name):
        labels, canary_share = store.labels(root / name)
        if label == CANARY:
            canary_share = share or 0
        if label == DEFAULT:
            canary_share = _end_rivals(root, name, labels, canary_share, promoted=version)
        if version is not None:
            predictor = _load_good(root, name, version)
            if label == CANARY and not share:
                say("the canary gets none of the traffic until it is given a --share")
            elif label in OBSTACLES:
                _check_beside_live(root, label, predictor)
            labels[label] = version
        elif label in labels:
            del labels[label]
        else:
            raise NotFound(f"{name} has no label {shown(label)} (labels: {listing(labels)})")
        store.write_labels(root / name, labels, canary_share)
        if label == DEFAULT and version is not None and store.staged(root / name, [version]):
            (root / name / str(version) / store.STAGED).unlink()
    outcome = "removed" if remove else f"version {version}"
    print(f"{name}: {label} is {outcome}" + (f", with {share:g}% of the traffic" if share else ""))


def _check_arguments(label: str, version: int | None, remove: bool, share: float | None) -> None:
    store.check_name(label, "label")
    if label.isdigit():
        raise NoskewError("a label cannot be a number, which would be taken for a version")
    if remove == (version is not None):
        raise NoskewError("give either a version or --remove")
    if share is not None and (label != CANARY or remove):
        raise NoskewError(f"--share goes with the label {CANARY} and a version")
    if share is not None and not 0 <= share <= 100:
        raise NoskewError("--share is a percentage, from 0 to 100")


def _load_good(root: Path, name: str, version: int) -> Predictor:
    versions = store.versions(root / name)
    if version not in versions:
        raise NotFound(f"{name} has no version {version} (versions: {listing(versions)})")
    try:
        return registry.load(root, name, version)
    except BadArtifact as error:
        raise NoskewError(f"version {version} of {name} cannot be served: {error}") from None


def _end_rivals(
    root: Path, name: str, labels: dict[str, int], share: float, promoted: int | None
) -> float:
    """Remove the canary and the shadow if they are live, or about to be. Returns the share left.

    A rollback would otherwise hand traffic straight back to the version that it is to stop.
    """
    running = [SHADOW, CANARY] if share else [SHADOW]
    roles = [role for role in running if role in labels]
    live = registry.live_version(root, name) if roles else None
    for role in roles:
        if labels[role] in (promoted, live and live.version):
            say(f"version {labels.pop(role)} is the {role} no more")
    return share if CANARY in labels else 0


def _check_beside_live(root: Path, role: str, predictor: Predictor) -> None:
    name, version = predictor.name, predictor.version
    live = registry.live_version(root, name)
    if live is None or live.version == version:
        state = f"version {version} is live" if live else "no version is live"
        raise NoskewError(
            f"{state}, and a {role} runs beside another: pin one with `{DEFAULT}` first"
        )
    obstacle = OBSTACLES[role](live, predictor)
    if obstacle:
        raise NoskewError(f"version {version} cannot be the {role} of {name}: {obstacle}")
