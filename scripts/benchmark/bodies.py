"""The same rows, as a request in each server's format."""

import gzip
import json
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from servers import ROOT

# "plain" is /v1's body at the path /<model>, for the peers that have no protocol of their own.
Format = Literal["native", "/v1", "/v2", "/v2 binary", "plain"]

BINARY_HEADER = "Inference-Header-Content-Length"
KEY_HEADER = "X-API-Key"
# What a client and a proxy such as ingress-nginx add. load.lua fills in the request id.
_PROXY_HEADERS = {
    "User-Agent": "python-requests/2.34.2",
    "Accept": "*/*",
    "Accept-Encoding": "gzip, deflate",
    "X-Request-ID": "{request-id}",
    "X-Real-IP": "203.0.113.7",
    "X-Forwarded-For": "203.0.113.7",
    "X-Forwarded-Host": "models.example.com",
    "X-Forwarded-Port": "443",
    "X-Forwarded-Proto": "https",
}


class Request(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str] = {"Content-Type": "application/json"}


def compact_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def real_rows(data: Path) -> dict[str, np.ndarray]:
    images = gzip.decompress((data / "mnist" / "t10k-images-idx3-ubyte.gz").read_bytes())
    digits = np.frombuffer(images, np.uint8, offset=16).reshape(-1, 784)
    with np.load(data / "boston" / "boston_housing.npz") as boston:
        return {"boston": boston["x"], "digits": digits}


def _path(form: Format, model: str) -> str:
    return {
        "native": f"/models/{model}/predict",
        "/v1": f"/v1/models/{model}:predict",
        "/v2": f"/v2/models/{model}/infer",
        "/v2 binary": f"/v2/models/{model}/infer",
        "plain": f"/{model}",
    }[form]


def rows_request(form: Format, model: str, rows: np.ndarray, output: str = "prediction") -> Request:
    """Rows as lists of numbers. A binary request names the `output` that it wants."""
    path = _path(form, model)
    if form == "native":
        return Request(path, compact_json(rows.tolist()))
    if form in ("/v1", "plain"):
        return Request(path, compact_json({"instances": rows.tolist()}))
    tensor: dict[str, Any] = {"name": "input", "shape": list(rows.shape), "datatype": "FP32"}
    if form == "/v2":
        return Request(path, compact_json({"inputs": [tensor | {"data": rows.ravel().tolist()}]}))
    data = rows.astype("<f4").tobytes()
    inputs = [tensor | {"parameters": {"binary_data_size": len(data)}}]
    outputs = [{"name": output, "parameters": {"binary_data": True}}]
    head = compact_json({"inputs": inputs, "outputs": outputs})
    headers = {"Content-Type": "application/octet-stream", BINARY_HEADER: str(len(head))}
    return Request(path, head + data, headers)


def record_request(form: Format, model: str, row: np.ndarray, key: str) -> Request:
    """What users send: a named record that also has the target, with a key, through a proxy."""
    manifest = json.loads((ROOT / "models" / model / "1" / "manifest.json").read_bytes())
    names = [feature["name"] for feature in manifest["features"]]
    record = dict(zip(names, row.tolist(), strict=True)) | {manifest["target"]: 24.5}
    headers = {**_PROXY_HEADERS, "Content-Type": "application/json", KEY_HEADER: key}
    document: object = record
    if form == "/v1":
        document = {"instances": [record]}
    elif form == "/v2":
        # The protocol has no records. One string of JSON spares the peer a tensor for each field.
        text = compact_json(record).decode()
        tensor = {"name": "input", "shape": [1, 1], "datatype": "BYTES", "data": [text]}
        document = {"inputs": [tensor]}
        del headers["Accept-Encoding"]  # or Triton would spend its time on compressing each reply
    return Request(_path(form, model), compact_json(document), headers)
