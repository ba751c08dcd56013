"""noskew train and noskew import"""

from pathlib import Path
from typing import Any

from noskew import registry
from noskew.artifact import store
from noskew.training.data import dataset, sources
from noskew.training.job import Job, file_sha256


def train(file: str, name: str, models: str | None, seed: int, **options: Any) -> None:
    store.check_name(name)
    path, wishes, root = Path(file), dataset.Wishes(**options), registry.writable_folder(models)
    job = Job(name, root, seed, file_sha256(path), f"Trained on {path.name.encode(errors='replace').decode()}.")
    live = registry.live_version(root, name)
    data = dataset.build(sources.read(path, [wishes.target]), wishes, live.manifest if live else None)
    from noskew.training.table.trainer import train_table  # last, since TensorFlow takes seconds to import

    train_table(job, data, live=None if wishes.force else live)


def import_model(name: str, models: str | None, **options: Any) -> None:
    store.check_name(name)
    from noskew.training.importers.importing import ImportOptions, import_model

    import_model(Job(name, registry.writable_folder(models)), ImportOptions(**options))
