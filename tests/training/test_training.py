import gzip
import json
import shutil
import subprocess
import sys
import zipfile

import joblib
import keras
import numpy as np
import pandas as pd
import pytest

import noskew
from noskew import registry
from noskew.training.digits import sketches
from support import DATA, ROOT, SHIPPED, environment, homes, real_data
from support import noskew as command


def recipe(name, *arguments):
    script = ROOT / "scripts" / f"train_{name.replace('-', '_')}.py"
    return subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, env=environment())


def made_up(card, rows=200):
    random, columns = np.random.default_rng(0), {}
    for field in card["features"]:
        values = (
            random.choice(field["categories"], rows) if "categories" in field else random.uniform(*field["range"], rows)
        )
        columns[field["name"]] = pd.Series(values).mask(field["nullable"] & (random.random(rows) < 0.2))
    return pd.DataFrame(columns)


@pytest.mark.parametrize("name", ["car-price", "boston", "auto-mpg", "homes", "sizes"])
def test_the_notebook_identity(models, name):
    folder, model = models / name / "1", noskew.load(name, models)
    frame = made_up(model.card)
    expected = keras.saving.load_model(folder / "model.keras").predict(
        joblib.load(folder / "scaler.joblib").transform(frame), verbose=0
    )
    served = model.predict(frame)
    if name == "sizes":
        np.testing.assert_allclose(served["probabilities"], expected, atol=1e-4)
    else:
        np.testing.assert_allclose(served["predictions"], expected[:, 0], rtol=5e-7, atol=1e-4 * expected.std())
    assert b"noskew" not in (folder / "scaler.joblib").read_bytes()
    assert "noskew" not in zipfile.ZipFile(folder / "model.keras").read("config.json").decode()


def test_the_stored_statistics_are_those_of_the_training_rows_alone(tmp_path):
    names = registry.load(SHIPPED, "boston", 1).reader.names
    frame = pd.DataFrame(np.random.default_rng(0).lognormal(size=(200, 14)), columns=[*names, "medv"])
    frame.to_csv(tmp_path / "boston.csv", index=False)
    for _ in range(2):
        assert recipe("boston", "--data", tmp_path / "boston.csv", "--models", tmp_path, "--seed", "3").returncode == 0
    first, second = (json.loads((tmp_path / "boston" / n / "manifest.json").read_text()) for n in "12")
    train = frame[names].iloc[np.random.RandomState(113).permutation(200)[:160]]
    for stored in (
        [(x["mean"], x["std"]) for x in first["features"]],
        [(x["center"], x["scale"]) for x in first["inputs"]],
    ):
        np.testing.assert_allclose(stored, np.c_[train.mean(), train.std(ddof=0)], rtol=1e-12)
        assert not np.allclose(np.array(stored)[:, 0], frame[names].mean(), rtol=1e-3)
    assert (first["probes"], first["interval"]) == (second["probes"], second["interval"]), "one seed, one model"


def test_the_blend_beats_the_baselines_and_its_intervals_hold(models):
    model, fresh = noskew.load("homes", models), homes(4000, seed=9)
    errors = model.card["comparison"]["test MAE"]
    assert errors["network"] < 1.03 * min(errors["linear"], errors["boosted trees"])
    lower, upper = np.array(model.predict(fresh)["intervals"]).T
    assert 0.88 < ((lower <= fresh.price) & (fresh.price <= upper)).mean() < 0.95
    assert (upper - lower)[fresh.area > 160].mean() > 2 * (upper - lower)[fresh.area < 50].mean()


def test_a_column_that_gives_the_target_away_is_pointed_out(models):
    assert "area gives the target away" in (models / "sizes.log").read_text()
    assert "away" not in (models / "homes.log").read_text()


def test_a_much_worse_retrain_is_not_published(models, tmp_path):
    shutil.copytree(models / "homes", tmp_path / "homes")
    frame = homes(60, seed=4)
    frame.to_csv(tmp_path / "few.csv", index=False)
    done = command(
        "train", tmp_path / "few.csv", "--target", "price", "--name", "homes", "--models", tmp_path, ok=False
    )
    assert "over 20% worse" in done.stderr
    assert not (tmp_path / "homes" / "2").exists()


def test_placeholders_do_not_ruin_a_model(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"x": random.normal(size=800).round(4)})
    frame["y"] = 100 + 10 * frame.x + random.normal(0, 0.1, 800)
    frame.loc[:4, "x"], frame.loc[5:9, "y"] = 999999999, -99999999
    frame.to_csv(tmp_path / "t.csv", index=False)
    told = command("train", tmp_path / "t.csv", "--target", "y", "--name", "t", "--models", tmp_path).stderr
    assert ("x has extreme values" in told, "extreme targets" in told) == (True, True)
    assert noskew.load("t", tmp_path).predict([[-1], [0.01], [1]])["predictions"] == pytest.approx(
        [90, 100.1, 110], abs=0.3
    )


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
        "digits", "--data", tmp_path, "--models", tmp_path, "--pixels", "signed", "--epochs", "6", "--only", "digits"
    )
    assert done.returncode == 0, done.stderr
    served = noskew.load("digits", tmp_path).predict(pixels)
    expected = keras.saving.load_model(tmp_path / "digits/1/model.keras")(pixels[..., None] / 127.5 - 1)
    np.testing.assert_allclose(served["probabilities"], expected, atol=1e-4)
    assert np.equal(served["predictions"], labels).mean() > 0.8


def test_the_car_recipe_says_where_its_data_is():
    done = recipe("car-price")
    assert (done.returncode, "kaggle.com" in done.stderr, "Traceback" in done.stderr) == (1, True, False)


@real_data
@pytest.mark.parametrize(
    ("name", "file"), [("car-price", "train.csv"), ("boston", "BostonHousing.csv"), ("auto-mpg", "auto-mpg.csv")]
)
def test_the_cards_report_what_is_served(name, file):
    frame, model = pd.read_csv(DATA / name / file, na_values="?"), noskew.load(name, SHIPPED)
    test = frame.iloc[np.random.RandomState(113).permutation(len(frame))[int(0.8 * len(frame)) :]]
    truth = test[model.card["target"].replace("_", " ")]
    assert np.abs(model.predict(test)["predictions"] - truth).mean() == pytest.approx(
        model.card["metrics"]["mae"], rel=1e-5
    )
    errors = model.card["comparison"]["cross-validated MAE"]
    assert errors["network"] == min(errors.values())


@real_data
def test_a_recipe_gives_the_shipped_model(tmp_path):
    assert recipe("auto-mpg", "--data", DATA / "auto-mpg" / "auto-mpg.csv", "--models", tmp_path).returncode == 0
    again, shipped = (registry.load(root, "auto-mpg", 1).manifest for root in (tmp_path, SHIPPED))
    assert (again.features, len(again.inputs)) == (shipped.features, 9)
    assert again.metrics["mae"] == pytest.approx(shipped.metrics["mae"], rel=0.05)  # other processors round differently
