"""noskew train and noskew import"""

from pathlib import Path
from typing import Any

from noskew import registry
from noskew.artifact import store
from noskew.tables.options import ReadOptions
from noskew.training.data.options import TrainOptions
from noskew.training.job import Job
from noskew.training.table_job import train_on


def train(
    file: str, name: str, models: str | None, seed: int, reading: ReadOptions, **arguments: Any
) -> None:
    root = registry.writable_folder(models)
    train_on(Path(file), name, root, seed, TrainOptions(**arguments), reading)


def import_model(name: str, models: str | None, stage: bool, **options: Any) -> None:
    store.check_name(name)
    from noskew.training.importers.importing import import_model
    from noskew.training.importers.options import ImportOptions

    import_model(Job(name, registry.writable_folder(models), stage=stage), ImportOptions(**options))
