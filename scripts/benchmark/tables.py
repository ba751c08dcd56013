"""Compares the accuracy of `noskew train` with skrub's pipeline and CatBoost, on your tables.

FOLDER holds comma-separated UTF-8 files, and a tables.toml with a section for each:

    [bikes]                 # bikes.csv
    target = "count"
    measure = "MAE"         # or "log loss" for two classes, or "error rate"
    by_time = true          # optional: the rows are in order of time, so hold out the last ones

A quarter of each table is held out, the same rows for all. Any that noskew refuses are counted, and
left out of every score. The rivals' answers are kept in BENCHMARK_DIR, and computed again only when
the table or their script changes.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean

import numpy as np
import pandas as pd
from markdown_table import print_table
from servers import PEERS, ROOT, SCRATCH, install

_RIVALS = ("skrub", "CatBoost")
_RIVALS_SCRIPT = PEERS / "fit_tables.py"
_HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class Table:
    path: Path
    target: str
    measure: str
    by_time: bool = False


def read_tables(folder: Path) -> dict[str, Table]:
    sections = tomllib.loads((folder / "tables.toml").read_text())
    return {name: Table(folder / f"{name}.csv", **section) for name, section in sections.items()}


def split(table: Table) -> tuple[Path, pd.Series]:
    """A folder with train.csv and test.csv, whose cells are as they were, and the test's truth."""
    content = table.path.read_bytes() + _RIVALS_SCRIPT.read_bytes()
    content += f"{table.target} {table.measure} {table.by_time}".encode()
    folder = SCRATCH / "tables" / f"{table.path.stem}-{hashlib.sha256(content).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    frame = pd.read_csv(table.path, dtype=str, keep_default_na=False)
    if not table.by_time:
        frame = frame.sample(frac=1, random_state=0)
    train_count = round(len(frame) * (1 - _HELD_OUT_SHARE))
    test = frame[train_count:]
    frame[:train_count].to_csv(folder / "train.csv", index=False)
    test.drop(columns=table.target).to_csv(folder / "test.csv", index=False)
    return folder, test[table.target].reset_index(drop=True)


def score(path: Path, truth: pd.Series, measure: str) -> float:
    """The error of a file of answers, on the rows that `truth` has."""
    answers = pd.read_csv(path, dtype={"prediction": str}).loc[truth.index]
    if measure == "MAE":
        numbers = truth.str.replace(r"[^\d.-]", "", regex=True).astype(float)
        return float((answers["prediction"].astype(float) - numbers).abs().mean())
    is_right = answers["prediction"] == truth.str.strip()
    if measure == "error rate":
        return float(1 - is_right.mean())
    of_true_class = answers["confidence"].where(is_right, 1 - answers["confidence"])
    return float(-np.log(of_true_class.clip(1e-7)).mean())


def run_rivals(table: Table, folder: Path) -> None:
    if not all((folder / f"{rival}.csv").exists() for rival in _RIVALS):
        command = [install("tables") / "python", _RIVALS_SCRIPT, folder]
        subprocess.run([*command, table.target, table.measure], check=True)


def run_noskew(table: Table, folder: Path) -> float:
    """Writes noskew.csv, and returns the seconds that training took."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "service")}
    noskew = [sys.executable, "-m", "noskew"]
    answers = folder / "noskew.csv"
    answers.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as models, (folder / "noskew.log").open("w") as log:

        def run(*arguments: str | Path) -> int:
            command = [*noskew, *arguments, "--models", models]
            return subprocess.run(command, env=environment, stdout=log, stderr=log).returncode

        started = time.perf_counter()
        # The rivals are fitted for the mean absolute error, which the median minimises.
        options = ["--predict", "median"] if table.measure == "MAE" else []
        if run(
            "train", folder / "train.csv", "--target", table.target, "--name", "table", *options
        ):
            sys.exit(f"noskew could not train on {table.path.name}: see {log.name}")
        seconds = time.perf_counter() - started
        run("predict", "table", folder / "test.csv", "--output", answers)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", metavar="TABLE", help="default: all")
    options = parser.parse_args()
    tables = read_tables(options.folder)
    rows, ratios = [], []
    for name in options.only or tables:
        table = tables[name]
        folder, truth = split(table)
        run_rivals(table, folder)
        seconds = run_noskew(table, folder)
        refused = pd.read_csv(folder / "noskew.csv")["prediction"].isna()
        truth = truth[~refused]
        errors = [score(folder / f"{x}.csv", truth, table.measure) for x in ("noskew", *_RIVALS)]
        ratios.append(errors[0] / min(errors[1:]))
        figures = [f"{error:,.0f}" if error >= 1000 else f"{error:#.4g}" for error in errors]
        figures += [f"{ratios[-1]:.2f}", str(refused.sum()), f"{seconds:.0f}"]
        rows.append([name, table.measure, *figures])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print_table(["Table", "Measure", "noskew", *_RIVALS, "Ratio", "Refused", "Seconds"], rows)
    print(f"Geometric mean of the ratios: {geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
