"""`noskew train` and `noskew.train`: from a user's table to a published version."""

import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from noskew import registry
from noskew.artifact import store
from noskew.errors import NoskewError, listing, shown
from noskew.progress import say
from noskew.tables.frame import FrameTable
from noskew.tables.notation import MARKS
from noskew.tables.options import ReadOptions, column_list
from noskew.tables.table import Table
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions
from noskew.training.job import Job, file_sha256

_READING = ("encoding", "decimal", "columns")
_COLUMNS = ("weight", "time", "group")
_CHOICES = {
    "task": ("regression", "classification"),
    "predict": ("mean", "median"),
    "decimal": MARKS,
}


def train_on(
    table: Path | Table,
    name: str,
    root: Path,
    seed: int,
    options: TrainOptions,
    reading: ReadOptions,
) -> int:
    store.check_name(name)
    if isinstance(table, Path):
        description = f"Trained on {table.name.encode(errors='replace').decode()}."
        job = Job(name, root, seed, file_sha256(table), description, stage=options.stage)
    else:
        job = Job(name, root, seed, description="Trained on a data frame.", stage=options.stage)
    live = registry.live_version(root, name)
    data = read_dataset(table, options, reading, live.manifest if live else None)
    # This comes last, since TensorFlow takes seconds to import.
    from noskew.training.table.trainer import train_table

    return train_table(job, data, live=None if options.force else live)


def train_from_python(data: Any, target: str, name: str, root: Path, given: dict[str, Any]) -> int:
    from threadpoolctl import threadpool_limits

    defaults = TrainOptions(str(target))
    known = [*(each.name for each in fields(defaults)), "seed", *_READING]
    given = {option: value for option, value in given.items() if value is not None}
    for option, value in given.items():
        if option not in known:
            raise NoskewError(f"there is no option {shown(option)}; there are {listing(known)}")
        if option in _CHOICES and value not in _CHOICES[option]:
            raise NoskewError(f"{option} must be one of {listing(_CHOICES[option])}")
        if isinstance(getattr(defaults, option, None), list):
            given[option] = [value] if isinstance(value, str) else list(map(str, value))
    if isinstance(given.get("columns"), str):
        given["columns"] = column_list(given["columns"])
    seed = given.pop("seed", 0)
    reading = ReadOptions(**{option: given.pop(option, None) for option in _READING})
    if "test" in given:
        given["test"] = _table(given["test"], reading)
    given |= {option: str(given[option]) for option in _COLUMNS if option in given}
    options = TrainOptions(str(target), **given)
    # A notebook that has imported scikit-learn has loaded OpenMP with threads that spin, which
    # this package's setting comes too late to change. One thread is fast on a busy machine too.
    with threadpool_limits(1, "openmp"):
        return train_on(_table(data, reading), name, root, seed, options, reading)


def _table(data: Any, reading: ReadOptions) -> Path | Table:
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    if not hasattr(data, "columns"):
        kind = type(data).__name__
        raise NoskewError(f"expected a pandas or polars frame, or a file's path, not a {kind}")
    index = getattr(data, "index", None)
    if index is not None and (any(index.names) or index.dtype.kind == "M"):
        say("the frame's index is left out: reset_index() makes it a column")
    return FrameTable(data, reading)
