"""What every training run is told."""

import hashlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from noskew.errors import NoskewError


@dataclass(frozen=True)
class Job:
    """Where to publish a model, the seed, and what its card says of where it came from."""

    name: str
    models: Path
    seed: int = 0
    data_sha256: str | None = None
    description: str = ""
    credit: str = ""
    notes: list[str] = field(default_factory=list)
    stage: bool = False  # publish without going live

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise NoskewError("--seed must be from 0 to 4294967295")

    def provenance(self, *more_notes: str) -> dict[str, Any]:
        """The manifest's fields that come from the job."""
        return {
            "seed": self.seed,
            "data_sha256": self.data_sha256,
            "description": self.description,
            "credit": self.credit,
            "notes": [*self.notes, *more_notes],
        }


def file_sha256(path: Path) -> str:
    if path.is_dir():  # of Parquet parts
        parts = "".join(file_sha256(part) for part in sorted(path.rglob("*")) if part.is_file())
        return hashlib.sha256(parts.encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
