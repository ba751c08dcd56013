"""Drives a server with the unmodified Triton and KServe clients, in an environment of their own."""

import asyncio
import json
import sys
import urllib.request
from pathlib import Path

import numpy as np
import tritonclient.http as triton
import tritonclient.http.aio as triton_aio
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

URL, PICTURE = sys.argv[1], Path(sys.argv[2]).read_bytes()
ADDRESS = URL.removeprefix("http://")
ROWS = np.array([[4, 120, 90, 2400, 16, 78, 3], [8, 300, 150, 9000, 12, 72, 1]], np.float32)
HOMES = {
    "area": [80.0, 50],
    "rooms": [3, 2],
    "age": [20.0, 4],
    "town": ["Ås", "Köln"],
    "plot": ["007", "7"],
    "garage": ["None", ""],
}


def native(model, rows):
    with urllib.request.urlopen(
        f"{URL}/models/{model}/predict", json.dumps(rows).encode()
    ) as reply:
        return json.load(reply)


EXPECTED = native("auto-mpg", ROWS.tolist())


def tensor(name, array, binary=True):
    array = np.array(array, object) if isinstance(array[0], str | bytes) else np.asarray(array)
    return triton.InferInput(
        name, array.shape, np_to_triton_dtype(array.dtype)
    ).set_data_from_numpy(array, binary)


def check_answer(result):
    assert (
        result.as_numpy("prediction").tolist()
        == np.float32(EXPECTED["predictions"])[:, None].tolist()
    )
    assert result.as_numpy("interval").tolist() == np.float32(EXPECTED["intervals"]).tolist()
    assert result.get_response()["model_version"] == "1"
    assert json.loads(result.get_response()["parameters"]["warnings"]) == EXPECTED["warnings"] != []


def triton_sync():
    client = triton.InferenceServerClient(ADDRESS)
    assert (
        client.is_server_live()
        and client.is_server_ready()
        and client.is_model_ready("auto-mpg", "1")
    )
    assert not client.is_model_ready("nope")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    assert client.get_model_metadata("auto-mpg")["inputs"][0]["shape"] == [-1, 7]
    assert client.get_model_config("digits")["input"][0]["dims"] == [28, 28, 1]
    assert "homes" in [each["name"] for each in client.get_model_repository_index()]
    for dtype in (np.float32, np.float64, np.int32, np.uint16):
        for binary in (True, False):
            check_answer(client.infer("auto-mpg", [tensor("anything", ROWS.astype(dtype), binary)]))
    for way in ("gzip", "deflate"):
        options = {"request_compression_algorithm": way, "response_compression_algorithm": way}
        check_answer(client.infer("auto-mpg", [tensor("x", ROWS)], "1", **options))
    outputs = [
        triton.InferRequestedOutput("interval", binary_data=False),
        triton.InferRequestedOutput("prediction"),
    ]
    check_answer(
        result := client.infer("auto-mpg", [tensor("x", ROWS)], outputs=outputs, request_id="r1")
    )
    assert result.get_response()["id"] == "r1"

    expected = np.float32(native("homes", list(zip(*HOMES.values(), strict=True)))["predictions"])
    for binary in (True, False):
        columns = [tensor(name, values, binary) for name, values in reversed(HOMES.items())]
        assert (
            client.infer("homes", columns).as_numpy("prediction")[:, 0].tolist()
            == expected.tolist()
        )
    assert client.infer("sizes", [tensor("area", [25.0]), tensor("<img src=x>", ["Ås"])]).as_numpy(
        "prediction"
    ).tolist() == [[b"small"]]
    result = client.infer("digits", [tensor("image", [PICTURE, PICTURE])])
    assert (result.as_numpy("prediction").tolist(), result.as_numpy("probabilities").shape) == (
        [[7], [7]],
        (2, 10),
    )
    top = client.infer(
        "digits",
        [tensor("image", [PICTURE])],
        outputs=[triton.InferRequestedOutput("probabilities", class_count=2)],
    )
    assert top.as_numpy("probabilities")[0, 0].endswith(b":7:7")
    try:
        client.infer("auto-mpg", [tensor("x", ROWS * np.float32("nan"))])
        raise AssertionError("NaN was answered")
    except InferenceServerException as error:
        assert (error.status(), "cylinders" in error.message()) == ("400", True)


async def triton_asyncio():
    async with triton_aio.InferenceServerClient(ADDRESS) as client:
        assert await client.is_server_ready()
        assert (await client.get_model_metadata("auto-mpg"))["versions"] == ["1"]
        for binary in (True, False):
            check_answer(await client.infer("auto-mpg", [tensor("x", ROWS, binary)]))
        options = {
            "request_compression_algorithm": "gzip",
            "response_compression_algorithm": "gzip",
        }
        check_answer(await client.infer("auto-mpg", [tensor("x", ROWS)], **options))


async def kserve():
    v1, v2 = (InferenceRESTClient(RESTConfig(protocol=protocol)) for protocol in ("v1", "v2"))
    for client in (v1, v2):
        assert await client.is_server_live(URL) and await client.is_model_ready(URL, "auto-mpg")
    assert await v2.is_server_ready(URL)
    headers = {}
    found = await v1.infer(URL, {"instances": ROWS.tolist()}, "auto-mpg", response_headers=headers)
    assert found == {"predictions": [[each] for each in EXPECTED["predictions"]]}
    assert (headers["noskew-version"], json.loads(headers["noskew-warnings"])) == (
        "1",
        EXPECTED["warnings"],
    )
    found = await v1.explain(URL, "auto-mpg", {"instances": ROWS[:1].tolist()})
    assert found["explanations"][0]["prediction"] == EXPECTED["predictions"][0]
    for binary in (True, False):
        given = InferInput("x", list(ROWS.shape), "FP32")
        given.set_data_from_numpy(ROWS, binary)
        reply = await v2.infer(URL, InferRequest("auto-mpg", [given]), "auto-mpg")
        assert (
            reply.outputs[0].as_numpy()[:, 0].tolist()
            == np.float32(EXPECTED["predictions"]).tolist()
        )


triton_sync()
asyncio.run(triton_asyncio())
asyncio.run(kserve())
print("all clients agree")
