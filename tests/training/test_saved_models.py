import keras
import numpy as np
import pytest
import tensorflow as tf

from network_imports import imported, same
from support import Server

ROWS = np.array([[1.5, 2], [-0.5, 4], [3, 0]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(folder, function, **specs):
    module = tf.Module()
    module.weight = tf.Variable(3.0)
    traced = tf.function(lambda **inputs: function(module.weight, **inputs), autograph=False)
    tf.saved_model.save(module, folder, signatures=traced.get_concrete_function(**specs))


def test_clients_of_tensorflow_serving_keep_their_requests(tmp_path):
    """Version 1 is a Keras export in a base folder, and version 2 has named inputs."""
    steps = [keras.layers.GaussianNoise(0.1), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential([keras.Input((2,), name="row"), *steps])
    model.export("base/10", verbose=False)
    (tmp_path / "base/9").mkdir()
    (tmp_path / "base/9/saved_model.pb").touch()
    assert imported("base").version == 1
    save(
        "named",
        lambda weight, area, rooms: {"price": area[:, 0] * weight + tf.cast(rooms, tf.float32)},
        area=tf.TensorSpec([None, 1]),
        rooms=tf.TensorSpec([None], tf.int64),
    )
    reordered = imported("named", "--features", "rooms,area")
    same(reordered.predict(ROWS[:, ::-1])["predictions"], ROWS @ [3, 1])

    with Server(tmp_path / "models") as server:

        def predict(version, **body):
            (answer,) = (
                server.post(f"/v1/models/m/versions/{version}:predict", json=body).json().values()
            )
            return np.squeeze(answer)

        same(predict(1, instances=ROWS.tolist(), signature_name="serving_default"), model(ROWS))
        same(predict(1, inputs={"row": ROWS.tolist()}), model(ROWS))
        same(predict(2, instances=[{"area": [1.5], "rooms": 2}]), 6.5)
        same(predict(2, inputs={"area": [[1.5], [2]], "rooms": [2, 1]}), [6.5, 7])


def test_the_loss_of_keras_2_shows_logits(tmp_path):
    save("m", lambda weight, x: x * weight, x=tf.TensorSpec([None, 2]))
    assert "--output-kind" in imported("m")
    loss = b'{"class_name": "SparseCategoricalCrossentropy", "config": {"from_logits": true}}'
    (tmp_path / "m/keras_metadata.pb").write_bytes(b'\xff{"training_config": {"loss": %b}}' % loss)
    same(imported("m").predict(ROWS)["probabilities"], tf.nn.softmax(ROWS * 3))


def test_refusals_name_their_cause(tmp_path):
    (tmp_path / "empty").mkdir()
    assert "no saved_model.pb" in imported("empty")
    save("text", lambda _, town: tf.strings.to_number(town), town=tf.TensorSpec([None], tf.string))
    assert "'town' takes text" in imported("text")
    # A seed is needed once a training in this process has made TensorFlow deterministic.
    tf.random.set_seed(0)
    save("noisy", lambda _, x: tf.nn.dropout(x, 0.5), x=tf.TensorSpec([None, 1]))
    assert "training mode" in imported("noisy")
    save("two", lambda weight, x: {"a": x, "b": x * weight}, x=tf.TensorSpec([None, 1]))
    assert "must have one output" in imported("two")
