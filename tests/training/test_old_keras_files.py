"""Files as Keras 2 wrote them, made here from a config and the weights of today's layers."""

import json
import zipfile

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from network_imports import imported, same

ROWS = np.random.default_rng(0).normal(size=(5, 2))
KERNEL, BIAS = np.array([[1.0, -2], [0.5, 3]]), np.array([0.1, -0.1])
LAST_KERNEL, LAST_BIAS = np.array([[2.0], [-1]]), np.array([4.0])
FIELDS = ["--scaler", "none", "--features", "a,b"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def layer(class_name, name, *calls, **config):
    config = {"name": name, "trainable": True, **config}
    return {"class_name": class_name, "name": name, "config": config, "inbound_nodes": list(calls)}


def entry(name):
    return layer("InputLayer", name) | {"config": {"name": name, "batch_input_shape": [None, 2]}}


def functional(name, steps, output, *calls, **config):
    ends = {"input_layers": [[steps[0]["name"], 0, 0]], "output_layers": [[output, 0, 0]]}
    return layer("Functional", name, *calls, layers=steps, **ends, **config)


def save_h5(config, weights):
    with h5py.File("m.h5", "w") as file:
        file.attrs.update(keras_version="2.4.0", model_config=json.dumps(config))
        group = file.create_group("model_weights")
        group.attrs["layer_names"] = list(weights)
        for name, arrays in weights.items():
            for place, array in enumerate(arrays):
                group[f"{name}/w{place}"] = array
            group[name].attrs["weight_names"] = [f"w{place}" for place in range(len(arrays))]


def two_layers(activation):
    return [
        layer("Dense", "one", units=2, activation=activation, batch_input_shape=[None, 2]),
        layer("Dense", "two/dense", units=1),
    ]


def test_a_list_of_layers_without_an_input_layer():
    weights = {"one": [KERNEL, BIAS], "two": [LAST_KERNEL, LAST_BIAS]}
    save_h5({"class_name": "Sequential", "config": two_layers("tanh")}, weights)
    served = imported("m.h5", *FIELDS).predict(ROWS)
    same(served["predictions"], np.tanh(ROWS @ KERNEL + BIAS) @ LAST_KERNEL + LAST_BIAS)
    save_h5({"class_name": "Sequential", "config": two_layers("hard_sigmoid")}, weights)
    assert "another slope" in imported("m.h5", *FIELDS)


def test_arithmetic_and_a_partly_frozen_inner_model():
    frozen = layer("Dense", "frozen", [["in", 0, 0, {}]], units=2, trainable=False)
    tuned = layer("Dense", "tuned", [["frozen", 0, 0, {}]], units=2)
    steps = [
        entry("x"),
        layer("TFOpLambda", "half", ["x", 0, 0, {"y": 2.0}], function="math.truediv"),
        functional("base", [entry("in"), frozen, tuned], "tuned", [["half", 0, 0, {}]]),
        layer(
            "TFOpLambda", "sum", ["base", 1, 0, {"y": ["x", 0, 0]}], function="__operators__.add"
        ),
        layer("Dense", "last", [["sum", 0, 0, {}]], units=1),
    ]
    steps[2]["config"]["trainable"] = False
    weights = {"base": [KERNEL.T, -BIAS, KERNEL, BIAS], "last": [LAST_KERNEL, LAST_BIAS]}
    save_h5(functional("model", steps, "last"), weights)
    base = (ROWS / 2 @ KERNEL + BIAS) @ KERNEL.T - BIAS
    served = imported("m.h5", *FIELDS).predict(ROWS)
    same(served["predictions"], (base + ROWS) @ LAST_KERNEL + LAST_BIAS)


@pytest.mark.parametrize("group", ["_layer_checkpoint_dependencies/", "layers\\"])
def test_a_keras_file_of_keras_2(group):
    with h5py.File("model.weights.h5", "w") as file:
        for name, arrays in {"dense": [KERNEL, BIAS], "dense_1": [LAST_KERNEL, LAST_BIAS]}.items():
            file[f"{group}{name}/vars/0"], file[f"{group}{name}/vars/1"] = arrays
    steps = [each | {"module": "keras.layers"} for each in [entry("x"), *two_layers("linear")]]
    config = layer("Sequential", "model", layers=steps) | {"module": "keras"}
    with zipfile.ZipFile("m.keras", "w") as archive:
        archive.writestr("metadata.json", '{"keras_version": "2.14.0"}')
        archive.writestr("config.json", json.dumps(config))
        archive.write("model.weights.h5")
    served = imported("m.keras", *FIELDS).predict(ROWS)
    same(served["predictions"], (ROWS @ KERNEL + BIAS) @ LAST_KERNEL + LAST_BIAS)


def save_with_settings(model, settings):
    model.save("m.h5")
    with h5py.File("m.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        for each in config["config"]["layers"]:
            each["config"] |= settings.get(each["class_name"], {})
        file.attrs.update(keras_version="2.15.0", model_config=json.dumps(config))


def test_stale_settings_are_dropped_only_where_they_did_nothing():
    steps = [layers.DepthwiseConv2D(2), layers.SeparableConv2D(2, 2), layers.SpatialDropout2D(0.1)]
    model = keras.Sequential([keras.Input((4, 4, 3)), *steps, layers.Flatten(), layers.Dense(1)])
    stale = {"groups": 1, "kernel_initializer": "zeros", "kernel_constraint": None}
    dropout = {"trainable": True, "noise_shape": None}
    save_with_settings(
        model, {"DepthwiseConv2D": stale, "SeparableConv2D": stale, "SpatialDropout2D": dropout}
    )
    pixels = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3))
    same(imported("m.h5", "--pixels", "unit").predict(pixels)["predictions"], model(pixels / 255))
    save_with_settings(model, {"DepthwiseConv2D": {"groups": 3}})
    refusal = imported("m.h5", "--pixels", "unit")
    assert "groups" in refusal
    assert "depth_multiplier" not in refusal


def test_tensorflows_own_activations():
    steps = [layers.Dense(3, tf.nn.relu), layers.Dense(3, tf.nn.softmax)]
    model = keras.Sequential([keras.Input((2,)), *steps])
    model.save("m.keras")
    same(imported("m.keras", *FIELDS).predict(ROWS)["probabilities"], model(ROWS))


def test_preprocessing_inside_a_keras_3_model_that_was_saved_as_h5():
    pixels = keras.Input((4, 4, 3))
    scaled = keras.applications.mobilenet_v2.preprocess_input(pixels)
    model = keras.Model(pixels, layers.Dense(1)(layers.Flatten()(scaled)))
    model.save("m.h5")
    assert "(pixel - 127.5) / 127.5" in imported("m.h5", "--pixels", "signed")
    pictures = np.random.default_rng(0).integers(0, 256, (3, 4, 4, 3))
    same(imported("m.h5", "--pixels", "raw").predict(pictures)["predictions"], model(pictures))
