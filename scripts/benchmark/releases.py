"""What the prediction log, a shadow and a canary cost: single rows, with each of them on."""

import argparse
import os
import shutil
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import client
import httpx
import numpy as np
import servers
from bodies import real_rows
from contenders import KEY, NOSKEW, WORKS, Contender
from markdown_table import print_table
from prometheus_client.parser import text_string_to_metric_families

from noskew.artifact import store

_PLAIN = "nothing"
_LABELS = {"a shadow": {"shadow": 2}, "a canary of 10%": {"canary": 2}}
_SETTINGS = [_PLAIN, "the log", *_LABELS]
_COUNTERS = {"noskew_dropped_log_rows_total", "noskew_dropped_rows_total"}


def launch(setting: str, setup: servers.Setup, folder: Path) -> servers.Launch:
    """Version 2 is a copy of version 1."""
    for version in ("1", "2"):
        shutil.copytree(servers.ROOT / "models" / "boston" / "1", folder / "boston" / version)
    labels = {"default": 1} | _LABELS.get(setting, {})
    store.write_labels(folder / "boston", labels, 10 if "canary" in labels else 0)
    found = servers.noskew(setup, folder)
    if setting == "the log":
        found.command.extend(["--log", folder / ".log"])
    return found


def dropped_share(port: int) -> float:
    text = httpx.get(f"http://127.0.0.1:{port}/metrics", headers={"x-api-key": KEY}).text
    samples = [x for family in text_string_to_metric_families(text) for x in family.samples]
    rows = sum(each.value for each in samples if each.name == "noskew_rows_total")
    return sum(each.value for each in samples if each.name in _COUNTERS) / rows


def measure(work_name: str, rows: np.ndarray, rounds: int, seconds: int) -> list[str]:
    work, contender = WORKS[work_name], Contender(NOSKEW, "native")
    random = np.random.default_rng(0)
    requests = [contender.request(work, random.choice(rows, 1)) for _ in range(256)]
    rates = defaultdict(list)
    with ExitStack() as stack:
        ports = {}
        for setting in _SETTINGS:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=servers.SCRATCH)))
            setup = servers.Setup(servers.free_port(), KEY if work.is_record else "")
            stack.enter_context(servers.running(launch(setting, setup, folder)))
            client.wait_until_answered(setup.port, requests[0])
            ports[setting] = setup.port
        for _ in range(rounds):
            for setting, port in ports.items():
                rates[setting].append(client.load(port, requests, 32, seconds)["rate"])
        dropped = {setting: dropped_share(port) for setting, port in ports.items()}
    plain = median(rates[_PLAIN])
    cells = [
        f"{median(rates[each]) / plain:.0%}, {dropped[each]:.0%} dropped" for each in _SETTINGS[1:]
    ]
    return [work.title, f"{plain:,.0f}", *cells]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="as for compare.py")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=int, default=2)
    options = parser.parse_args()
    servers.SCRATCH.mkdir(parents=True, exist_ok=True)
    os.sched_setaffinity(0, {servers.CLIENT_CORE})
    rows = real_rows(options.data)["boston"]
    table = [measure(name, rows, options.rounds, options.seconds) for name in ("row", "record")]
    print_table(["Work", "Requests a second", *(f"With {each}" for each in _SETTINGS[1:])], table)


if __name__ == "__main__":
    main()
