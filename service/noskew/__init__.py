"""Train small models offline, and serve them with the preprocessing that they were trained with."""

import os
from typing import TYPE_CHECKING

# ONNX Runtime's wheels send telemetry unless this is set before their first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from noskew.predictor.model import Model

__version__ = "0.1.0"
__all__ = ["load"]


def load(
    name: str, models: str | os.PathLike[str] | None = None, version: int | str | None = None
) -> "Model":
    """Load the live version of a model, or the given version or label, as the server would."""
    from noskew.predictor.model import Model
    from noskew.registry import open_model

    return Model(open_model(name, models, version))
