"""Seeded searches for a 5xx, over all three APIs."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pages import encoded, inked, stroke
from support import HOME, MPG

WORDS = st.sampled_from(
    [
        *HOME,
        *MPG,
        "instances",
        "inputs",
        "examples",
        "context",
        "b64",
        "pixels",
        "image",
        "data",
        "FP32",
        "BYTES",
        "name",
        "shape",
        "prediction",
        "parameters",
        "classification",
        "binary_data_size",
        "\ud800",
        "",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


def mutate(value, data):
    """The value with one of its parts, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or data.draw(st.integers(0, 4)) == 0:
        return data.draw(VALUES)
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    changed[key] = mutate(value[key], data)
    return changed


def check(reply):
    assert reply.status_code < 500
    if reply.headers["content-type"] == "application/json":
        json.loads(reply.text, parse_constant=pytest.fail)


@pytest.mark.parametrize("name", ["auto-mpg", "homes", "sizes", "digits"])
def test_damaged_json(server, name):
    record = server.get(f"/models/{name}").json()["example"]
    infer = server.get("/openapi.json").json()["paths"][f"/v2/models/{name}/infer"]["post"][
        "requestBody"
    ]["content"]
    extras = {
        "id": "a",
        "parameters": {"binary_data_output": True},
        "outputs": [{"name": "prediction", "parameters": {"binary_data": False}}],
    }
    requests = [
        (f"/models/{name}/predict", [record, list(record.values())]),
        (f"/models/{name}/explain", record),
        (f"/v1/models/{name}:predict", {"instances": [record], "signature_name": ""}),
        (f"/v1/models/{name}:predict", {"inputs": {key: [value] for key, value in record.items()}}),
        (
            f"/v1/models/{name}:{'classify' if name in ('sizes', 'digits') else 'regress'}",
            {"examples": [record], "context": {}},
        ),
        (f"/v2/models/{name}/infer", infer["application/json"]["example"] | extras),
    ]

    @settings(max_examples=250)
    @given(st.sampled_from(requests), st.data())
    def search(request, data):
        check(server.post(request[0], content=json.dumps(mutate(request[1], data))))

    search()


def test_damaged_bytes(server, seven):
    tensor = b'{"inputs":[{"name":"x","datatype":"BYTES","shape":[1],'
    tensor += b'"parameters":{"binary_data_size":8}}]}'
    part = b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\nabc\r\n--b--\r\n'
    table = f"{','.join(HOME)}\n{','.join(map(str, HOME.values()))}\n".encode()
    requests = [
        *(
            ("/models/digits/predict", {}, encoded(inked(stroke(seven, 30, (40, 40))), kind))
            for kind in ("PNG", "JPEG", "GIF", "TIFF", "BMP", "WEBP")
        ),
        ("/models/digits/predict", {"content-type": "multipart/form-data; boundary=b"}, part),
        ("/models/homes/predict", {"content-type": "text/csv", "accept": "text/csv"}, table),
        ("/models/homes/predict", {"content-type": "text/csv"}, table),
        (
            "/v2/models/digits/infer",
            {"inference-header-content-length": str(len(tensor))},
            tensor + b"\4\0\0\0abcd",
        ),
    ]

    @settings(max_examples=400)
    @given(
        st.sampled_from(requests),
        st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), max_size=3),
    )
    def search(request, changes):
        path, headers, body = request
        body = bytearray(body)
        for at, byte in changes:
            body[at % len(body)] = byte
        check(server.post(path, headers=headers, content=bytes(body)))

    search()


def test_schemathesis(server, tmp_path):
    options = [
        "--checks",
        "not_a_server_error,response_schema_conformance",
        "--seed",
        "1",
        "--max-examples",
        "8",
    ]
    options += [
        "--phases",
        "examples,fuzzing",
        "--exclude-path-regex",
        "digits|boston|car-price",
        "--suppress-health-check",
        "all",
    ]
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{server.url}/openapi.json",
        *options,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:]
