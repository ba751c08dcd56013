"""Times `noskew history` on a made-up log of Boston rows, of which half have an outcome."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from markdown_table import print_table

from noskew import registry
from noskew.preprocessing.batch import Batch, Values
from noskew.schema import Feature
from noskew.serving.answered import AnsweredRows
from noskew.serving.prediction_log.folder import LogFolder
from noskew.serving.prediction_log.lines import encode

_BLOCK_ROWS = 2000
_SECONDS = 8 * 7 * 24 * 3600  # that the log spans


def _made_up_values(feature: Feature, random: np.random.Generator) -> Values:
    low, high = feature.range or (0.0, 1.0)
    return random.uniform(low, high, _BLOCK_ROWS).round(2)


def make_files(log: Path, outcomes: Path, count: int) -> None:
    predictor = registry.load(registry.shipped(), "boston", 1)
    features, random = predictor.manifest.features, np.random.default_rng(0)
    folder, began = LogFolder(log, 1 << 40), time.time() - _SECONDS
    with outcomes.open("w") as file:
        file.write(f"_id,{predictor.manifest.target}\n")
        for start in range(0, count, _BLOCK_ROWS):
            fields = {each.name: _made_up_values(each, random) for each in features}
            answers = predictor.predict(Batch(np.column_stack(list(fields.values())))).checked()
            numbers = range(start, start + _BLOCK_ROWS)
            ids = [f"order-{number * 7919 % count}" for number in numbers]
            rows = AnsweredRows(
                predictor=predictor,
                role="live",
                time=began + _SECONDS * start / count,
                request_ids=[b"%016x" % number for number in numbers],
                ids=ids,
                fields=fields,
                answers=answers,
            )
            folder.append("boston", 1, encode([rows]))
            truths = answers.outputs[::2, 0] + random.normal(0, 3, _BLOCK_ROWS // 2)
            file.writelines(map("{},{:.1f}\n".format, ids[::2], truths.tolist()))


def timed(*arguments: str | Path) -> list[str]:
    """Seconds, CPU seconds, and the peak of memory in MiB."""
    command = [sys.executable, "-m", "noskew", "history", "boston", *map(str, arguments)]
    started = time.perf_counter()
    process = subprocess.Popen([*command, "--models", registry.shipped()], stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit("noskew history failed")
    seconds, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return [f"{seconds:.1f}", f"{cpu:.1f}", f"{usage.ru_maxrss / 1024:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    count = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as scratch:
        log, outcomes, table = (Path(scratch, name) for name in ("log", "y.csv", "table.parquet"))
        make_files(log, outcomes, count)
        size = sum(file.stat().st_size for file in log.glob("*/*"))
        joined = "--log", log, "--outcomes", outcomes
        rows = [
            ["`--id`", *timed("--log", log, "--id", "order-7")],
            ["`--outcomes`", *timed(*joined)],
            ["`--outcomes --output table.parquet`", *timed(*joined, "--output", table)],
        ]
    print(f"{count:,} rows, {size / 1e9:.2f} GB\n")
    print_table(["Command", "Seconds", "CPU seconds", "Memory, MiB"], rows)


if __name__ == "__main__":
    main()
