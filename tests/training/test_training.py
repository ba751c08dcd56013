import gzip
import json
import re
import subprocess
import sys
import zipfile

import joblib
import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import noskew
from noskew import recipes, registry
from noskew.training.digits import sketches
from support import DATA, ROOT, SHIPPED, environment, homes, real_data


def recipe(name, *arguments):
    script = ROOT / "scripts" / f"train_{name.replace('-', '_')}.py"
    return subprocess.run(
        [sys.executable, script, *arguments], capture_output=True, text=True, env=environment()
    )


def synthetic_rows(card, count=200):
    random = np.random.default_rng(0)
    columns = {}
    for field in card["features"]:
        if "categories" in field:
            values = random.choice(field["categories"], count)
        else:
            values = random.uniform(*field["range"], count)
        is_missing = field["nullable"] & (random.random(count) < 0.2)
        columns[field["name"]] = pd.Series(values).mask(is_missing)
    return pd.DataFrame(columns)


def baseline_errors(scaler, train, train_truth, test, test_truth):
    """The mean absolute errors of scikit-learn's models, fitted here and not by noskew."""
    models = {
        "linear": LinearRegression(),
        "boosted trees": HistGradientBoostingRegressor(random_state=0),
    }
    errors = {}
    for name, model in models.items():
        model.fit(scaler.transform(train), train_truth)
        errors[name] = np.abs(model.predict(scaler.transform(test)) - test_truth).mean()
    return errors


@pytest.mark.parametrize("name", ["car-price", "boston", "auto-mpg", "homes", "sizes"])
def test_the_stored_scaler_and_keras_model_give_the_served_answers(models, name):
    folder, model = models / name / "1", noskew.load(name, models)
    frame = synthetic_rows(model.card)
    expected = keras.saving.load_model(folder / "model.keras").predict(
        joblib.load(folder / "scaler.joblib").transform(frame), verbose=0
    )
    served = model.predict(frame)
    if name == "sizes":
        np.testing.assert_allclose(served["probabilities"], expected, atol=1e-4)
    else:
        np.testing.assert_allclose(
            served["predictions"], expected[:, 0], rtol=5e-7, atol=1e-4 * expected.std()
        )
    assert b"noskew" not in (folder / "scaler.joblib").read_bytes()
    assert "noskew" not in zipfile.ZipFile(folder / "model.keras").read("config.json").decode()


@pytest.mark.slow
def test_the_stored_statistics_are_those_of_the_training_rows_alone(tmp_path):
    names = registry.load(SHIPPED, "boston", 1).reader.names
    frame = pd.DataFrame(
        np.random.default_rng(0).lognormal(size=(200, 14)), columns=[*names, "medv"]
    )
    frame.to_csv(tmp_path / "boston.csv", index=False)
    for _ in range(2):
        assert (
            recipe(
                "boston", "--data", tmp_path / "boston.csv", "--models", tmp_path, "--seed", "3"
            ).returncode
            == 0
        )
    first, second = (
        json.loads((tmp_path / "boston" / n / "manifest.json").read_text()) for n in "12"
    )
    train = frame[names].iloc[np.random.RandomState(113).permutation(200)[:160]]
    for stored in (
        [(x["mean"], x["std"]) for x in first["features"]],
        [(x["center"], x["scale"]) for x in first["inputs"]],
    ):
        np.testing.assert_allclose(stored, np.c_[train.mean(), train.std(ddof=0)], rtol=1e-12)
        assert not np.allclose(np.array(stored)[:, 0], frame[names].mean(), rtol=1e-3)
    assert (first["probes"], first["interval"]) == (second["probes"], second["interval"]), (
        "one seed, one model"
    )


def test_the_blend_beats_the_baselines(models):
    """On new rows, after all have learned from the whole file."""
    model = noskew.load("homes", models)
    fields = [feature["name"] for feature in model.card["features"]]
    known, fresh = homes(), homes(4000, seed=9)
    scaler = joblib.load(models / "homes" / "1" / "scaler.joblib")
    baselines = baseline_errors(scaler, known[fields], known.price, fresh[fields], fresh.price)
    error = np.abs(model.predict(fresh)["predictions"] - fresh.price).mean()
    assert error < min(baselines.values())


def test_intervals_cover_new_rows_and_widen_with_the_noise(models):
    model, fresh = noskew.load("homes", models), homes(4000, seed=9)
    lower, upper = np.array(model.predict(fresh)["intervals"]).T
    assert 0.88 < ((lower <= fresh.price) & (fresh.price <= upper)).mean() < 0.95
    assert (upper - lower)[fresh.area > 160].mean() > 2 * (upper - lower)[fresh.area < 50].mean()


def test_a_column_that_gives_the_target_away_is_pointed_out(models):
    assert "area gives the target away" in (models / "sizes.log").read_text()
    assert "away" not in (models / "homes.log").read_text()


@pytest.mark.slow
def test_placeholders_do_not_ruin_a_model(tmp_path, capsys):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=800).round(4)})
    frame["y"] = 100 + 10 * frame.x + random.normal(0, 0.1, 800)
    frame.loc[:4, "x"], frame.loc[5:9, "y"] = 999999999, -99999999
    model = noskew.train(frame, target="y", name="t", models=tmp_path)
    assert "x has extreme values" in capsys.readouterr().err
    assert any("capped" in note and "5 of 800" in note for note in model.card["notes"])
    predictions = model.predict([[-1], [0.01], [1]])["predictions"]
    assert predictions == pytest.approx([90, 100.1, 110], abs=0.3)


@pytest.mark.slow
def test_digits_can_be_trained_on_signed_pixels(tmp_path):
    for stem, count in (("train", 1800), ("t10k", 100)):
        pixels, labels = sketches.digits(count, np.random.default_rng(count))
        (tmp_path / f"{stem}-images-idx3-ubyte.gz").write_bytes(
            gzip.compress(bytes(16) + pixels.astype(np.uint8).tobytes())
        )
        (tmp_path / f"{stem}-labels-idx1-ubyte.gz").write_bytes(
            gzip.compress(bytes(8) + labels.astype(np.uint8).tobytes())
        )
    done = recipe(
        "digits",
        "--data",
        tmp_path,
        "--models",
        tmp_path,
        "--pixels",
        "signed",
        "--epochs",
        "6",
        "--only",
        "digits",
    )
    assert done.returncode == 0, done.stderr
    served = noskew.load("digits", tmp_path).predict(pixels)
    expected = keras.saving.load_model(tmp_path / "digits/1/model.keras")(
        pixels[..., None] / 127.5 - 1
    )
    np.testing.assert_allclose(served["probabilities"], expected, atol=1e-4)
    assert np.equal(served["predictions"], labels).mean() > 0.8


@pytest.mark.slow
def test_the_car_recipe_says_where_its_data_is():
    done = recipe("car-price")
    assert done.returncode == 1
    assert "kaggle.com" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_the_documented_recipe_runs(tmp_path):
    page = (ROOT / "docs" / "recipes.md").read_text()
    (tmp_path / "train_homes.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    homes(300).to_csv(tmp_path / "homes.csv", index=False)
    script = [sys.executable, "train_homes.py", "--data", "homes.csv", "--models", "models"]
    subprocess.run(script, cwd=tmp_path, env=environment(), check=True)
    fresh = homes(500, seed=1)
    predictions = noskew.load("homes", tmp_path / "models").predict(fresh)["predictions"]
    assert np.abs(predictions - fresh.price).mean() < 0.5 * fresh.price.std()


def test_a_single_network_is_refused_for_a_classifier(tmp_path):
    rows = np.arange(40)
    frame = pd.DataFrame({"x": rows})
    dataset = recipes.Dataset(frame, "y", rows % 2, rows[:30], rows[30:], classes=["even", "odd"])
    network = recipes.SingleNetwork(recipes.Hyperparameters((4,), steps=40), huber_delta=1)
    with pytest.raises(recipes.NoskewError, match="only a regression"):
        recipes.train_table(recipes.Job("m", tmp_path), dataset, network)


REAL_TABLES = {
    "car-price": DATA / "car-price" / "train.csv",
    "boston": DATA / "boston" / "BostonHousing.csv",
    "auto-mpg": DATA / "auto-mpg" / "auto-mpg.csv",
}


@real_data
@pytest.mark.parametrize("name", REAL_TABLES)
def test_the_cards_report_what_is_served(name):
    model = noskew.load(name, SHIPPED)
    frame = pd.read_csv(REAL_TABLES[name], na_values="?")
    frame.columns = frame.columns.str.replace(" ", "_")
    order = np.random.RandomState(113).permutation(len(frame))
    train, test = (frame.iloc[rows] for rows in np.split(order, [int(0.8 * len(frame))]))
    target = model.card["target"]
    served = model.predict(test)
    error = np.abs(served["predictions"] - test[target]).mean()
    coverage = test[target].between(*np.transpose(served["intervals"])).mean()
    assert model.card["metrics"]["mae"] == pytest.approx(error, rel=1e-5)
    assert model.card["metrics"]["interval_coverage"] == pytest.approx(coverage)

    fields = [feature["name"] for feature in model.card["features"]]
    scaler = joblib.load(SHIPPED / name / "1" / "scaler.joblib")
    baselines = baseline_errors(scaler, train[fields], train[target], test[fields], test[target])
    # Training gave the baselines float32 inputs, which moves the trees' splits a little.
    expected = pytest.approx({"network": error, **baselines}, rel=0.02)
    stated = model.card["comparison"]["test MAE"]
    assert {name: stated[name] for name in ("network", *baselines)} == expected


@real_data
@pytest.mark.parametrize(
    ("name", "ratio_to_best_baseline"), [("car-price", 1.01), ("boston", 0.9), ("auto-mpg", 0.95)]
)
@pytest.mark.slow
def test_a_recipe_gives_the_shipped_model(tmp_path, name, ratio_to_best_baseline):
    assert recipe(name, "--data", REAL_TABLES[name], "--models", tmp_path).returncode == 0
    again, shipped = (registry.load(root, name, 1).manifest for root in (tmp_path, SHIPPED))
    assert (again.features, len(again.inputs)) == (shipped.features, len(shipped.inputs))
    for measure, errors in shipped.comparison.items():  # other processors round differently
        found = {model: again.comparison[measure][model] for model in errors}
        assert found == pytest.approx(errors, rel=0.05)
    errors = again.comparison["cross-validated MAE"]
    best_baseline = min(errors["linear"], errors["boosted trees"])
    assert errors["network"] < ratio_to_best_baseline * best_baseline
