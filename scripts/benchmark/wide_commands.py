"""Times `noskew train` and `noskew predict`."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from markdown_table import print_table
from samples import MODELS, TABLE_MODELS, rows_for, training_table
from servers import PEERS, SCRATCH

import noskew

NOSKEW = Path(sys.executable).with_name("noskew")
_INPUT, _OUTPUT = SCRATCH / "in.csv", SCRATCH / "out.csv"
_DISTINCT_ROWS = 100_000  # a longer file repeats them
_COMPARED_ROWS = 1_000_000
# A process inherits its parent's peak memory, so a small one starts the command and reports.
_MEMORY_WATCHER = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class _Run(NamedTuple):
    seconds: float
    peak_megabytes: float
    output: str


def _run(*command: str | Path) -> _Run:
    started = time.perf_counter()
    watched = [sys.executable, "-S", "-c", _MEMORY_WATCHER, *command]
    done = subprocess.run(watched, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    output, _, kilobytes = done.stdout.strip().rpartition("\n")
    return _Run(time.perf_counter() - started, int(kilobytes) / 1000, output)


def _beside_pandas(model: str, own_seconds: float) -> list[str]:
    """The figures in brackets leave out the time that pandas and Keras take to start."""
    script = PEERS / "score_with_pandas.py"
    peer = _run(sys.executable, script, MODELS / model / "1", _INPUT, _OUTPUT)
    scoring_seconds = float(peer.output)
    return [
        f"{peer.seconds:.1f} ({scoring_seconds:.1f})",
        f"{peer.peak_megabytes:.0f}",
        f"{peer.seconds / own_seconds:.1f} ({scoring_seconds / own_seconds:.1f})",
    ]


def time_scoring(sizes: list[int]) -> None:
    rows = []
    for model in TABLE_MODELS:
        for size in sizes:
            text = rows_for(model, min(size, _DISTINCT_ROWS)).to_csv(index=False)
            header, _, lines = text.partition("\n")
            with _INPUT.open("w") as file:
                file.write(header + "\n")
                file.writelines([lines] * max(1, size // _DISTINCT_ROWS))
            run = _run(NOSKEW, "predict", model, _INPUT, "--models", MODELS, "--output", _OUTPUT)
            peer = _beside_pandas(model, run.seconds) if size == _COMPARED_ROWS else ["", "", ""]
            own = [f"{run.seconds:.2f}", f"{run.peak_megabytes:.0f}"]
            rows.append([model, f"{size:,}", *own, *peer])
    peer_header = ["pandas + Keras, s", "Its peak MB", "Ratio"]
    print_table(["Model", "Rows", "Seconds", "Peak MB", *peer_header], rows)


def time_training(shapes: list[tuple[int, int]]) -> None:
    """The model of the last shape stays, as `own`."""
    rows = []
    for count, numbers in shapes:
        table = training_table(count, numbers)
        table.to_csv(_INPUT, index=False)
        shutil.rmtree(MODELS / "own", ignore_errors=True)
        run = _run(NOSKEW, "train", _INPUT, "--target", "y", "--name", "own", "--models", MODELS)
        card = noskew.load("own", MODELS).card
        errors = card["comparison"]["test MAE"]
        row = [f"{count:,} x {table.shape[1] - 1}", f"{run.seconds:.0f}"]
        row += [f"{run.peak_megabytes:,.0f}", f"{card['metrics']['interval_coverage']:.1%}"]
        rows.append([*row, *(f"{error:.3f}" for error in errors.values())])
    error_header = [f"MAE, {learner}" for learner in errors]
    print_table(["Table", "Seconds", "Peak MB", "Coverage", *error_header], rows)
