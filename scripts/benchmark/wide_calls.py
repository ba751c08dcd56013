"""Times one call at a time: in each format over HTTP, and in Python."""

import http.client
import json
import struct
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median

import client
import pandas as pd
import servers
from bodies import BINARY_HEADER, Request, compact_json, rows_request
from markdown_table import print_table
from samples import MODELS, TABLE_MODELS, digit_file, rows_for
from wide_commands import NOSKEW

import noskew

_SIZES = (1, 1000, 100_000)
_PICTURES = ((28, 28, "PNG"), (400, 400, "PNG"), (4000, 3000, "JPEG"))


def _milliseconds(call: Callable[[], object]) -> str:
    times: list[float] = []
    while len(times) < 3 or sum(times) < 0.3:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return f"{median(times) * 1000:,.2f}"


def _time_request(port: int, request: Request) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def post() -> None:
        connection.request("POST", request.path, request.body, request.headers)
        reply = connection.getresponse()
        body = reply.read()
        if reply.status != 200:
            sys.exit(f"{request.path} answered {reply.status}: {body[:300]!r}")

    figure = _milliseconds(post)
    connection.close()
    return figure


def _binary_column(column: pd.Series) -> bytes:
    if column.dtype == "str":
        texts = [text.encode() for text in column]
        return b"".join(struct.pack("<I", len(text)) + text for text in texts)
    return bytes(column.fillna(column.mean()).to_numpy("<f8").tobytes())


def _requests(model: str, frame: pd.DataFrame) -> dict[str, Request]:
    """The frame in each format."""
    native = f"/models/{model}/predict"
    v1 = f"/v1/models/{model}:predict"
    v2 = f"/v2/models/{model}/infer"
    columns, json_tensors, binary_tensors, binary_data = {}, [], [], b""
    for name, column in frame.items():
        columns[name] = json.loads(column.to_json(orient="values"))
        datatype = "BYTES" if column.dtype == "str" else "FP64"
        tensor = {"name": name, "shape": [len(frame)], "datatype": datatype}
        data = _binary_column(column)
        json_tensors.append(tensor | {"data": columns[name]})
        binary_tensors.append(tensor | {"parameters": {"binary_data_size": len(data)}})
        binary_data += data
    head = compact_json({"inputs": binary_tensors, "parameters": {"binary_data_output": True}})
    csv_headers = {"Content-Type": "text/csv", "Accept": "text/csv"}
    return {
        "lists": Request(native, frame.to_json(orient="values").encode()),
        "named records": Request(native, frame.to_json(orient="records").encode()),
        "CSV in and out": Request(native, frame.to_csv(index=False).encode(), csv_headers),
        "/v1 columns": Request(v1, compact_json({"inputs": columns})),
        "/v2 JSON columns": Request(v2, compact_json({"inputs": json_tensors})),
        "/v2 binary columns": Request(v2, head + binary_data, {BINARY_HEADER: str(len(head))}),
    }


def _time_tables(port: int) -> None:
    figures = defaultdict(list)
    for name in TABLE_MODELS:
        model = noskew.load(name, MODELS)
        for size in _SIZES:
            frame = rows_for(name, size)
            for title, request in _requests(name, frame).items():
                figures[f"{name}, {title}"].append(_time_request(port, request))
            in_python = _milliseconds(partial(model.predict, frame))
            figures[f"{name}, a frame in Python"].append(in_python)
    sizes = ["1 row" if size == 1 else f"{size:,} rows" for size in _SIZES]
    print_table(["Milliseconds", *sizes], [[title, *row] for title, row in figures.items()])


def _time_other_calls(port: int) -> None:
    requests = {}
    for name in TABLE_MODELS:
        record = rows_for(name, 1).to_json(orient="records").encode()
        requests[f"explain, {name}"] = Request(f"/models/{name}/explain", record)
    for width, height, kind in _PICTURES:
        file = digit_file(width, height, kind)
        for verb in ("predict", "explain"):
            title = f"{verb}, {width} x {height} {kind}"
            requests[title] = Request(f"/models/digits/{verb}", file, {})
    rows = [[title, _time_request(port, request)] for title, request in requests.items()]
    rows.append(["`noskew.load`", _milliseconds(partial(noskew.load, "own", MODELS))])
    show_help = partial(subprocess.check_output, [NOSKEW, "--help"])
    rows.append(["`noskew --help`", _milliseconds(show_help)])
    print_table(["One call", "Milliseconds"], rows)


def time_calls() -> None:
    port = servers.free_port()
    with servers.running(servers.noskew(servers.Setup(port), MODELS)):
        row = rows_for("boston", 1).to_numpy()
        client.wait_until_answered(port, rows_request("native", "boston", row))
        _time_tables(port)
        _time_other_calls(port)
