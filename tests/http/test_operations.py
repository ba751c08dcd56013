"""Access, workers, shutdown, metrics, logs and drift."""

import json
import os
import subprocess
from contextlib import ExitStack

import httpx
import numpy as np
import pandas as pd
import psutil
import pytest

from noskew.http.server.settings import cpu_quota, read_settings
from support import CAR, DATA, NOSKEW, SHIPPED, environment, eventually, noskew, real_data

URL = "/models/car-price/predict"
ANEW = {"connection": "close"}  # so that the next request goes to the next worker


def cars(server, count, **factors):
    fields, random = (
        server.get("/models/car-price").json()["features"],
        np.random.default_rng(count),
    )
    columns = [
        random.integers(x["range"][0], x["range"][1] + 1, count) * factors.get(x["name"], 1)
        for x in fields
    ]
    return np.column_stack(columns).tolist()


def test_the_key_guards_all_that_reveals_a_model(serve):
    with serve(SHIPPED, "--access-log", api_key="s3cret-key") as server:
        for path in (
            "/models",
            "/models/nope",
            "/models/boston/report",
            "/models/boston/drift",
            "/metrics",
            "/openapi.json",
            "/v1/models/boston",
            "/v2/models/boston/ready",
            "/static/..%2fmodels",
        ):
            assert server.get(path).status_code == 401, path
        for path in ("/", "/docs", "/health/live", "/health/ready", "/v2/health/ready"):
            assert (
                "boston"
                not in server.get(path, headers={"accept": "text/html"}).raise_for_status().text
            )
        for headers, status in [
            ({"x-api-key": "s3cret-key"}, 200),  # from now on, the fast lane knows the route
            ({}, 401),
            ({"authorization": "Bearer s3cret-kez"}, 401),
            ({"authorization": "Basic s3cret-key"}, 401),
            ({"x-api-key": b"\xff"}, 401),
            ({"authorization": "bearer s3cret-key"}, 200),
            ({"x-api-key": "s3cret-key"}, 200),
        ]:
            assert server.post(URL, json=CAR, headers=headers).status_code == status
        assert server.post(URL + "?key=s3cret-key", json=CAR).status_code == 401
        assert list(server.post("/v2/models/boston/infer").json()) == ["error"]
        eventually(lambda: server.log()[-1].get("path") == "/v2/models/boston/infer")
        assert not any(secret in json.dumps(server.log()) for secret in ("s3cret", "78945"))


def test_another_address_needs_a_key_or_consent(monkeypatch):
    assert noskew("serve", "--host", "0.0.0.0", ok=False).stderr.count("\n") == 1
    assert read_settings(host="0.0.0.0", no_auth=True).host == "0.0.0.0"
    monkeypatch.setenv("NOSKEW_PORT", "tcp://10.0.0.1:80")
    assert (read_settings().host, read_settings().port) == ("127.0.0.1", 8000)


def test_mistakes_at_the_start_are_named(server):
    assert "in use" in noskew("serve", "--port", server.port, "--models", SHIPPED, ok=False).stderr
    done = subprocess.run(
        [NOSKEW, "serve"], env=environment(NOSKEW_MAX_ROWS="lots"), capture_output=True, text=True
    )
    assert "NOSKEW_MAX_ROWS" in done.stderr


def test_cors_is_off_until_origins_are_named(serve, server):
    asking = {"origin": "https://app.example", "access-control-request-method": "POST"}
    assert "access-control-allow-origin" not in server.client.options(URL, headers=asking).headers
    with serve(SHIPPED, cors_origins="https://app.example", api_key="k") as named:
        assert (
            named.client.options(URL, headers=asking).headers["access-control-allow-origin"]
            == "https://app.example"
        )
        assert (
            named.client.options(
                URL, headers=asking | {"origin": "https://other.example"}
            ).status_code
            == 400
        )


def test_request_ids(server):
    for path in (URL, "/nope"):
        assert (
            server.post(path, json=CAR, headers={"x-request-id": "abc-1"}).headers["x-request-id"]
            == "abc-1"
        )
    made = {
        server.get("/models", headers={"x-request-id": 'a "b"'}).headers["x-request-id"]
        for _ in range(3)
    }
    assert (len(made), any('"' in each for each in made)) == (3, False)
    assert not any(line["message"] == "request" for line in server.log())


@pytest.mark.parametrize("workers", [1, 2])
def test_sigterm_finishes_requests_in_flight(serve, workers):
    body = json.dumps(CAR).encode()
    with serve(SHIPPED, "--workers", workers) as server, server.connect() as connection:
        connection.sendall(
            b"POST %b HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n"
            % (URL.encode(), len(body))
        )
        assert connection.recv(99).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        eventually(
            lambda: not any(each.status == "LISTEN" for each in server.process.net_connections())
        )
        connection.sendall(body)
        assert b'"prediction"' in connection.makefile("rb").read()
        assert server.process.wait(15) == 0


def test_workers_share_connections_and_counts_and_are_replaced(serve):
    with serve(SHIPPED, "--workers", 2) as server, ExitStack() as stack:
        clients = [
            stack.enter_context(httpx.Client(base_url=server.url, trust_env=False))
            for _ in range(8)
        ]
        ids = [
            client.post(URL, json=[CAR, CAR | {"km": 1e6}]).headers["x-request-id"].split("-")[0]
            for client in clients
        ]
        assert [ids.count(worker) for worker in set(ids)] == [4, 4]
        for number in range(20):
            server.post(f"/models/junk{number}/predict", headers=ANEW)
        for _ in range(2):  # whichever worker is asked
            assert server.metric("noskew_requests_total", model="car-price", status="200") == 8
            assert (
                server.metric(
                    "noskew_request_duration_seconds_bucket", model="car-price", le="+Inf"
                )
                == 8
            )
            assert (
                server.metric("noskew_warnings_total", model="car-price", code="out_of_range") == 8
            )
            assert server.metric("noskew_live_version", model="car-price") == 2
            assert "junk" not in server.get("/metrics", headers=ANEW).text
        server.get("/health/live", headers=ANEW)
        victim = server.process.children()[0]
        victim.kill()
        eventually(lambda: len(set(server.process.children()) - {victim}) == 2)
        assert (
            len(
                {
                    server.post(URL, json=CAR, headers=ANEW).headers["x-request-id"][:12]
                    for _ in range(4)
                }
            )
            == 2
        )
        assert server.metric("noskew_rows_total", model="car-price") == 20
        orphans = server.process.children()
        server.process.kill()
        eventually(
            lambda: all(
                not each.is_running() or each.status() == psutil.STATUS_ZOMBIE for each in orphans
            )
        )


def test_drift_is_judged_across_workers(serve):
    with serve(SHIPPED, "--workers", 2) as server:

        def drift(rows):
            for start in range(0, len(rows), 100):
                server.answer("car-price", rows[start : start + 100], headers=ANEW)
            found = server.get("/models/car-price/drift").json()
            return found, [name for name, field in found["features"].items() if field["drifted"]]

        found, _ = drift(cars(server, 10))
        assert (found["rows"], found["drifted"], "too few" in found["message"]) == (10, False, True)
        found, flagged = drift(cars(server, 500, km=1 / 1.609))
        assert (found["rows"], found["drifted"], flagged) == (510, True, ["km"])
        assert (
            server.metric("noskew_drifted", model="car-price")
            == server.metric("noskew_drifted", field="km")
            == 1
        )
        found, flagged = drift(cars(server, 2500))
        assert (found["rows"], flagged) == (2000, [])


@real_data
def test_the_test_rows_do_not_drift(serve):
    with serve() as server:
        for name, file in {
            "car-price": "train.csv",
            "boston": "BostonHousing.csv",
            "auto-mpg": "auto-mpg.csv",
        }.items():
            frame = pd.read_csv(DATA / name / file)
            test = frame.iloc[
                np.random.RandomState(113).permutation(len(frame))[int(0.8 * len(frame)) :]
            ]
            for times in (1, 2, 3):
                server.post(
                    f"/models/{name}/predict", files={"file": test.to_csv(index=False).encode()}
                )
                found = server.get(f"/models/{name}/drift").json()
                assert (found["rows"], found["drifted"]) == (times * len(test), False)


@pytest.mark.parametrize(
    ("own", "files", "cpus"),
    [
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/pod/box", {"pod/cpu.max": "250000 100000", "pod/box/cpu.max": "max 100000"}, 2),
        ("0::/", {"cpu.max": "9900000 100000"}, 8),
        (
            "3:cpu,cpuacct:/x\n2:memory:/x",
            {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"},
            3,
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
    ],
)
def test_the_cpu_limit_comes_from_the_cgroup(tmp_path, monkeypatch, own, files, cpus):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path, tmp_path / "own") == cpus
