"""Times one listing with units, a date and a name, beside FastAPI around skrub's pipeline.

Both learn from the same made-up listings, and are sent listings that they have not seen.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median

import client
import numpy as np
import pandas as pd
import servers
from bodies import Request
from markdown_table import print_table
from servers import Launch, Setup

_TRAINING_ROWS, _SENT_ROWS = 4000, 1000
_PEER = "FastAPI + skrub"
_PATHS = {"noskew": "/models/listing/predict", _PEER: "/listing"}
_LOADS = {"32 connections": 32, "1 connection": 1}
_MAKES = ("Maruti", "Hyundai", "Honda", "Toyota", "Mahindra", "Skoda", "Volvo", "Renault")
_MODELS = ("Swift Dzire", "Creta", "City", "Innova Crysta", "Scorpio", "Rapid", "Duster", "Verna")
_TRIMS = ("VDI", "LXI BSIV", "Sportz", "Ambition Plus", "ZX AT", "Titanium", "CRDi SX")


def made_up_listings(rows: int) -> pd.DataFrame:
    random = np.random.default_rng(0)
    make, model, trim = (random.integers(len(x), size=rows) for x in (_MAKES, _MODELS, _TRIMS))
    engine, miles = random.integers(800, 3000, rows), random.integers(500, 250_000, rows)
    hours = random.integers(2 * 365 * 24, size=rows)
    listed = pd.Timestamp("2023-01-01") + pd.to_timedelta(hours, "h")
    price = 40_000 + 3000 * make + 2000 * model + 500 * trim + 5 * engine - miles / 10 + hours / 5
    names = zip(make, model, engine / 1000, trim, strict=True)
    return pd.DataFrame(
        {
            "name": [f"{_MAKES[a]} {_MODELS[b]} {size:.1f} {_TRIMS[c]}" for a, b, size, c in names],
            "listed": listed.strftime("%Y-%m-%d %H:%M:%S"),
            "driven": [f"{each:,} mi." for each in miles],
            "economy": [f"{each / 10} kmpl" for each in random.integers(100, 300, rows)],
            "engine": [f"{each} CC" for each in engine],
            "year": random.integers(2005, 2023, rows),
            "fuel": random.choice(["Petrol", "Diesel", "CNG"], rows),
            "price": (price + random.normal(0, 1000, rows)).round(),
        }
    )


def launches(folder: Path, ports: dict[str, int]) -> list[Launch]:
    """Trains noskew's model. The peer fits its own as it starts."""
    table = folder / "listings.csv"
    train = ["train", str(table), "--target", "price", "--name", "listing", "--models", str(folder)]
    subprocess.run([sys.executable, "-m", "noskew", *train], check=True, stdout=sys.stderr)
    peer = servers.script(Setup(ports[_PEER]), "skrub", "with_skrub.py")
    return [
        servers.noskew(Setup(ports["noskew"]), folder),
        replace(peer, environment={"BENCHMARK_TABLE": str(table), "OMP_NUM_THREADS": "1"}),
    ]


def check_answers(port: int, requests: list[Request], truth: pd.Series) -> None:
    """The two models differ, but each must have learned the prices."""
    client.wait_until_answered(port, requests[0])
    answers = np.concatenate([client.ask(port, request) for request in requests[:30]])
    if np.abs(answers - truth[:30]).mean() > truth.std() / 2:
        sys.exit(f"{requests[0].path} answers badly")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5, help="default: 5")
    parser.add_argument("--seconds", type=int, default=3, help="of each measurement; default: 3")
    options = parser.parse_args()
    servers.SCRATCH.mkdir(parents=True, exist_ok=True)
    frame = made_up_listings(_TRAINING_ROWS + _SENT_ROWS)
    sent = frame[_TRAINING_ROWS:]
    bodies = [json.dumps(each).encode() for each in sent.drop(columns="price").to_dict("records")]
    requests = {name: [Request(path, body) for body in bodies] for name, path in _PATHS.items()}
    ports = {name: servers.free_port() for name in _PATHS}
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        frame[:_TRAINING_ROWS].to_csv(folder / "listings.csv", index=False)
        for launch in launches(folder, ports):
            stack.enter_context(servers.running(launch))
        os.sched_setaffinity(0, {servers.CLIENT_CORE})
        for name, port in ports.items():
            check_answers(port, requests[name], sent.price)
        for _ in range(options.rounds):
            for load, connections in _LOADS.items():
                for name, port in ports.items():
                    measures = client.load(port, requests[name], connections, options.seconds)
                    rates[name, load].append(measures["rate"])

    medians = {case: median(samples) for case, samples in rates.items()}
    rows = [[name, *(f"{medians[name, load]:,.0f}" for load in _LOADS)] for name in _PATHS]
    ratios = [f"{medians['noskew', load] / medians[_PEER, load]:.1f}" for load in _LOADS]
    print(f"Listings a second, on Python {servers.python_version()}\n")
    print_table(["Server", *_LOADS], [*rows, ["ratio", *ratios]])


if __name__ == "__main__":
    main()
