"""Models that are slow, wide or many hold up nothing else."""

import json
import os
import select
import shutil
import sys

import numpy as np
import pytest

from made_up_models import publish_colour_model, publish_table_model
from support import CAR, SHIPPED, Server, eventually
from wire import arriving_together, get, post, read_answers


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("costly")
    shutil.copytree(SHIPPED / "car-price", root / "car-price")
    publish_table_model(root, "slow", width=13, matrix_products=20)
    publish_table_model(root, "wide", width=2000)
    publish_colour_model(root, "colour", side=256)
    return root


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder, access_log=1) as running:
        yield running


def answered(connections):
    return select.select(connections, [], [], 0)[0]


@pytest.mark.parametrize(("clients", "rows"), [(12, 1), (1, 12)])
def test_other_requests_are_answered_while_a_slow_model_works(server, clients, rows):
    server.answer("slow", [[1] * 13])
    requests = [post("/models/slow/predict", [[number] * 13] * rows) for number in range(clients)]
    with arriving_together(server, requests) as connections:
        for _ in range(10):
            assert server.get("/health/live").status_code == 200
            assert server.answer("car-price", CAR)["version"] == 2
        assert len(answered(connections)) <= clients // 2
        replies = [json.loads(read_answers(connection)[0].body) for connection in connections]
    expected = [[number] * rows for number in range(clients)]
    np.testing.assert_allclose([reply["predictions"] for reply in replies], expected, rtol=1e-3)


def test_work_for_clients_that_left_is_dropped(folder):
    """Each of these would take a quarter of an hour."""
    record = {f"x{number}": 1 for number in range(13)}
    requests = [post("/models/slow/explain", record)] * 3 + [
        post("/models/slow/predict", [[1] * 13] * 9000)
    ]
    with Server(folder, access_log=1) as server:
        with arriving_together(server, requests):
            server.get("/health/live")
        eventually(lambda: server.metric("noskew_requests_total", model="slow", status="499") == 4)
        one_field_differs = dict.fromkeys(record, 0) | {"x0": 13}
        explanation = server.post("/models/slow/explain", json=one_field_differs).json()
        assert explanation["contributions"]["x0"] == pytest.approx(1, rel=1e-3)
        server.process.terminate()
        assert server.process.wait(20) == 0


def peak_memory(server):
    with open(f"/proc/{server.process.pid}/status") as status:
        return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))


@pytest.mark.skipif(not os.path.exists("/proc/self/status"), reason="needs Linux")
def test_explaining_2000_columns_takes_little_memory(server):
    before = peak_memory(server)
    reply = server.post("/models/wide/explain", json={f"x{number}": 2000 for number in range(2000)})
    np.testing.assert_allclose(list(reply.json()["contributions"].values()), 1, atol=0.01)
    assert peak_memory(server) - before < 50e6


def test_the_limits_admit_a_colour_picture_and_its_description_is_small(server):
    pixels = np.random.default_rng(0).integers(0, 256, (256, 256, 3))
    for path, body in [
        ("/models/colour/predict", {"pixels": pixels.tolist()}),
        ("/models/colour/predict", {"PIXELS": pixels.tolist()}),
        ("/v1/models/colour:predict", {"instances": [pixels.tolist()]}),
    ]:
        reply = server.post(path, json=body).raise_for_status().json()
        assert np.ravel(reply.get("prediction") or reply["predictions"]) == pytest.approx(
            pixels.mean(), rel=1e-3
        )
    paths = server.get("/openapi.json").json()["paths"]
    described = {path: entry for path, entry in paths.items() if "/colour" in path}
    assert len(json.dumps(described)) < 20_000
    for path, entry in described.items():
        example = entry["post"]["requestBody"]["content"]["application/json"]["example"]
        assert server.post(path, json=example).status_code == 200, path


def test_a_request_that_outlasts_the_shutdown_timeout_is_told_so(folder):
    request = post("/models/slow/predict", [[1] * 13] * 9000)
    with pytest.raises(AssertionError, match="timeout graceful shutdown exceeded"):  # noqa: SIM117
        with Server(folder, shutdown_timeout=1) as server, server.connect() as connection:
            connection.sendall(request)
            server.get("/health/live")
            server.process.terminate()
            (answer,) = read_answers(connection)
            assert server.process.wait(15) == 0
    assert (answer.status, "x-request-id" in answer.headers) == (503, True)


# A server on which these pages take as long as they would with thousands of models.
ENDLESS_PAGES = """
import threading
from noskew.cli.main import main
from noskew.http import metrics, openapi
metrics.generate_latest = openapi.get_openapi = lambda *_, **__: threading.Event().wait()
main()
"""


def test_pages_about_all_models_are_made_off_the_loop():
    with (
        Server(launcher=[sys.executable, "-c", ENDLESS_PAGES]) as server,
        arriving_together(server, [get("/metrics"), get("/openapi.json")]) as connections,
    ):
        for _ in range(5):
            assert server.get("/health/live", timeout=10).status_code == 200
        assert not answered(connections)
