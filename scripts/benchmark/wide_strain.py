"""Times light requests while the server is busy with heavy ones."""

import http.client
import shutil
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import client
import servers
from bodies import Request, compact_json, rows_request
from markdown_table import print_table
from samples import MODELS, digit_pixels, rows_for
from slow_model import write_slow_model

_HEALTH = Request("/health/live", b"")
_SLOW_SECONDS_PER_ROW = 0.1


def _call(port: int, request: Request) -> tuple[int, float]:
    """The status and the milliseconds, on a new connection."""
    started = time.perf_counter()
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        method = "POST" if request.body else "GET"
        connection.request(method, request.path, request.body or None)
        reply = connection.getresponse()
        reply.read()
    return reply.status, 1000 * (time.perf_counter() - started)


def _time_beside(
    port: int, light: Request, heavy: Request, clients: int, repeats: int
) -> list[str]:
    """The median and slowest latency of the light request, and what the heavy ones got."""
    latencies: list[float] = []
    with ThreadPoolExecutor(clients) as pool:
        jobs = [pool.submit(_call, port, heavy) for _ in range(clients * repeats)]
        while not latencies or not all(job.done() for job in reversed(jobs)):
            status, milliseconds = _call(port, light)
            if status != 200:
                raise client.RefusedError(f"{light.path} answered {status}")
            latencies.append(milliseconds)
            time.sleep(0.01)
    statuses = Counter(job.result()[0] for job in jobs)
    replies = ", ".join(f"{count:,} x {status}" for status, count in sorted(statuses.items()))
    return [f"{median(latencies):.0f}", f"{max(latencies):.0f}", replies]


def _table_request(model: str, rows: int, orient: str) -> Request:
    body = rows_for(model, rows).to_json(orient=orient).encode()
    return Request(f"/models/{model}/predict", body)


def time_health_beside_heavy_requests() -> None:
    """Also prints how much memory grows over a million requests."""
    nested_picture = digit_pixels().reshape(28, 28, 1).tolist()
    pictures = Request("/models/digits/predict", compact_json([nested_picture] * 8000))
    cases = [  # what each client sends, how many clients there are, and how often each sends it
        ("1,000 rows", _table_request("boston", 1000, "values"), 64, 60),
        ("100 rows for `own`", _table_request("own", 100, "values"), 64, 60),
        ("100,000 named records", _table_request("boston", 100_000, "records"), 8, 2),
        ("8,000 nested pictures", pictures, 8, 1),
    ]
    boston_rows = rows_for("boston", 256).to_numpy()
    single_rows = [rows_request("native", "boston", row[None]) for row in boston_rows]
    port = servers.free_port()
    with servers.running(servers.noskew(servers.Setup(port), MODELS)) as megabytes:
        client.wait_until_answered(port, single_rows[0])
        client.load(port, single_rows, connections=32, seconds=2)
        before = megabytes()
        sent = 0.0
        while sent < 1e6:
            sent += 5 * client.load(port, single_rows, connections=32, seconds=5)["rate"]
        print(f"{sent:,.0f} requests grew memory by {megabytes() - before:.1f} MB\n")
        rows = []
        for title, request, clients, repeats in cases:
            figures = _time_beside(port, _HEALTH, request, clients, repeats)
            rows.append([f"{clients} clients, each with {title}", *figures])
    print_table(["/health/live beside", "Median, ms", "Slowest, ms", "Their replies"], rows)


def time_others_beside_a_slow_model() -> None:
    row = rows_for("boston", 1).to_numpy()
    slow, quick = rows_request("native", "slow", row), rows_request("native", "boston", row)
    port = servers.free_port()
    with TemporaryDirectory() as folder:
        models = Path(folder)
        shutil.copytree(MODELS / "boston", models / "boston")
        write_slow_model(models / "boston" / "1", models / "slow" / "1", _SLOW_SECONDS_PER_ROW)
        with servers.running(servers.noskew(servers.Setup(port), models)):
            client.wait_until_answered(port, slow)
            alone = median(_call(port, slow)[1] for _ in range(5))
            rows = [
                [title, *_time_beside(port, light, slow, clients=32, repeats=3)]
                for title, light in (("/health/live", _HEALTH), ("another model", quick))
            ]
    case = f"Beside 32 clients of a model of {alone:.0f} ms a row"
    print_table([case, "Median, ms", "Slowest, ms", "Their replies"], rows)
