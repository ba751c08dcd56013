"""Runs a command, and turns a user's mistake into one message and a non-zero exit."""

import logging
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import NoReturn

from noskew.cli.arguments import parser
from noskew.errors import NoskewError
from noskew.tables.options import ReadOptions

_ONLY_IN_TRAIN = {"h5py", "keras", "tensorflow", "tf2onnx"}  # of the extras `train` and `import`


def run(work: Callable[[], int | None]) -> NoReturn:
    logging.basicConfig(format="%(message)s")
    try:
        status = work()
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os._exit(141)
    except (NoskewError, ModuleNotFoundError, OSError) as error:
        sys.exit(f"noskew: {_reason(error)}")
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(status)


def _reason(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        needs_keras = str(error.name).partition(".")[0] in _ONLY_IN_TRAIN
        extra = "import" if sys.argv[1:2] == ["import"] and not needs_keras else "train"
        remedy = f"this command needs noskew's extra `{extra}` (pip install '.[{extra}]')"
        return f"{error.name} is not installed: {remedy}"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    options = vars(parser().parse_args(arguments))
    if "encoding" in options:
        reading = {name: options.pop(name) for name in ("encoding", "decimal", "columns")}
        options["reading"] = ReadOptions(**reading)
    module, function = options.pop("command").split(":")
    run(lambda: getattr(import_module(f"noskew.cli.{module}"), function)(**options))
