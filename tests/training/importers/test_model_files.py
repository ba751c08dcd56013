"""`noskew import` of pickles and boosters' files, and `noskew.publish`."""

import subprocess
import sys
from collections import UserList
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn.base
import xgboost
from catboost import CatBoostRegressor
from sklearn import preprocessing as steps
from sklearn.cluster import KMeans
from sklearn.compose import _column_transformer, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import noskew
from noskew.cli.main import main
from noskew.errors import InvalidInput, NoskewError
from noskew.preprocessing.columns.records import Records
from noskew.preprocessing.columns.rules import TableRules
from noskew.schema import Schema
from noskew.training.importers.options import ImportOptions
from noskew.training.importers.table_inputs import table_inputs
from support import homes

pytestmark = pytest.mark.filterwarnings("ignore")

FRAME = homes(300).replace({"Ås": "Moss", "Köln": "Bonn"})
ROWS, PRICE = FRAME[["area", "rooms", "age", "town"]], FRAME.price
NUMBERS = ROWS[["area", "rooms"]]
CATEGORIES = ROWS.astype({"town": "category"})
CAT = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(file, *options):
    """The imported model, or the message of the refusal."""
    with pytest.raises(SystemExit) as stopped:
        main(["import", file, "--name", "m", "--models", "models", *options])
    return stopped.value.code or noskew.load("m", "models")


def saved(value, file="m.pkl"):
    joblib.dump(value, file)
    return file


def same(served, expected):
    np.testing.assert_allclose(served, expected, rtol=2e-6, atol=1e-6)


def pipeline():
    columns = make_column_transformer(
        (SimpleImputer(), ["age"]), (steps.OneHotEncoder(), ["town"]), remainder="passthrough"
    )
    return make_pipeline(columns, Ridge()).fit(ROWS, PRICE)


def test_importing_needs_no_tensorflow_and_serving_no_training_library():
    def without(modules, *arguments):
        code = (
            f"import sys; sys.modules.update(dict.fromkeys({modules})); "
            "from noskew.cli.main import main; main()"
        )
        command = [sys.executable, "-c", code, *arguments, "--models", "models"]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    model = pipeline()
    ROWS.assign(price=PRICE).to_csv("rows.csv", index=False)
    others = ["tensorflow", "keras", "tf2onnx", "h5py", "xgboost", "lightgbm", "catboost"]
    without(others, "import", saved(model), "--name", "m", "--check", "rows.csv")
    files = {file.name for file in Path("models/m/1").iterdir()}
    assert files == {"manifest.json", "model.onnx", "report.html"}
    without([*others, "sklearn", "joblib", "pandas"], "predict", "m", "rows.csv", "-o", "out.csv")
    same(pd.read_csv("out.csv").prediction, model.predict(ROWS))


def test_rows_give_ranges_and_truth_gives_scores_and_intervals():
    model = pipeline()
    plain = noskew.publish(model, "m", ROWS, models="models")
    fields = {field["name"]: field for field in plain.card["features"]}
    assert fields["area"]["range"] == [ROWS.area.min(), ROWS.area.max()]
    assert [field["type"] for field in fields.values()][1:] == ["integer", "number", "string"]
    assert [field["nullable"] for field in fields.values()] == [False, False, True, False]
    assert plain.card["metrics"] == {}
    with pytest.raises(InvalidInput, match="not a known category"):
        plain.predict(plain.card["example"] | {"town": "Atlantis"})

    scored = noskew.publish(model, "m", ROWS[::-1], PRICE[::-1], "models")
    assert (scored.version, scored.card["target"]) == (2, "price")
    errors = np.abs(model.predict(ROWS) - PRICE)
    assert scored.card["metrics"]["mae"] == pytest.approx(errors.mean(), rel=1e-5)
    lower, upper = np.array(scored.predict(ROWS)["intervals"]).T
    assert 0.88 < ((lower <= PRICE) & (upper >= PRICE)).mean() < 0.97
    explanation = scored.explain(scored.card["example"] | {"area": ROWS.area.mean() + 10})
    assert explanation["contributions"]["area"] == pytest.approx(10 * model[1].coef_[-2], rel=1e-3)


def test_xgboost_files():
    labels = steps.LabelEncoder().fit(["cheap", "dear"])
    is_dear = (PRICE.median() < PRICE).astype(int)
    model = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=2, n_jobs=1)
    model.fit(CATEGORIES[:200], is_dear[:200], eval_set=[(CATEGORIES[200:], is_dear[200:])])
    model.save_model("m.ubj")
    found = run("m.ubj", "--target", "y", "--encoder", f"y={saved(labels)}").predict(ROWS)
    assert found["classes"] == ["cheap", "dear"]
    same(found["probabilities"], model.predict_proba(CATEGORIES))

    matrix = xgboost.DMatrix(CATEGORIES, PRICE, enable_categorical=True)
    booster = xgboost.train({"nthread": 1}, matrix, 5)
    booster.save_model("m.json")
    same(run("m.json").predict(ROWS)["predictions"], booster.predict(matrix))


def test_xgboost_loses_names_beyond_ascii_and_the_rows_have_them():
    rows = homes(300)[["area", "town"]].astype({"town": "category"})
    model = xgboost.XGBRegressor(n_estimators=5, enable_categorical=True, n_jobs=1).fit(rows, PRICE)
    assert "ASCII. Call noskew.publish" in run(saved(model))
    served = noskew.publish(model, "m", rows, models="models")
    same(served.predict(rows)["predictions"], model.predict(rows))


def test_lightgbm_and_catboost_files():
    settings = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5}
    data = lightgbm.Dataset(CATEGORIES, PRICE)
    booster = lightgbm.train(settings, data, 5)
    booster.save_model("m.txt")
    same(run("m.txt").predict(ROWS)["predictions"], booster.predict(CATEGORIES))

    model = CatBoostRegressor(**CAT).fit(NUMBERS, PRICE)
    model.save_model("m.cbm")
    same(run("m.cbm").predict(NUMBERS)["predictions"], model.predict(NUMBERS))


def test_a_separate_encoder_and_a_scaler_of_some_columns():
    rows = ROWS.drop(columns="age")
    encoder, scaler = steps.LabelEncoder(), steps.MinMaxScaler()
    inputs = rows.assign(town=encoder.fit_transform(rows.town))
    inputs[["area"]] = scaler.fit_transform(inputs[["area"]])
    model = Ridge().fit(inputs, PRICE)
    options = "--scaler", saved(scaler, "s.pkl"), "--encoder", f"town={saved(encoder, 'e.pkl')}"
    same(run(saved(model), *options).predict(rows)["predictions"], model.predict(inputs))


def test_a_model_of_an_array_needs_names():
    model = Ridge().fit(NUMBERS.to_numpy(), PRICE)
    assert "--features" in run(saved(model))
    served = run("m.pkl", "--features", "area,rooms")
    same(served.predict(NUMBERS[["rooms", "area"]])["predictions"], model.predict(NUMBERS))


def test_pickles_of_scikit_learn_1_6(monkeypatch):
    model = pipeline()
    expected = model.predict(ROWS)
    one_against_all = LogisticRegression().fit(NUMBERS, ROWS.rooms % 3)
    with monkeypatch.context() as old:
        columns = type("_RemainderColsList", (UserList,), {})
        columns.__module__ = _column_transformer.__name__
        old.setattr(_column_transformer, columns.__name__, columns, raising=False)
        old.setattr(sklearn.base, "__version__", "1.6.1")
        *remainder, places = model[0].transformers_[-1]
        model[0].transformers_[-1] = (*remainder, columns(places))
        del model[0].named_transformers_["simpleimputer"]._fill_dtype
        one_against_all.multi_class = "ovr"
        saved(model), saved(one_against_all, "ovr.pkl")
    same(run("m.pkl").predict(ROWS)["predictions"], expected)
    assert "other probabilities than 1.6.1" in run("ovr.pkl")


def test_a_networks_encoder_ignores_a_new_level_beside_rare_ones():
    towns = pd.DataFrame({"town": ["Oslo"] * 5 + ["Moss"]})
    encoder = steps.OneHotEncoder(min_frequency=2, handle_unknown="ignore").fit(towns)
    table = table_inputs(ImportOptions("m", scaler=saved(encoder)), {}, 2)
    reader = Records(Schema("regression", "y", table.features, table.inputs))
    batch = reader.records([["Oslo"], ["Moss"], ["Bodø"]])
    prepared = TableRules(reader.schema, reader.types).prepare(batch)
    assert prepared.inputs.tolist() == [[1, 0], [0, 1], [0, 0]]
    assert [(each.rows, each.code) for each in prepared.warnings] == [([2], "unseen_category")]


class Halving(steps.StandardScaler):
    def transform(self, values):
        return values / 2


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(Halving(), Ridge()), "step Halving .* clients then send"),
        (make_pipeline(steps.FunctionTransformer(lambda x: x), Ridge()), "function <lambda>"),
        (make_pipeline(steps.SplineTransformer(), Ridge()), "step SplineTransformer"),
        (CatBoostRegressor(cat_features=["rooms"], **CAT), "cat_features .* OrdinalEncoder"),
        (KMeans(2), "neither a classifier nor a regressor"),
    ],
)
def test_a_step_is_refused_by_name(model, message):
    with pytest.raises(NoskewError, match=message):
        noskew.publish(model.fit(NUMBERS, PRICE), "m", models="models")


def test_files_that_hold_no_usable_model():
    assert "Ridge is not fitted" in run(saved(Ridge()))
    assert "'model', 'scaler'" in run(saved({"model": 1, "scaler": 2}))
    assert "several targets" in run(saved(Ridge().fit(NUMBERS, NUMBERS)))
    Path("own.pkl").write_bytes(b"c__main__\nCleaner\n.")
    assert "your own class or function Cleaner" in run("own.pkl")
