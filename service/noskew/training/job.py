"""What every training run is told, and the command line that the recipes share."""

import argparse
import hashlib
import urllib.request
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from noskew.errors import NoskewError
from noskew.progress import say
from noskew.registry import writable_folder


@dataclass(frozen=True)
class Job:
    name: str
    models: Path
    seed: int = 0
    data_sha256: str | None = None
    description: str = ""
    credit: str = ""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise NoskewError("--seed must be from 0 to 4294967295")

    def provenance(self, *notes: str) -> dict[str, Any]:
        """These as fields of a manifest."""
        told = {key: getattr(self, key) for key in ("seed", "data_sha256", "description", "credit")}
        return told | {"notes": [*self.notes, *notes]}


def recipe_options(about: str | None, data: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--data", type=Path, metavar="PATH", help=data)
    parser.add_argument("--models", type=Path, metavar="DIR", default=writable_folder(None))
    parser.add_argument("--seed", type=int, metavar="N", default=0)
    return parser


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(url: str, sha256: str) -> Path:
    """A publisher's file, checked against its hash and kept in the user's cache."""
    path = Path.home() / ".cache" / "noskew" / url.rpartition("/")[2]
    if not path.exists() or file_sha256(path) != sha256:
        say(f"downloading {url}")
        try:
            with urllib.request.urlopen(url, timeout=60) as reply:
                data = reply.read()
        except OSError as error:
            raise NoskewError(f"{url} cannot be downloaded ({error}): fetch it, and pass it with --data") from None
        if hashlib.sha256(data).hexdigest() != sha256:
            raise NoskewError(f"{url} does not match its checksum")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    return path
