"""Times noskew beside its peers: the server on one core, wrk on another, in interleaved rounds."""

import argparse
import gzip
import http.client
import json
import os
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import servers
from servers import CLIENT_CORE, WORK, Launch

WORKS = {
    "boston, 1 row": ("boston", 1, 32),
    "boston, 30 rows": ("boston", 30, 32),
    "boston, 1,000 rows": ("boston", 1000, 32),
    "digits, 1 image": ("digits", 1, 32),
    "digits, 64 images": ("digits", 64, 32),
    "lone row": ("boston", 1, 1),
    "lone image": ("digits", 1, 1),
}
EMPTY = "uvicorn, doing nothing"
# Each server, and the formats that it is timed with.
SERVERS: dict[str, tuple[Callable[[int], Launch], tuple[str, ...]]] = {
    "noskew": (servers.noskew, ("native", "/v1", "/v2 binary")),
    "FastAPI, tuned": (servers.fastapi, ("",)),
    "FastAPI + Keras": (servers.keras, ("",)),
    "mosec": (partial(servers.mosec, batching=False), ("",)),
    "mosec, batching": (partial(servers.mosec, batching=True), ("",)),
    "MLServer": (partial(servers.mlserver, batching=False), ("/v2",)),
    "MLServer, batching": (partial(servers.mlserver, batching=True), ("/v2",)),
    "Triton": (partial(servers.triton, batching=False), ("/v2", "/v2 binary")),
    "Triton, batching": (partial(servers.triton, batching=True), ("/v2", "/v2 binary")),
    EMPTY: (servers.empty, ("",)),
}
QUICK_MS = 1.0

Results = dict[str, dict[str, dict[str, float]]]  # by target, work and measure


@dataclass(frozen=True)
class Target:
    name: str
    port: int
    form: str

    def request(self, model: str, rows: np.ndarray) -> tuple[str, dict[str, str], bytes]:
        dump, headers = partial(json.dumps, separators=(",", ":")), {"Content-Type": "application/json"}
        tensor = {"name": "input", "shape": list(rows.shape), "datatype": "FP32"}
        if self.form == "native":
            return f"/models/{model}/predict", headers, dump(rows.tolist()).encode()
        if self.form == "/v2":
            return (
                f"/v2/models/{model}/infer",
                headers,
                dump({"inputs": [tensor | {"data": rows.ravel().tolist()}]}).encode(),
            )
        if self.form == "/v2 binary":
            output = {"name": "probabilities" if (self.name[:6], model) == ("noskew", "digits") else "prediction"}
            head = dump(
                {
                    "inputs": [tensor | {"parameters": {"binary_data_size": 4 * rows.size}}],
                    "outputs": [output | {"parameters": {"binary_data": True}}],
                }
            )
            headers = {"Content-Type": "application/octet-stream", "Inference-Header-Content-Length": str(len(head))}
            return f"/v2/models/{model}/infer", headers, head.encode() + rows.astype("<f4").tobytes()
        path = f"/v1/models/{model}:predict" if self.form == "/v1" else f"/{model}"
        return path, headers, dump({"instances": rows.tolist()}).encode()

    def ask(self, model: str, rows: np.ndarray) -> Any:
        """The network's outputs, flat."""
        path, headers, body = self.request(model, rows)
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        connection.request("POST", path, body, headers)
        reply = connection.getresponse()
        data = reply.read()
        if reply.status != 200:
            raise ConnectionError(f"{self.name} answered {reply.status}: {data[:300]!r}")
        if split := reply.getheader("Inference-Header-Content-Length"):
            return np.frombuffer(data, "<f4", offset=int(split))
        found = json.loads(data)
        return np.ravel(
            found["outputs"][0]["data"] if "outputs" in found else found.get("probabilities") or found["predictions"]
        )

    def wait(self, data: dict[str, np.ndarray]) -> None:
        deadline = time.monotonic() + 120
        while True:
            try:
                for model, rows in data.items():
                    self.ask(model, rows[:1])
                return
            except (OSError, http.client.HTTPException):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.005)

    def load(self, model: str, batches: list[np.ndarray], connections: int, seconds: int) -> dict[str, float]:
        with (file := WORK / "requests").open("wb") as requests:
            for path, headers, body in (self.request(model, rows) for rows in batches):
                lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(body)}"]
                whole = "\r\n".join([*lines, *map(": ".join, headers.items()), "", ""]).encode() + body
                requests.write(b"%d\n%b" % (len(whole), whole))
        options = [
            "-t1",
            f"-c{connections}",
            f"-d{seconds}s",
            "--timeout",
            "30s",
            "-s",
            str(Path(__file__).with_name("load.lua")),
        ]
        output = subprocess.check_output(["wrk", *options, f"http://127.0.0.1:{self.port}", "--", str(file)], text=True)
        found: dict[str, float] = json.loads(output.splitlines()[-1])
        if found["failed"]:
            sys.exit(f"{self.name} failed {found['failed']} requests")
        self.ask(model, batches[0])  # which waits until it has worked off what wrk left
        return found


def real_rows(data: Path) -> dict[str, np.ndarray]:
    pixels = gzip.decompress((data / "mnist" / "t10k-images-idx3-ubyte.gz").read_bytes())
    with np.load(data / "boston" / "boston_housing.npz") as boston:
        return {"boston": boston["x"], "digits": np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784)}


def measure(names: list[str], works: list[str], data: dict[str, np.ndarray], rounds: int, seconds: int) -> Results:
    samples: dict[tuple[str, str], list[dict[str, float]]] = defaultdict(list)
    random, targets = np.random.default_rng(0), []
    for turn in range(rounds + 1):  # each alone, since processes share the pages of their libraries
        for name in names:
            launcher, forms = SERVERS[name]
            launch, target = launcher(port := servers.free_port()), Target(f"{name} {forms[0]}".strip(), port, forms[0])
            started = time.perf_counter()
            with servers.running(launch) as memory:
                target.wait(data)
                found = {"seconds": time.perf_counter() - started, "MB": memory()}
            samples[target.name, "start"] += [found] if turn else []  # the first start fills the disk cache
    with ExitStack() as stack:
        for name in names:
            launcher, forms = SERVERS[name]
            stack.enter_context(servers.running(launcher(port := servers.free_port())))
            targets += [Target(f"{name} {form}".strip(), port, form) for form in forms]
            targets[-1].wait(data)
        for model, rows in data.items():
            expected = targets[0].ask(model, rows[:64])
            for target in (each for each in targets if each.name != EMPTY):
                np.testing.assert_allclose(target.ask(model, rows[:64]), expected, atol=1e-3, err_msg=target.name)
        for turn in range(rounds):
            for work in works:
                print(f"round {turn + 1} of {rounds}: {work}", file=sys.stderr)
                model, size, connections = WORKS[work]
                batches = [random.choice(data[model], size) for _ in range(256 if size < 64 else 12)]
                for target in targets:
                    samples[target.name, work].append(target.load(model, batches, connections, seconds))
    results: Results = defaultdict(dict)
    for (name, work), runs in sorted(samples.items(), key=lambda item: [x.name for x in targets].index(item[0][0])):
        results[name][work] = {key: median(each[key] for each in runs) for key in runs[0]}
    return results


def table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print()


def report(results: Results, works: list[str]) -> None:
    loaded, lone = ([work for work in works if (WORKS[work][2] > 1) == many] for many in (True, False))
    rows = [
        [name, *(f"{found[work]['rate']:,.0f}" for work in loaded), *(f"{found[work]['median']:.3f}" for work in lone)]
        + ([f"{found['start']['seconds']:.2f}", f"{found['start']['MB']:.0f}"] if "start" in found else ["", ""])
        for name, found in results.items()
    ]
    table(["Server", *loaded, *(f"{work}, ms" for work in lone), "Start, s", "PSS, MB"], rows)
    rows = []
    for name in (name for name in results if name.startswith("noskew")):
        peers = [
            x
            for other, x in results.items()
            if not other.startswith(("noskew", EMPTY)) and ("binary" in other) == ("binary" in name)
        ]
        quick = [peer for peer in peers if "lone row" in peer and peer["lone row"]["median"] < QUICK_MS]
        for title, group in (("the best quick peer", quick), ("the best peer", peers)):
            if group:
                ratios = (results[name][work]["rate"] / max(peer[work]["rate"] for peer in group) for work in loaded)
                rows.append([f"{name} over {title}", *(f"{ratio:.2f}" for ratio in ratios)])
        rows.append(
            [
                f"{name}, p99 over median",
                *(f"{results[name][x]['p99'] / results[name][x]['median']:.1f}" for x in loaded),
            ]
        )
    table(["Ratio", *loaded], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder with boston/boston_housing.npz and mnist/")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--peer", action="append", choices=list(SERVERS)[1:], help="default: all")
    parser.add_argument("--work", action="append", choices=WORKS, help="default: all")
    options = parser.parse_args()
    WORK.mkdir(exist_ok=True)
    os.sched_setaffinity(0, {CLIENT_CORE})
    names, works = ["noskew", *(options.peer or list(SERVERS)[1:])], options.work or list(WORKS)
    report(measure(names, works, real_rows(options.data), options.rounds, options.seconds), works)


if __name__ == "__main__":
    main()
