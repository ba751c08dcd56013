"""The public API for training scripts. docs/recipes.md describes it."""

import argparse
import hashlib
import urllib.request
from pathlib import Path

from noskew.cli.main import run
from noskew.errors import NoskewError
from noskew.progress import say
from noskew.registry import writable_folder
from noskew.training.data.dataset import Dataset, numeric_frame, shuffled
from noskew.training.digits.trainer import Pictures, train_digits
from noskew.training.job import Job, file_sha256
from noskew.training.table import Hyperparameters, SingleNetwork, train_table

__all__ = [
    "Dataset",
    "Hyperparameters",
    "Job",
    "NoskewError",
    "Pictures",
    "SingleNetwork",
    "download",
    "file_sha256",
    "numeric_frame",
    "recipe_options",
    "run",
    "shuffled",
    "train_digits",
    "train_table",
]


def recipe_options(description: str | None, data_help: str) -> argparse.ArgumentParser:
    """A parser of --data, --models and --seed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, metavar="PATH", help=data_help)
    parser.add_argument("--models", type=Path, metavar="DIR", default=writable_folder(None))
    parser.add_argument("--seed", type=int, metavar="N", default=0)
    return parser


def download(url: str, sha256: str) -> Path:
    """A publisher's file, checked against its hash and kept in the user's cache."""
    path = Path.home() / ".cache" / "noskew" / url.rpartition("/")[2]
    if path.exists() and file_sha256(path) == sha256:
        return path
    say(f"downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=60) as reply:
            data = reply.read()
    except OSError as error:
        raise NoskewError(
            f"{url} cannot be downloaded ({error}): fetch it, and pass it with --data"
        ) from None
    if hashlib.sha256(data).hexdigest() != sha256:
        raise NoskewError(f"{url} does not match its checksum")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path
