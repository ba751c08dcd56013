"""Opens a pickle or a booster's own file, which is told by its content."""

from pathlib import Path
from typing import Any

from noskew.errors import NoskewError, listing
from noskew.training.importers import pickles
from noskew.training.importers.estimators import boosters


def load(path: Path) -> Any:
    with path.open("rb") as file:
        start = file.read(1000)
    if start.startswith(b"CBM1"):
        return _load_booster("catboost", path)
    if start.startswith(b"{") and b'"features_info"' in start:
        return _load_booster("catboost", path, "json")
    if start.startswith((b"{", b"binf")):
        return _load_booster("xgboost", path)
    if start.startswith((b"tree\n", b"tree\r")):
        return _load_booster("lightgbm", path)
    model = pickles.load(path)
    if isinstance(model, dict | list | tuple):
        parts = model if isinstance(model, dict) else [type(part).__name__ for part in model]
        raise NoskewError(
            f"{path} holds a {type(model).__name__} of {listing(list(parts))}: save the model in a "
            "file of its own, and give any scaler and encoders as --scaler and --encoder"
        )
    return model


def _load_booster(library: str, path: Path, *arguments: str) -> Any:
    importer = boosters.importer(library)
    try:
        return importer.load(path, *arguments)
    except Exception as error:  # each library has errors of its own
        reason = str(error).partition("\n")[0][:300]
        raise NoskewError(f"{path} cannot be opened as a model of {library}: {reason}") from None
