"""Real processes to test against, and made-up data."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest
from msgspec.structs import replace

from noskew import registry
from noskew.artifact import manifest as manifests
from noskew.predictor.predictor import Predictor

ROOT = Path(__file__).parent.parent
SHIPPED = ROOT / "models"
NOSKEW = str(Path(sys.executable).with_name("noskew"))
DATA = Path(os.environ.get("NOSKEW_DATA", "/nonexistent"))
CAR = {
    "years": 3,
    "km": 78945,
    "rating": 1,
    "condition": 2,
    "economy": 14,
    "top_speed": 177,
    "hp": 73,
    "torque": 123,
}
MPG = {
    "cylinders": 4,
    "displacement": 120,
    "horsepower": 90,
    "weight": 2400,
    "acceleration": 16,
    "model_year": 78,
    "origin": 3,
}
HOME = {"area": 80, "rooms": 3, "age": 20, "town": "Ås", "plot": "007", "garage": "None"}

real_data = pytest.mark.skipif("NOSKEW_DATA" not in os.environ, reason="NOSKEW_DATA is not set")


def needs(program):
    """CI installs every program, so there a missing one fails the test."""
    return pytest.mark.skipif(
        not shutil.which(program) and "CI" not in os.environ, reason=f"needs {program}"
    )


def environment(**more):
    return {key: value for key, value in os.environ.items() if not key.startswith("NOSKEW_")} | more


def noskew(*arguments, ok=True, **options):
    done = subprocess.run(
        [NOSKEW, *map(str, arguments)], capture_output=True, text=True, env=environment(), **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert (done.returncode == 0) == ok, done.stderr
    return done


def eventually(check, seconds=15):
    deadline = time.monotonic() + seconds
    while not (found := check()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    def __init__(
        self, models=SHIPPED, *arguments, launcher=(NOSKEW,), cwd=None, port=0, **settings
    ):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [
            *launcher,
            "serve",
            "--port",
            port,
            *(["--models", models] if models else []),
            *arguments,
        ]
        variables = environment(
            **{f"NOSKEW_{name.upper()}": str(value) for name, value in settings.items()}
        )
        self.process = psutil.Popen(
            list(map(str, command)),
            env=variables,
            stderr=self._log,
            cwd=cwd,
            start_new_session=True,
        )
        self.url = eventually(
            lambda: next((line["url"] for line in self.log() if "url" in line), None), 60
        )
        self.port = int(self.url.rpartition(":")[2])
        self.client = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        self.get, self.post = self.client.get, self.client.post
        assert self.get("/health/live").status_code == 200

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.client.close()
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        errors = [line for line in self.log() if line["level"] == "error"]
        self._log.close()
        assert not errors, errors[:3]

    def log(self):
        """Every line must be JSON."""
        return [json.loads(line) for line in Path(self._log.name).read_text().split("\n")[:-1]]

    def answer(self, model, body, **options):
        reply = self.post(f"/models/{model}/predict", json=body, **options)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def refusal(self, model, body):
        """The 422's entries. A string is sent as it is."""
        reply = self.post(
            f"/models/{model}/predict",
            content=body if isinstance(body, str | bytes) else json.dumps(body),
        )
        assert reply.status_code == 422, reply.text
        return json.loads(reply.text, parse_constant=pytest.fail)["detail"]

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=20)

    def metric(self, name, **labels):
        from prometheus_client.parser import text_string_to_metric_families

        samples = [
            x
            for family in text_string_to_metric_families(self.get("/metrics").text)
            for x in family.samples
        ]
        return sum(
            x.value for x in samples if x.name == name and labels.items() <= x.labels.items()
        )


@contextmanager
def constant_load(url, body, clients=3):
    """Yields the list that gathers each reply, or each exception."""
    replies, stop = [], threading.Event()

    def send():
        with httpx.Client(trust_env=False, timeout=30) as client:
            while not stop.wait(0.003):
                try:
                    reply = client.post(url, json=body)
                    replies.append((reply.status_code, reply.text))
                except httpx.HTTPError as error:
                    replies.append((0, repr(error)))

    threads = [threading.Thread(target=send) for _ in range(clients)]
    for thread in threads:
        thread.start()
    try:
        yield replies
    finally:
        stop.set()
        for thread in threads:
            thread.join()


@contextmanager
def nginx(folder, site):
    """Yields its URL. The site is to listen on 8080, which becomes a free port."""
    port = free_port()
    site = site.replace("listen 8080", f"listen 127.0.0.1:{port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"daemon off; pid {folder}/pid; events {{}} http {{ access_log off; {paths}\n{site} }}"
    )
    process = subprocess.Popen(["nginx", "-e", folder / "errors", "-c", folder / "nginx.conf"])
    try:
        eventually((folder / "pid").exists)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()


def car_version(number):
    """The files of a car model whose scaler and network vary by number, and its answer to CAR."""
    import onnx

    base = registry.load(SHIPPED, "car-price", 1)
    graph = onnx.load_from_string(base.onnx)
    last = next(node for node in graph.graph.node if "prediction" in node.output)
    bias = next(
        each
        for each in graph.graph.initializer
        if each.name in last.input and each.dims[-1:] == [1]
    )
    bias.CopyFrom(
        onnx.numpy_helper.from_array(
            onnx.numpy_helper.to_array(bias) * np.float32(1 + number / 50), bias.name
        )
    )
    network = graph.SerializeToString()
    inputs = [
        replace(each, center=each.center + number * each.scale / 100)
        for each in base.manifest.inputs
    ]
    manifest = replace(
        base.manifest, inputs=inputs, files={"model.onnx": manifests.sha256(network)}
    )
    predictor = Predictor("car", number, manifest, network)
    probes = [
        replace(each, outputs=predictor.answer([each.values]).outputs[0].tolist())
        for each in manifest.probes
    ]
    files = {
        "manifest.json": manifests.encode(replace(manifest, probes=probes)),
        "model.onnx": network,
    }
    return files, float(predictor.answer([CAR]).outputs[0, 0])


def homes(rows=1200, seed=0):
    """Prices whose noise grows with the area, beside every kind of column."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows) + seed * 10**5,
            "area": random.uniform(20, 200, rows).round(1),
            "rooms": random.integers(1, 7, rows),
            "age": random.lognormal(3, 1, rows).round(2),
            "town": random.choice(["Ås", "Köln", "New York", "<b>=1+1</b>"], rows),
            "plot": random.choice(["007", "7", "012"], rows),
            "garage": random.choice(["None", "Single", "Double"], rows),
            "sold": pd.date_range("2020-01-01", periods=rows, freq="h").strftime("%Y-%m-%d"),
            "remarks": [
                f"a fine home, with {n} things to say for it"
                for n in random.integers(10**6, size=rows)
            ],
            "country": "NO",
        }
    )
    worth = (
        frame.area * np.where(frame.town == "Ås", 3, 2)
        + 40 * (frame["plot"] == "007")
        + 30 * (frame.age < 15)
    )
    frame["price"] = (100 + worth + random.normal(0, frame.area / 8)).round(2)
    frame.loc[random.random(rows) < 0.05, "age"] = np.nan
    frame.loc[random.random(rows) < 0.05, "garage"] = np.nan
    frame.loc[:5, "town"] = ["Oslo", "Oslo", "Bern", "Rome", "Lyon", "Graz"]
    return frame
