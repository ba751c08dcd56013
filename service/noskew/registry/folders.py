"""Which models folder a command uses."""

import logging
import os
from pathlib import Path

from noskew.errors import NoskewError

_DEFAULT_FOLDER = Path("models")

log = logging.getLogger("noskew")


def shipped() -> Path:
    """The models inside the wheel or, in a checkout, beside the package."""
    package = Path(__file__).parent.parent
    in_wheel = package / "shipped"
    return in_wheel if in_wheel.is_dir() else package.parent.parent / "models"


def writable_folder(named: str | os.PathLike[str] | None) -> Path:
    """The folder that a writing command uses: never the shipped models."""
    return Path(named or os.environ.get("NOSKEW_MODELS") or _DEFAULT_FOLDER)


def served_folders(named: str | os.PathLike[str] | None) -> tuple[Path, Path | None]:
    """The user's folder and, if that is ./models and does not exist yet, the shipped models."""
    folder = writable_folder(named)
    if folder.is_dir():
        return folder, None
    if named or os.environ.get("NOSKEW_MODELS"):
        raise NoskewError(f"the models folder {folder} does not exist")
    log.warning("there is no ./models folder, so the shipped models are used")
    return folder, shipped()


def models_folder(named: str | os.PathLike[str] | None) -> Path:
    """The folder that a reading command uses."""
    folder, fallback = served_folders(named)
    return fallback or folder
