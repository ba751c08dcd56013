"""Times every other way to call noskew, on shipped models and on one, `own`, that it trains."""

import argparse
import os
import shutil

import wide_calls
import wide_commands
import wide_strain
from samples import MODELS
from servers import ROOT

_PARTS = ["training", "http", "strain", "slow", "files"]
_OWN_SHAPE = 20_000, 10  # rows, and columns of numbers
_MORE_SHAPES = [(1000, 10), (20_000, 78), (200_000, 78)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    option = parser.add_argument
    option("--full", action="store_true", help="also train on 200,000 rows, and score 10 million")
    option("--only", nargs="+", choices=_PARTS, default=_PARTS, help="default: all")
    options = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    shutil.copytree(ROOT / "models", MODELS, dirs_exist_ok=True)

    lacks_own_model = options.only != ["slow"] and not (MODELS / "own").exists()
    if "training" in options.only or lacks_own_model:
        wide_commands.time_training([*_MORE_SHAPES, _OWN_SHAPE] if options.full else [_OWN_SHAPE])
    if "http" in options.only:
        wide_calls.time_calls()
    if "strain" in options.only:
        wide_strain.time_health_beside_heavy_requests()
    if "slow" in options.only:
        wide_strain.time_others_beside_a_slow_model()
    if "files" in options.only:
        sizes = [1, 1000, 100_000, 1_000_000]
        wide_commands.time_scoring([*sizes, 10_000_000] if options.full else sizes)


if __name__ == "__main__":
    main()
