"""The label `default`, which pins the version that answers, and promotes a staged one."""

from collections.abc import Container, Iterable
from pathlib import Path

from noskew.artifact import store

DEFAULT = "default"


def allows(pin: int | None, version: int) -> bool:
    """A version above the pin was rolled back from, so it may not be live."""
    return pin is None or version <= pin


def preference(versions: Iterable[int], pin: int | None, staged: Container[int] = ()) -> list[int]:
    """The versions that may be live, in the order in which they are tried."""
    allowed = [version for version in versions if allows(pin, version)]
    return sorted((each for each in allowed if each == pin or each not in staged), reverse=True)


def why_not_live(root: Path, name: str, version: int) -> str | None:
    """What to tell the user about a version that was just published."""
    if store.staged(root / name, [version]):
        return how_to_promote(name, version)
    labels, _ = store.labels(root / name)
    return held_back(name, labels, [version])


def how_to_promote(name: str, version: int) -> str:
    return f"version {version} is staged: `noskew label {name} {DEFAULT} {version}` makes it live"


def held_back(name: str, labels: dict[str, int], versions: list[int]) -> str | None:
    """What to tell the user if a pin keeps a newer version from answering."""
    pin = labels.get(DEFAULT)
    if not versions or allows(pin, max(versions)):
        return None
    return (
        f"{name}: the label {DEFAULT} pins version {pin} and holds back version {max(versions)}; "
        f"`noskew label {name} {DEFAULT} --remove` lets it go live"
    )
