"""Times every other way to call noskew, at several sizes, on shipped models and on one trained here."""

import argparse
import http.client
import io
import json
import os
import shutil
import struct
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pandas as pd
import servers
from compare import Target, table
from PIL import Image
from servers import PEERS, ROOT, WORK

import noskew

SIZES = (1, 1000, 100_000)
MODELS = WORK / "models"
NOSKEW = Path(sys.executable).with_name("noskew")

Body = tuple[str, dict[str, str], bytes]


def generated(rows: int, numbers: int) -> pd.DataFrame:
    """Friedman's first function, beside useless numbers, a column with gaps and two of categories."""
    random = np.random.default_rng(rows)
    x = random.random((rows, numbers)).round(4)
    frame = (
        pd.DataFrame(x)
        .add_prefix("x")
        .assign(kind=random.choice(list("abcdef"), rows), side=random.choice(["left", "right"], rows))
    )
    frame["y"] = (
        10 * np.sin(np.pi * x[:, 0] * x[:, 1])
        + 20 * (x[:, 2] - 0.5) ** 2
        + 10 * x[:, 3]
        + 5 * (frame.kind == "a")
        + random.normal(size=rows)
    ).round(3)
    return frame.assign(x4=frame.x4.mask(random.random(rows) < 0.1))


def like(name: str, rows: int) -> pd.DataFrame:
    """Made-up rows within a model's ranges."""
    random, columns = np.random.default_rng(0), {}
    for field in noskew.load(name, MODELS).card["features"]:
        values = (
            random.choice(field["categories"], rows)
            if "categories" in field
            else random.uniform(field["range"][0], field["range"][1], rows).round(3)
        )
        columns[field["name"]] = pd.Series(values).mask(field["nullable"] & (random.random(rows) < 0.1))
    return pd.DataFrame(columns)


def command(*arguments: Any) -> tuple[float, float, str]:
    """Seconds, peak MB, and standard output. It is started by a small process, whose own size it inherits."""
    watcher = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    started = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-S", "-c", watcher, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    output, _, peak = done.stdout.strip().rpartition("\n")
    return time.perf_counter() - started, int(peak) / 1000, output


def milliseconds(work: Callable[[], object]) -> str:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.3:
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return f"{median(times) * 1000:,.2f}"


def bodies(name: str, frame: pd.DataFrame) -> Iterator[tuple[str, Body]]:
    dump, native, infer = (
        partial(json.dumps, separators=(",", ":")),
        f"/models/{name}/predict",
        f"/v2/models/{name}/infer",
    )
    yield "lists", (native, {}, frame.to_json(orient="values").encode())
    yield "named records", (native, {}, frame.to_json(orient="records").encode())
    yield (
        "CSV in and out",
        (native, {"Content-Type": "text/csv", "Accept": "text/csv"}, frame.to_csv(index=False).encode()),
    )
    columns = {key: json.loads(column.to_json(orient="values")) for key, column in frame.items()}
    yield "/v1 columns", (f"/v1/models/{name}:predict", {}, dump({"inputs": columns}).encode())
    inputs = [
        {"name": key, "shape": [len(frame)], "datatype": "BYTES" if frame[key].dtype == "str" else "FP64"}
        for key in columns
    ]
    yield "/v2 JSON columns", (infer, {}, dump({"inputs": [x | {"data": columns[x["name"]]} for x in inputs]}).encode())
    blocks = [
        b"".join(struct.pack("<I", len(x)) + x.encode() for x in column)
        if column.dtype == "str"
        else column.fillna(column.mean()).to_numpy("<f8").tobytes()
        for _, column in frame.items()
    ]
    sized = [x | {"parameters": {"binary_data_size": len(block)}} for x, block in zip(inputs, blocks, strict=True)]
    head = dump({"inputs": sized, "parameters": {"binary_data_output": True}}).encode()
    yield "/v2 binary columns", (infer, {"Inference-Header-Content-Length": str(len(head))}, head + b"".join(blocks))


def over_http() -> None:
    def post(path: str, headers: dict[str, str], body: bytes) -> None:
        connection.request("POST", path, body, headers)
        reply = connection.getresponse()
        if reply.status != 200 or not reply.read():
            sys.exit(f"{path} answered {reply.status}: {reply.read()[:300]!r}")

    with servers.running(servers.noskew(port := servers.free_port(), MODELS)):
        time.sleep(3)
        connection, singles = http.client.HTTPConnection("127.0.0.1", port), []
        rows: dict[str, list[str]] = {}
        for name in ("boston", "auto-mpg", "own"):
            model = noskew.load(name, MODELS)
            for frame in (like(name, size) for size in SIZES):
                for title, body in bodies(name, frame):
                    rows.setdefault(f"{name}, {title}", []).append(milliseconds(partial(post, *body)))
                rows.setdefault(f"{name}, a frame in Python", []).append(milliseconds(partial(model.predict, frame)))
            singles.append(
                [
                    f"explain, {name}",
                    milliseconds(
                        partial(post, f"/models/{name}/explain", {}, frame[:1].to_json(orient="records").encode())
                    ),
                ]
            )
        table(
            ["Milliseconds", *(f"{size:,} row{'s' * (size > 1)}" for size in SIZES)],
            [[title, *found] for title, found in rows.items()],
        )
        seven = Image.fromarray(
            255 - np.array(noskew.load("digits", MODELS).card["example"]["pixels"], np.uint8).reshape(28, 28)
        )
        for size, kind in (((28, 28), "PNG"), ((400, 400), "PNG"), ((4000, 3000), "JPEG")):
            grain = np.random.default_rng(0).integers(0, 12 if kind == "JPEG" else 1, size[::-1])
            Image.fromarray((np.asarray(seven.resize(size)) - grain).clip(0).astype(np.uint8)).convert("RGB").save(
                file := io.BytesIO(), kind, quality=90
            )
            for verb in ("predict", "explain"):
                singles.append(
                    [
                        f"{verb}, {size[0]} x {size[1]} {kind}",
                        milliseconds(partial(post, f"/models/digits/{verb}", {}, file.getvalue())),
                    ]
                )
    singles.append(["`noskew.load`", milliseconds(partial(noskew.load, "own", MODELS))])
    singles.append(["`noskew --help`", milliseconds(partial(subprocess.run, [NOSKEW, "--help"], capture_output=True))])
    table(["One call", "Milliseconds"], singles)


def under_strain() -> None:
    """Health checks beside the heaviest batches, and memory over a million requests."""

    def call(method: str, path: str, body: bytes | None = None) -> float:
        started, connection = time.perf_counter(), http.client.HTTPConnection("127.0.0.1", port)
        connection.request(method, path, body)
        connection.getresponse().read()
        return time.perf_counter() - started

    frame, pixels = like("boston", 100_000), noskew.load("digits", MODELS).card["example"]["pixels"]
    nested = json.dumps([np.reshape(pixels, (28, 28, 1)).tolist()] * 8000, separators=(",", ":"))
    heavy = {
        "64 clients, 1,000 rows each": ("boston", frame[:1000].to_json(orient="values"), 64, 60),
        "64 clients, 100 rows each for `own`": ("own", like("own", 100).to_json(orient="values"), 64, 60),
        "8 clients, 100,000 named records each": ("boston", frame.to_json(orient="records"), 8, 2),
        "8 clients, 8,000 nested pictures each": ("digits", nested, 8, 1),
    }
    with servers.running(servers.noskew(port := servers.free_port(), MODELS)) as memory:
        target, rows = Target("noskew", port, "native"), []
        target.wait({"boston": frame.to_numpy()})
        singles, sent = [row[None] for row in frame.to_numpy()[:256]], 0.0
        target.load("boston", singles, 32, 2)
        before = memory()
        while sent < 1e6:
            sent += 5 * target.load("boston", singles, 32, 5)["rate"]
        print(f"{sent:,.0f} requests grew memory by {memory() - before:.1f} MB\n")
        for title, (name, body, clients, each) in heavy.items():
            with ThreadPoolExecutor(clients) as pool:
                data = body.encode()
                jobs = [pool.submit(call, "POST", f"/models/{name}/predict", data) for _ in range(clients * each)]
                waits = []
                while not jobs[-1].done():
                    waits.append(1000 * call("GET", "/health/live"))
                    time.sleep(0.01)
            rows.append([title, f"{median(waits):.0f}", f"{max(waits):.0f}"])
    table(["/health/live beside", "Median, ms", "Slowest, ms"], rows)


def scoring_files(sizes: list[int]) -> None:
    rows, source, output = [], WORK / "in.csv", WORK / "out.csv"
    for name in ("boston", "auto-mpg", "own"):
        for size in sizes:
            header, _, text = like(name, min(size, 100_000)).to_csv(index=False).partition("\n")
            with source.open("w") as file:
                file.writelines([header + "\n", *[text] * max(1, size // 100_000)])
            seconds, peak, _ = command(NOSKEW, "predict", name, source, "--models", MODELS, "--output", output)
            rows.append([name, f"{size:,}", f"{seconds:.2f}", f"{peak:.0f}", "", "", ""])
            if size == 1_000_000:
                whole, peak, work = command(
                    sys.executable, PEERS / "score_with_pandas.py", MODELS / name / "1", source, output
                )
                rows[-1][-3:] = (
                    f"{whole:.1f} ({float(work):.1f})",
                    f"{peak:.0f}",
                    f"{whole / seconds:.1f} ({float(work) / seconds:.1f})",
                )
    table(["Model", "Rows", "Seconds", "Peak MB", "pandas + Keras, s", "Its peak MB", "Ratio"], rows)


def training(shapes: list[tuple[int, int]]) -> None:
    rows = []
    for count, numbers in shapes:
        generated(count, numbers).to_csv(source := WORK / "in.csv", index=False)
        shutil.rmtree(MODELS / "own", ignore_errors=True)
        seconds, peak, _ = command(NOSKEW, "train", source, "--target", "y", "--name", "own", "--models", MODELS)
        card = noskew.load("own", MODELS).card
        errors = [f"{error:.3f}" for error in card["comparison"]["test MAE"].values()]
        rows.append(
            [
                f"{count:,} x {numbers + 2}",
                f"{seconds:.0f}",
                f"{peak:,.0f}",
                *errors,
                f"{card['metrics']['interval_coverage']:.1%}",
            ]
        )
    table(["Table", "Seconds", "Peak MB", "Network's MAE", "Linear", "Boosted trees", "Coverage"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--full", action="store_true", help="add 200,000 rows of training and 10 million of scoring")
    parser.add_argument("--only", choices=["training", "http", "strain", "files"], help="after a first whole run")
    options = parser.parse_args()
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    shutil.copytree(ROOT / "models", MODELS, dirs_exist_ok=True)
    if options.only in (None, "training"):  # the last model is the one that is served
        training([(1000, 10), (20_000, 78), (200_000, 78)] * options.full + [(20_000, 10)])
    if options.only in (None, "http"):
        over_http()
    if options.only in (None, "strain"):
        under_strain()
    if options.only in (None, "files"):
        scoring_files([*SIZES, 1_000_000] + [10_000_000] * options.full)


if __name__ == "__main__":
    main()
