"""noskew train and noskew import"""

from pathlib import Path
from typing import Any

from noskew import registry
from noskew.artifact import store
from noskew.tables.options import ReadOptions
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions
from noskew.training.job import Job, file_sha256


def train(
    file: str, name: str, models: str | None, seed: int, reading: ReadOptions, **arguments: Any
) -> None:
    store.check_name(name)
    path = Path(file)
    options = TrainOptions(**arguments)
    root = registry.writable_folder(models)
    description = f"Trained on {path.name.encode(errors='replace').decode()}."
    job = Job(name, root, seed, file_sha256(path), description)
    live = registry.live_version(root, name)
    data = read_dataset(path, options, reading, live.manifest if live else None)
    # This comes last, since TensorFlow takes seconds to import.
    from noskew.training.table.trainer import train_table

    train_table(job, data, live=None if options.force else live)


def import_model(name: str, models: str | None, **options: Any) -> None:
    store.check_name(name)
    from noskew.training.importers.importing import ImportOptions, import_model

    import_model(Job(name, registry.writable_folder(models)), ImportOptions(**options))
