"""TensorFlow Serving's API and the Open Inference Protocol."""

import base64
import gzip
import json
import subprocess
import sys
import zlib

import numpy as np
import pytest

from pages import encoded, inked, stroke
from support import CAR, HOME, MPG, ROOT

ROW = list(CAR.values())


def test_real_clients(server, seven, tmp_path):
    uv, folder = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "clients"
    subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
    subprocess.run(
        [*uv, "pip", "install", "--python", folder, "-r", ROOT / "tests/clients/requirements.txt"],
        check=True,
    )
    (tmp_path / "7.png").write_bytes(encoded(inked(stroke(seven))))
    done = subprocess.run(
        [folder / "bin/python", ROOT / "tests/clients/check.py", server.url, tmp_path / "7.png"],
        capture_output=True,
        text=True,
    )
    assert "all clients agree" in done.stdout, done.stderr


@pytest.mark.parametrize("rows", [1, 20_000])
@pytest.mark.parametrize(
    ("name", "record"),
    [("auto-mpg", MPG | {"horsepower": None}), ("car-price", CAR), ("homes", HOME)],
)
def test_every_form_gets_the_native_numbers(server, name, record, rows):
    first, row = server.answer(name, record)["prediction"], list(record.values())
    columns = {key: [value] * rows for key, value in record.items()}
    for key, value in [
        ("instances", [record] * rows),
        ("instances", [row] * rows),
        ("instances", [{key: [value] for key, value in record.items()}] * rows),
        ("instances", [{"dense_input": row}] * rows),
        ("inputs", [row] * rows),
        ("inputs", {"dense_input": [row] * rows}),
        ("inputs", columns | {"extra": 1}),
        ("inputs", {key: [[value]] * rows for key, value in record.items()}),
    ]:
        reply = server.post(
            f"/v1/models/{name}/versions/1:predict",
            json={key: value, "signature_name": "serving_default"},
        )
        assert reply.json() == {
            "predictions" if key == "instances" else "outputs": [[first]] * rows
        }
    context, example = dict(list(record.items())[:2]), dict(list(record.items())[2:])
    reply = server.post(
        f"/v1/models/{name}:regress", json={"context": context, "examples": [example] * rows}
    )
    assert reply.json() == {"results": [first] * rows}
    whole = {"name": "x", "datatype": "FP64", "shape": [rows, len(row)]}
    by_column = [
        {
            "name": key,
            "datatype": "BYTES" if isinstance(x[0], str) else "FP64",
            "shape": [rows, 1],
            "data": x,
        }
        for key, x in columns.items()
    ]
    for inputs in ([whole | {"data": row * rows}], [whole | {"data": [row] * rows}], by_column):
        reply = server.post(
            f"/v2/models/{name}/infer",
            json={"id": "a", "inputs": inputs, "outputs": [{"name": "prediction"}]},
        ).json()
        assert (reply["id"], reply["outputs"]) == (
            "a",
            [
                {
                    "name": "prediction",
                    "datatype": "FP32",
                    "shape": [rows, 1],
                    "data": [first] * rows,
                }
            ],
        )


def test_pictures_and_classes(server, seven):
    text = base64.b64encode(encoded(inked(stroke(seven)))).decode()
    shares = server.answer("digits", {"image": text})["probabilities"]
    for body in (
        {"instances": [{"b64": text}]},
        {"instances": [{"image_bytes": {"b64": text}}]},
        {"inputs": {"x": [{"b64": text}]}},
    ):
        assert [*server.post("/v1/models/digits:predict", json=body).json().values()] == [
            [list(shares.values())]
        ]
    reply = server.post("/v1/models/digits:classify", json={"examples": [{"image": {"b64": text}}]})
    assert reply.json() == {"results": [[list(pair) for pair in shares.items()]]}
    reply = server.post(
        "/v1/models/digits:predict", json={"instances": [seven[..., None].tolist()] * 200}
    )
    assert np.argmax(reply.json()["predictions"], axis=1).tolist() == [7] * 200


def test_status_and_metadata(server):
    status = server.get("/v1/models/boston").json()["model_version_status"]
    assert status == [
        {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    ]
    found = server.get("/v1/models/car-price/labels/default/metadata").json()["metadata"][
        "signature_def"
    ]["signature_def"]
    assert list(found["serving_default"]["inputs"]) == list(CAR)
    assert server.get("/v2/models/homes").json()["inputs"][3] == {
        "name": "town",
        "datatype": "BYTES",
        "shape": [-1, 1],
    }
    assert server.get("/").json() == {"status": "alive"}


def tensor(**changes):
    return {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 8], "data": ROW} | changes]}


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("v1/models/nope:predict", {}, 404, "Servable not found for request"),
        ("v1/models/car-price/versions/9:predict", {}, 404, "Servable not found for request"),
        ("v1/models/car-price/labels/x:predict", {}, 400, "Unrecognized servable version label"),
        (f"v1/models/car-price/versions/{'9' * 20}:predict", {}, 400, "Failed to convert version"),
        ("v1/models/nope", None, 404, "Could not find any versions of model"),
        ("v1/models/boston/versions/9", None, 404, "Could not find version"),
        ("v1/other", None, 400, "Malformed request: GET /v1/other"),
        ("v1/models/car-price:predict", "{", 400, "JSON Parse error"),
        ("v1/models/car-price:predict", {}, 400, "Missing 'inputs' or 'instances' key"),
        ("v1/models/car-price:predict", {"instances": [ROW], "inputs": [ROW]}, 400, "only one"),
        ("v1/models/car-price:predict", {"instances": []}, 400, "empty"),
        (
            "v1/models/car-price:predict",
            {"instances": [ROW], "signature_name": "x"},
            400,
            "not found in signature def",
        ),
        (
            "v1/models/car-price:predict",
            {"instances": [CAR | {"km": float("nan")}]},
            400,
            "row 0: km",
        ),
        (
            "v1/models/car-price:predict",
            {"inputs": {key: [1] * len(key) for key in CAR}},
            400,
            "differ in length",
        ),
        ("v1/models/car-price:classify", {"examples": [CAR]}, 400, "regression"),
        ("v2/models/nope/infer", tensor(), 404, "no model"),
        ("v2/models/car-price/infer", None, 405, "POST"),
        ("v2/models/car-price/infer", tensor(shape=[2, 4]), 400, "expected [N, 8]"),
        ("v2/models/car-price/infer", tensor(shape=[2, 8]), 400, "is not [2, 8]"),
        ("v2/models/car-price/infer", tensor(shape=[10**30, 8]), 413, "rows"),
        ("v2/models/car-price/infer", tensor(datatype="FLOAT"), 400, "datatype"),
        ("v2/models/car-price/infer", tensor(data=[1e39, *ROW[1:]]), 400, "float32"),
        (
            "v2/models/car-price/infer",
            tensor() | {"outputs": [{"name": "y"}]},
            400,
            "'prediction', 'interval'",
        ),
    ],
)
def test_errors(server, path, body, status, words):
    content = body if isinstance(body, str) else json.dumps(body)
    reply = server.get(f"/{path}") if body is None else server.post(f"/{path}", content=content)
    assert (reply.status_code, reply.headers["content-type"], list(reply.json())) == (
        status,
        "application/json",
        ["error"],
    )
    assert words in reply.json()["error"]


def test_binary_bodies_must_add_up(server):
    head = json.dumps(
        {
            "inputs": [
                {
                    "name": "x",
                    "datatype": "FP16",
                    "shape": [1, 7],
                    "parameters": {"binary_data_size": 14},
                }
            ]
        }
    ).encode()
    data, expected = np.float16(list(MPG.values())), server.answer("auto-mpg", MPG)["prediction"]

    def send(body, length):
        return server.post(
            "/v2/models/auto-mpg/infer",
            content=body,
            headers={"inference-header-content-length": str(length)},
        )

    assert send(head + data.tobytes(), len(head)).json()["outputs"][0]["data"] == [expected]
    assert send(data.astype("<f4").tobytes(), 0).content[-12:-8] == np.float32(expected).tobytes()
    for body, length in [
        (head + bytes(13), len(head)),
        (head + bytes(16), len(head)),
        (head, 999),
        (head, "x"),
        (head, -1),
    ]:
        assert send(body, length).status_code == 400


def test_compressed_bodies(server):
    body, url = json.dumps({"instances": [ROW]}).encode(), "/v1/models/car-price:predict"
    for encoding, packed, status in [
        ("gzip", gzip.compress(body), 200),
        ("deflate", zlib.compress(body), 200),
        ("gzip", gzip.compress(body)[:-5], 400),
        ("gzip", gzip.compress(body + b" " * (33 << 20)), 413),
        ("br", body, 415),
    ]:
        assert (
            server.post(url, content=packed, headers={"content-encoding": encoding}).status_code
            == status
        )
