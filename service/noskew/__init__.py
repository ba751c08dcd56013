"""Train small models offline, and serve them with the preprocessing that they were trained with."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

# ONNX Runtime's wheels send telemetry unless this is set before their first import.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from noskew.predictor.model import Model

__version__ = "0.1.0"
__all__ = ["load", "publish", "train"]


def load(
    name: str, models: str | os.PathLike[str] | None = None, version: int | str | None = None
) -> "Model":
    """Load the live version of a model, or the given version or label, as the server would."""
    from noskew.predictor.model import Model
    from noskew.registry import open_model

    return Model(open_model(name, models, version))


def train(
    data: Any,
    target: str,
    name: str,
    models: str | os.PathLike[str] | None = None,
    **options: Any,
) -> "Model":
    """Do what `noskew train` does, on a pandas or polars frame or a file, and load the new version.

    The options are the command's, as in `drop=["seller"]`, `text="title"` or `force=True`.
    """
    from noskew.registry import writable_folder
    from noskew.training.table_job import train_from_python

    root = writable_folder(models)
    return load(name, root, train_from_python(data, target, name, root, options))


def publish(
    model: Any,
    name: str,
    rows: Any = None,
    truth: Any = None,
    models: str | os.PathLike[str] | None = None,
    *,
    features: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    stage: bool = False,
) -> "Model":
    """Do what `noskew import` does, on a fitted model or Pipeline, and load the new version.

    `rows` are raw rows that training did not see, and `truth` their answers or its column's name.
    """
    from noskew.artifact.store import check_name
    from noskew.registry import writable_folder
    from noskew.training.importers.publishing import publish_model
    from noskew.training.job import Job

    check_name(name)
    job = Job(name, writable_folder(models), stage=stage)
    return load(name, job.models, publish_model(job, model, rows, truth, features, classes))
