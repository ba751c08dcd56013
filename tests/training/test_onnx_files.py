"""Graphs as PyTorch and other libraries export them."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image
from scipy.special import expit, softmax

from network_imports import imported, same

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(7, 3))
KERNEL = RANDOM.normal(size=(3, 3)).astype(np.float32)
PICTURE_KERNEL = RANDOM.normal(size=(3 * 4 * 5, 2)).astype(np.float32) / 10
FIELDS = ["--scaler", "none", "--features", "a,b,c"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(signature, nodes, weights=None, **options):
    header = '<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 3]>'
    model = onnx.parser.parse_model(f"{header} model {signature} {{ {nodes} }}")
    for name, values in {"k": KERNEL, **(weights or {})}.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(values), name))
    onnx.save(model, "m.onnx", **options)


ONE_NUMBER = {
    "any batch": ("(float[N,3] x) => (float[N,1] y)", "y = MatMul(x, column)"),
    "flat output": ("(float[N,3] x) => (float[N] y)", "z = MatMul(x, column) y = Squeeze(z)"),
    "batch of 1": ("(float[1,3] x) => (float[1,1] y)", "r = Reshape(x, one) y = MatMul(r, column)"),
    "batch of 4": ("(float[4,3] x) => (float[4,1] y)", "y = MatMul(x, column)"),
    "no batch": ("(float[3] x) => (float[1] y)", "y = MatMul(x, column)"),
    "mixes rows": ("(float[1,3] x) => (float y)", "z = MatMul(x, column) y = ReduceSum(z)"),
    "float64": (
        "(double[N,3] x) => (double[N,1] y)",
        "d = Cast<to=11>(column) y = MatMul(x, d)",
    ),
    "named inputs": (
        "(float[N,1] a, float[N,1] b, float[N,1] c) => (float[N,1] y)",
        "x = Concat<axis=1>(a, b, c) y = MatMul(x, column)",
    ),
}


@pytest.mark.parametrize("form", ONE_NUMBER)
def test_one_number_for_each_row(form):
    save(*ONE_NUMBER[form], {"column": KERNEL[:, :1], "one": [1, -1]})
    same(imported("m.onnx", *FIELDS).predict(ROWS)["predictions"], ROWS @ KERNEL[:, 0])
    served = onnx.load("models/m/1/model.onnx")
    has_loop = "Loop" in [node.op_type for node in served.graph.node]
    assert has_loop == (form in ("no batch", "mixes rows"))


SCORES = "(float[N,3] x) => (float[N,3] y)"
CLASSES = {
    "logits": (SCORES, "y = MatMul(x, k)", ["--output-kind", "logits"], [0, 1, 2]),
    "log-softmax": (SCORES, "z = MatMul(x, k) y = LogSoftmax(z)", [], [0, 1, 2]),
    "sigmoids": (
        SCORES,
        "z = MatMul(x, k) y = Sigmoid(z)",
        ["--output-kind", "probabilities"],
        [0, 1, 2],
    ),
    "a label alone": (
        "(float[N,3] x) => (int64[N,1] label)",
        "z = MatMul(x, k) y = Softmax(z) label = ArgMax<axis=1>(y)",
        ["--classes", "a,b,c"],
        ["a", "b", "c"],
    ),
    "a named label beside probabilities": (
        "(float[N,3] x) => (int64[N,1] label, float[N,3] y)",
        "z = MatMul(x, k) y = Softmax(z) at = ArgMax<axis=1>(y) label = Gather(names, at)",
        [],
        [3, 5, 8],
    ),
    "a dictionary by class": (
        "(float[N,3] x) => (int64[N,1] label, seq(map(int64, float)) by_class)",
        "z = MatMul(x, k) y = Softmax(z) at = ArgMax<axis=1>(y) label = Gather(names, at) "
        "by_class = ai.onnx.ml.ZipMap<classlabels_int64s=[3,5,8]>(y)",
        [],
        [3, 5, 8],
    ),
}


@pytest.mark.parametrize("form", CLASSES)
def test_a_class_for_each_row(form):
    signature, nodes, options, classes = CLASSES[form]
    save(signature, nodes, {"names": [3, 5, 8]})
    served = imported("m.onnx", *FIELDS, *options).predict(ROWS)
    same(served["probabilities"], softmax(ROWS @ KERNEL, axis=1))
    assert served["classes"] == classes


def test_one_logit_and_weights_in_another_file():
    save(
        *ONE_NUMBER["any batch"],
        {"column": KERNEL[:, :1]},
        save_as_external_data=True,
        location="m.onnx.data",
        size_threshold=0,
    )
    model = imported("m.onnx", *FIELDS, "--output-kind", "logits")
    same(np.array(model.predict(ROWS)["probabilities"])[:, 1], expit(ROWS @ KERNEL[:, 0]))
    Path("m.onnx.data").unlink()
    assert "must lie beside it" in imported("m.onnx", *FIELDS)


def save_picture_network():
    nodes = "flat = Flatten(x) z = MatMul(flat, k) y = Softmax(z)"
    save("(float[1,3,4,5] x) => (float[1,2] y)", nodes, {"k": PICTURE_KERNEL})


def test_a_photo_is_resized_and_normalised_as_by_torchvision():
    save_picture_network()
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
    Path("imagenet.json").write_text(json.dumps({"mean": mean, "std": std}))
    options = ["--scaler", "imagenet.json", "--resize", "antialiased"]
    assert "pass --pixels unit" in imported("m.onnx", "--pixels", "raw", *options)
    model = imported("m.onnx", "--pixels", "unit", *options)
    Image.fromarray(RANDOM.integers(0, 256, (9, 13, 3), np.uint8)).save("photo.jpg")
    pixels = np.asarray(Image.open("photo.jpg").resize((5, 4), Image.Resampling.BILINEAR))
    tensor = ((pixels / 255 - mean) / std).transpose(2, 0, 1)
    expected = softmax(tensor.ravel() @ PICTURE_KERNEL)
    same(model.predict([Path("photo.jpg"), pixels])["probabilities"], [expected, expected])


def test_tensorflow_is_not_needed():
    save_picture_network()
    program = (
        "import sys; sys.modules.update(tensorflow=None, keras=None, h5py=None); "
        "from noskew.cli.main import main; "
        "main('import m.onnx --name m --models models --pixels unit'.split())"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "published m version 1" in done.stdout, done.stderr


REFUSED = {
    "could mean several things": (SCORES, "y = MatMul(x, k)"),
    "multi-label": (SCORES, "y = Sigmoid(x)"),
    "of a fixed size": ("(float[N,W] x) => (float[N,W] y)", "y = Relu(x)"),
    "neither one number": ("(float[1,3] x) => (float[1,3,3] y)", "y = Add(x, k)"),
    "must have one output": (
        "(float[N,3] x) => (float[N,3] y, float[N,3] z)",
        "y = Relu(x) z = Neg(x)",
    ),
    "each must be one number": ("(float[N,3] x, float[N,3] w) => (float[N,3] y)", "y = Add(x, w)"),
    "integer codes": ("(int64[N,3] x) => (float[N,3,3] y)", "y = Gather(k, x)"),
    "only to batches of 4": (
        "(float[4,3] x) => (float[4,3] y)",
        "m = ReduceMean<axes=[0]>(x) z = Sub(x, m) y = Softmax(z)",
    ),
    "where its likeliest class": (
        "(float[N,3] x) => (int64[N,1] label, float[N,3] y)",
        "y = Softmax(x) label = ArgMin<axis=1>(y)",
    ),
    "cannot load the model": (SCORES, "y = Unheard(x)"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_refusals_name_their_cause(cause):
    save(*REFUSED[cause])
    assert cause in imported("m.onnx", *FIELDS)


def test_another_file_is_refused():
    Path("m.onnx").write_text("version https://git-lfs.github.com/spec/v1")
    assert "not an ONNX file" in imported("m.onnx", *FIELDS)
