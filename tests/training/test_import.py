import json
import pickle

import h5py
import joblib
import keras
import numpy as np
import pandas as pd
import pytest
from keras import layers
from PIL import Image
from scipy.special import expit, logit, softmax
from sklearn import preprocessing as steps
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from network_imports import imported, same
from noskew.errors import InvalidInput
from noskew.preprocessing.pictures import loaders
from noskew.training import export
from noskew.training.digits import sketches
from support import homes

FRAME = homes(300)
NUMBERS = FRAME[["area", "rooms"]]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keras.utils.set_random_seed(0)


def network(width, outputs=1, activation=None, first=(), file="m.keras", loss=None):
    model = keras.Sequential(
        [keras.Input((width,)), *first, layers.Dense(8, "tanh"), layers.Dense(outputs, activation)]
    )
    if loss:
        model.compile("adam", loss)
    model.save(file)
    return lambda inputs: np.asarray(model(np.asarray(inputs, np.float32)))


def run(*options, file="m.keras"):
    return imported(file, *options)


@pytest.mark.parametrize(
    "scaler", [steps.StandardScaler(), steps.MinMaxScaler((-1, 1), clip=True), steps.RobustScaler()]
)
def test_scalers_name_the_fields(scaler):
    with open("s.pkl", "wb") as file:
        pickle.dump(scaler.fit(NUMBERS.head(20)), file)
    original, model = network(2, file="m.h5"), run("--scaler", "s.pkl", file="m.h5")
    found = model.predict(NUMBERS)
    same(found["predictions"], original(scaler.transform(NUMBERS)))
    assert "intervals" not in found
    assert (model.card["metrics"], "range" in model.card["features"][0]) == ({}, False)


def test_a_column_transformer_with_labelled_rows():
    scaler = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), steps.StandardScaler()), ["age", "area"]),
        (steps.OneHotEncoder(min_frequency=10, handle_unknown="infrequent_if_exist"), ["town"]),
        (
            make_pipeline(
                SimpleImputer(strategy="most_frequent"), steps.OneHotEncoder(drop="first")
            ),
            ["garage", "plot"],
        ),
        (steps.OneHotEncoder(), ["rooms"]),
        sparse_threshold=0,
    )
    inputs = scaler.fit_transform(FRAME.drop(columns="price"))
    joblib.dump(scaler, "s.joblib")
    FRAME.to_csv("check.csv", index=False)
    original, model = (
        network(inputs.shape[1]),
        run("--scaler", "s.joblib", "--check", "check.csv", "--target", "price"),
    )
    found = model.predict(FRAME)
    same(found["predictions"], original(inputs))
    assert model.card["metrics"]["mae"] == pytest.approx(
        np.abs(original(inputs)[:, 0] - FRAME.price).mean()
    )
    lower, upper = np.array(found["intervals"]).T
    assert 0.9 <= ((lower <= FRAME.price) & (FRAME.price <= upper)).mean() <= 0.97
    assert model.card["features"][0]["range"] == [FRAME.area.min(), FRAME.area.max()]


def test_json_statistics_and_a_normalization_layer():
    with open("s.json", "w") as file:
        json.dump({"mean": [100, 3], "std": [50, 2]}, file)
    original = network(2)
    assert "--features" in run("--scaler", "s.json")
    same(
        run("--scaler", "s.json", "--features", "area,rooms").predict(NUMBERS)["predictions"],
        original((NUMBERS - [100, 3]) / [50, 2]),
    )
    normalization = layers.Normalization()
    normalization.adapt(NUMBERS.to_numpy())
    original = network(2, first=[normalization])
    same(
        run("--scaler", "none", "--features", "area,rooms").predict(NUMBERS)["predictions"],
        original(NUMBERS),
    )


def test_a_scaled_target_a_boolean_column_and_gelu():
    frame = NUMBERS.assign(new=FRAME.age < 15, year=2000 + FRAME.rooms, floor=100 + FRAME.rooms)
    scaler = make_column_transformer(
        (steps.OneHotEncoder(), ["new"]), remainder=steps.StandardScaler()
    ).fit(frame)
    joblib.dump(scaler, "s")
    target = steps.StandardScaler().fit(FRAME[["price"]])
    joblib.dump(target, "y")
    original = network(6, first=[layers.Dense(4, "gelu")])
    model = run("--scaler", "s", "--target", "price", "--encoder", "price=y")
    expected = target.inverse_transform(original(scaler.transform(frame)))[:, 0]
    for spelled in (frame, frame.astype({"new": int}), frame.astype({"new": str})):
        np.testing.assert_allclose(model.predict(spelled)["predictions"], expected, rtol=1e-5)
    with pytest.raises(InvalidInput, match="standardised"):
        model.predict([[0.1, -0.3, True, 1.2, 0.4]])


def test_a_keras_2_file_whose_input_has_no_width():
    normalization = layers.Normalization()
    normalization.adapt(NUMBERS.to_numpy())
    original = network(2, first=[normalization], file="m.h5")
    with h5py.File("m.h5", "r+") as file:
        file.attrs["model_config"] = file.attrs["model_config"].replace(
            '"batch_shape": [null, 2]', '"batch_input_shape": [null, null]'
        )
        assert "[null, null]" in file.attrs["model_config"]
    model = run("--scaler", "none", "--features", "area,rooms", file="m.h5")
    same(model.predict(NUMBERS)["predictions"], original(NUMBERS))


@pytest.mark.parametrize("scales_all", [True, False])
def test_encoders_let_the_api_take_the_original_categories(scales_all):
    label, one_hot = (
        steps.LabelEncoder().fit(FRAME["plot"]),
        steps.OneHotEncoder(sparse_output=False).fit(FRAME[["town"]]),
    )
    towns = pd.DataFrame(
        one_hot.transform(FRAME[["town"]]), columns=one_hot.get_feature_names_out()
    )
    encoded = pd.concat(
        [NUMBERS, pd.Series(label.transform(FRAME["plot"]), name="plot"), towns], axis=1
    )
    scaler = steps.StandardScaler().fit(encoded if scales_all else NUMBERS)
    inputs = (
        scaler.transform(encoded)
        if scales_all
        else np.hstack([scaler.transform(NUMBERS), encoded.iloc[:, 2:]])
    )
    for name, fitted in {"s": scaler, "plot": label, "town": one_hot}.items():
        joblib.dump(fitted, name)
    original, order = (
        network(inputs.shape[1]),
        [] if scales_all else ["--features", "area,rooms,plot,town"],
    )
    model = run("--scaler", "s", "--encoder", "plot=plot", "--encoder", "town=town", *order)
    same(model.predict(FRAME)["predictions"], original(inputs))


@pytest.mark.parametrize(
    ("outputs", "activation", "loss", "options", "convert"),
    [
        (1, "sigmoid", None, [], lambda p: np.hstack([1 - p, p])),
        (
            1,
            None,
            keras.losses.BinaryCrossentropy(from_logits=True),
            [],
            lambda z: np.hstack([expit(-z), expit(z)]),
        ),
        (3, "softmax", None, ["--classes", "a,b,c"], lambda p: p),
        (3, None, None, ["--output-kind", "logits"], lambda z: softmax(z, axis=1)),
        (
            3,
            "sigmoid",
            "categorical_crossentropy",
            [],
            lambda p: softmax(np.log(p / (1 - p)), axis=1),
        ),
    ],
)
def test_outputs_become_probabilities(outputs, activation, loss, options, convert):
    original = network(2, outputs, activation, loss=loss)
    model = run("--scaler", "none", "--features", "area,rooms", *options)
    same(model.predict(NUMBERS / 100)["probabilities"], convert(original(NUMBERS / 100)))
    stored = keras.saving.load_model("models/m/1/model.keras")
    same(stored(NUMBERS.to_numpy() / 100), convert(original(NUMBERS / 100)))
    classes = ["a", "b", "c"] if "--classes" in options else range(max(outputs, 2))
    best = convert(original(NUMBERS / 100)).argmax(axis=1)
    assert model.predict(NUMBERS / 100)["predictions"] == [classes[index] for index in best]


def test_refusals_name_their_cause():
    plain = ["--scaler", "none", "--features", "a,b"]
    network(2, 3)
    assert "--output-kind" in run(*plain)
    assert "sum to 1" in run(*plain, "--output-kind", "probabilities")
    assert "3 classes" in run(*plain, "--output-kind", "logits", "--classes", "a,b")
    network(2, first=[layers.Lambda(lambda x: x * 2, output_shape=(2,))], file="m.h5")
    assert "Lambda" in run(*plain, file="m.h5")
    network(2)
    joblib.dump(make_pipeline(steps.PowerTransformer(), steps.StandardScaler()).fit(NUMBERS), "s")
    assert "PowerTransformer cannot be reproduced" in run("--scaler", "s")
    joblib.dump(steps.StandardScaler(), "s")
    assert "not a fitted" in run("--scaler", "s")
    assert "make 3 columns" in run("--scaler", "none", "--features", "a,b,c")


def test_a_classifier_that_may_not_give_one_class_waits_for_its_kind():
    plain = ["--scaler", "none", "--features", "a,b"]
    original = network(2, 3, "sigmoid", loss="binary_crossentropy")
    assert "multi-label" in run(*plain)
    served = run(*plain, "--output-kind", "probabilities").predict(NUMBERS.to_numpy() / 100)
    same(served["probabilities"], softmax(logit(original(NUMBERS / 100)), axis=1))
    network(2, 3, loss=keras.losses.BinaryCrossentropy(from_logits=True))
    assert "multi-label" in run(*plain)
    network(2, 1, loss="squared_hinge")
    assert "--output-kind" in run(*plain)


def test_a_convolution_over_the_fields():
    model = keras.Sequential(
        [keras.Input((2, 1)), layers.Conv1D(2, 2), layers.Flatten(), layers.Dense(1)]
    )
    model.save("m.keras")
    served = run("--scaler", "none", "--features", "area,rooms").predict(NUMBERS / 100)
    same(served["predictions"], model(NUMBERS.to_numpy()[..., None] / 100))


def test_a_large_model_is_converted_without_its_weights(monkeypatch):
    monkeypatch.setattr(export, "_LARGE_MODEL_BYTES", 0)
    from_graph_def = export.tf2onnx.convert.from_graph_def
    sizes = []

    def measured(graph, *arguments, **options):
        sizes.append(graph.ByteSize())
        return from_graph_def(graph, *arguments, **options)

    monkeypatch.setattr(export.tf2onnx.convert, "from_graph_def", measured)
    original = network(2, first=[layers.Dense(200), layers.Dense(200)])
    served = run("--scaler", "none", "--features", "area,rooms").predict(NUMBERS / 100)
    same(served["predictions"], original(NUMBERS / 100))
    assert sizes[0] < 200 * 200 * 4 / 4


@pytest.mark.parametrize("width", [6, 30])
def test_shapley_values_of_a_linear_model(width):
    random = np.random.default_rng(0)
    weights, mean, record = random.normal(size=(3, width))
    model = keras.Sequential([keras.Input((width,)), layers.Dense(1)])
    model.set_weights([weights[:, None], np.array([5.0])])
    model.save("m.keras")
    with open("s.json", "w") as file:
        json.dump({"mean": mean.tolist(), "std": [2] * width}, file)
    found = run(
        "--scaler", "s.json", "--features", ",".join(f"x{n}" for n in range(width))
    ).explain(record.tolist())
    assert (found["method"], found["baseline"]) == (
        "exact" if width == 6 else "sampled",
        pytest.approx(5, abs=1e-4),
    )
    same(list(found["contributions"].values()), weights * (record - mean) / 2)


def picture_network(*first):
    model = keras.Sequential(
        [keras.Input((6, 8, 3)), *first, layers.Flatten(), layers.Dense(3, "softmax")]
    )
    model.save("m.keras")
    return model


def test_a_photo_is_answered_as_keras_loads_it(tmp_path):
    (tmp_path / "photos").mkdir()
    photo = tmp_path / "photos" / "a.jpg"
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)).save(photo)
    model = picture_network(layers.RandomFlip(), layers.Rescaling(1 / 255))
    assert "pass --pixels raw" in run("--pixels", "unit")
    (batch,) = keras.utils.image_dataset_from_directory(photo.parent, None, image_size=(6, 8))
    served = run("--pixels", "raw").predict([photo])
    same(served["probabilities"][0], model.predict_on_batch(batch))
    pixels = keras.utils.img_to_array(keras.utils.load_img(photo, target_size=(6, 8)))
    served = run("--pixels", "raw", "--resize", "nearest").predict([photo])
    same(served["probabilities"][0], model.predict_on_batch(pixels[None]))


def test_the_parity_check_goes_through_image_files(monkeypatch):
    picture_network()
    monkeypatch.setitem(loaders._FILTERS, "bilinear", Image.Resampling.BILINEAR)
    assert "parity check failed" in run("--pixels", "unit")


def test_a_wrong_pixel_scaling_is_refused(monkeypatch):
    pixels, labels = sketches.digits(600, np.random.default_rng(1))
    monkeypatch.setattr(sketches, "digits", lambda *_: (pixels[:200].copy(), labels[:200]))
    fitted = LogisticRegression().fit(pixels[200:].reshape(-1, 784) / 255, labels[200:])
    model = keras.Sequential([keras.Input((28, 28)), layers.Flatten(), layers.Dense(10, "softmax")])
    model.set_weights([fitted.coef_.T, fitted.intercept_])
    model.save("m.keras")
    for wrong in ("signed", "raw"):
        assert "--pixels unit fits best" in run("--pixels", wrong, "--digits")
    np.savez("check.npz", x=pixels[:200], y=labels[:200])
    imported = run("--pixels", "unit", "--digits", "--check", "check.npz")
    accuracy = (np.argmax(model(pixels[:200] / 255), axis=1) == labels[:200]).mean()
    assert imported.card["metrics"]["accuracy"] == pytest.approx(accuracy)
    same(imported.predict(255 - pixels[:50])["probabilities"], model(pixels[:50] / 255))
    same(
        run("--pixels", "l2").predict(pixels[:50])["probabilities"],
        model(keras.utils.normalize(pixels[:50], axis=1)),
    )
