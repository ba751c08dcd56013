"""`noskew serve --log`, from requests to files."""

import hashlib
import io
import json
import shutil
from collections import Counter

import pandas as pd
from PIL import Image

from logged import log_files, log_rows
from made_up_models import publish_table_model
from noskew.artifact import store
from noskew.cli.label import label
from support import CAR, SHIPPED, Server, car_version, constant_load, eventually, noskew
from wire import post, together


def test_a_clean_stop_leaves_every_answered_row_of_every_worker(tmp_path, seven):
    models, log = tmp_path / "models", tmp_path / "new" / "log"
    shutil.copytree(SHIPPED / "digits", models / "digits")
    for number in (1, 2):
        store.publish(models, "car", car_version(number)[0])
    label(str(models), "car", "default", 1, remove=False, share=None)
    label(str(models), "car", "shadow", 2, remove=False, share=None)
    picture = io.BytesIO()
    Image.fromarray(seven.astype("uint8")).save(picture, "PNG")

    with Server(models, "--log", log, "--workers", 2) as server:
        as_png = {"content-type": "image/png"}
        server.post("/models/digits/predict", content=picture.getvalue(), headers=as_png)
        server.refusal("car", CAR | {"km": "far"})
        replies = {}
        for number in range(8):
            headers = {"x-request-id": f"call-{number}", "connection": "close"}
            replies[str(number)] = server.answer("car", CAR | {"_id": number}, headers=headers)
        server.answer("car", [CAR] * 20_000)
        server.process.terminate()
        assert server.process.wait(10) == 0

    rows = log_rows(log)
    assert Counter((row["model"], row["version"], row["role"]) for row in rows) == {
        ("car", 1, "live"): 20_008,
        ("car", 2, "shadow"): 20_008,
        ("digits", 1, "live"): 1,
    }
    assert len(list(log.glob("car/*-v1-*"))) == 2
    for row in rows:
        if row["_id"] and row["role"] == "live":
            assert row["prediction"] == replies[row["_id"]]["prediction"]
            assert (row["request_id"], row["fields"]) == (f"call-{row['_id']}", CAR)
    assert rows[-1]["fields"] == {"sha256": hashlib.sha256(picture.getvalue()).hexdigest()}


def test_dropped_rows_are_in_the_metrics_and_a_kill_leaves_readable_files(tmp_path):
    (tmp_path / "car-price").write_text("a file where the folder should be")
    with Server(SHIPPED, "--log", tmp_path) as server:
        server.answer("car-price", [CAR] * 5)
        eventually(lambda: server.metric("noskew_dropped_log_rows_total", model="car-price") == 5)
        (tmp_path / "car-price").unlink()
        with constant_load(f"{server.url}/models/car-price/predict", [CAR] * 50, clients=1):
            eventually(lambda: len(log_rows(tmp_path)) > 500)
            server.process.kill()
    [path] = log_files(tmp_path)
    assert list(pd.read_json(path, lines=True).fields) == [CAR] * len(log_rows(tmp_path))


def test_a_log_that_cannot_be_written_stops_the_start(tmp_path):
    (tmp_path / "log").touch()
    done = noskew("serve", "--models", SHIPPED, "--port", 0, "--log", tmp_path / "log", ok=False)
    assert "it is no folder" in done.stderr


def test_merged_requests_of_any_size_keep_their_rows_and_their_side_of_a_canary(tmp_path):
    models, log, url = tmp_path / "models", tmp_path / "log", "/models/echo/predict"
    for _ in range(2):
        publish_table_model(models, "echo")
    label(str(models), "echo", "default", 1, remove=False, share=None)
    label(str(models), "echo", "canary", 2, remove=False, share=50)
    sizes = {number: 1 + number * 3 % 5 for number in range(1, 41)}
    requests = [post(url, [[x]] * size, b"X-Request-ID: %d" % x) for x, size in sizes.items()]
    with Server(models, "--log", log) as server:
        for query in ["?version=1", "?version=2", ""] * 2:  # the server learns that a row is cheap
            server.post(url + query, json=[[0]] * 1000, headers={"x-request-id": "0"})
        before = server.metric("noskew_fast_lane_requests_total")
        replies = [json.loads(answer.body) for answer in together(server, requests)]
        assert server.metric("noskew_fast_lane_requests_total") == before + len(requests)
        server.process.terminate()
        assert server.process.wait(10) == 0

    assert [reply["predictions"] for reply in replies] == [[x] * size for x, size in sizes.items()]
    assert {reply["version"] for reply in replies} == {1, 2}
    rows = [row for row in log_rows(log) if row["request_id"] != "0"]
    assert Counter((row["request_id"], row["prediction"], row["version"]) for row in rows) == {
        (str(x), x, reply["version"]): sizes[x] for x, reply in zip(sizes, replies, strict=True)
    }
