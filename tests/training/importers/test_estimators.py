"""Each kind of model answers every row as its own library does."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, neighbors, neural_network, svm, tree
from sklearn import preprocessing as steps
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier, XGBRegressor

import noskew
from noskew.errors import InvalidInput, NoskewError
from noskew.training.importers.estimators import lightgbm_model, tree_sums

pytestmark = pytest.mark.filterwarnings("ignore")

FEW = {"n_estimators": 8, "random_state": 0}
XGB = FEW | {"n_jobs": 1}
LGBM = XGB | {"verbose": -1, "min_data_per_group": 3, "min_child_samples": 5}
CAT = {"iterations": 8, "verbose": 0, "allow_writing_files": False, "thread_count": 1}
KNOWN = 300  # the rows after these have values between those of training, and new towns


def table():
    random = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "area": random.integers(0, 400, 500) / 10,
            "age": np.where(random.random(500) < 0.1, np.nan, random.integers(0, 9, 500)),
            "town": pd.Series(random.zipf(1.3, 500) % 90).map("T{}".format),
            "plot": pd.Series(random.choice(["flat", "steep"], 500)).mask(random.random(500) < 0.1),
        }
    )
    rows.loc[499, "town"] = "t1"  # to an encoder, this is not T1
    by_town = rows.town.str[1:].astype(int) % 3
    price = 5 + rows.area / 4 + rows.age.fillna(9) + 6 * by_town + random.random(500)
    return rows, price


ROWS, PRICE = table()
TWO, THREE = (PRICE > 20).astype(int), pd.qcut(PRICE, 3, labels=False)
NUMBERS = ROWS[["area", "age"]]
CATEGORIES = ROWS.astype({"town": "category", "plot": "category"})


def prepared(model, scaler=None, encoder=None):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), scaler or steps.StandardScaler()), ["area", "age"]),
        (encoder or steps.OneHotEncoder(handle_unknown="ignore"), ["town", "plot"]),
    )
    return make_pipeline(columns, model)


def check(model, truth, folder, rows=ROWS, given=None):
    """Publishing sees few or no real rows, so its own check cannot stand in for this one."""
    model.fit(rows[:KNOWN], truth[:KNOWN])
    served = noskew.publish(model, "m", given, models=folder)
    found = served.predict(rows)
    expected = np.ravel(model.predict(rows))
    if "classes" not in found:
        np.testing.assert_allclose(found["predictions"], expected, 0, 1e-5 * truth.std())
        return served
    assert found["predictions"] == expected.tolist()
    if hasattr(model, "predict_proba"):
        np.testing.assert_allclose(found["probabilities"], model.predict_proba(rows), 0, 1e-6)
    return served


def name(value):
    return type(value).__name__ if hasattr(value, "fit") else ""


@pytest.mark.parametrize(
    "model",
    [
        linear_model.Ridge(),
        svm.SVR(C=1000),
        neural_network.MLPRegressor(hidden_layer_sizes=(5,), max_iter=5, random_state=0),
        ensemble.GradientBoostingRegressor(**FEW),
        ensemble.BaggingRegressor(max_features=0.7, **FEW),
        XGBRegressor(**XGB),  # to which the sparse matrix's zeros are missing values
        XGBRegressor(booster="dart", objective="count:poisson", rate_drop=0.3, **XGB),
        LGBMRegressor(zero_as_missing=True, objective="tweedie", **LGBM),
        CatBoostRegressor(**CAT),
        TransformedTargetRegressor(linear_model.Ridge(), func=np.log1p, inverse_func=np.expm1),
        TransformedTargetRegressor(linear_model.Ridge(), transformer=steps.PowerTransformer()),
        RandomizedSearchCV(linear_model.Lasso(), {"alpha": [0.01, 1]}, cv=2),
    ],
    ids=name,
)
def test_regressors(model, tmp_path):
    check(prepared(model), PRICE, tmp_path)


@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (linear_model.LogisticRegression(), THREE.map(dict(enumerate("abc")))),
        (svm.LinearSVC(), TWO.astype(bool)),
        (svm.SVC(C=0.05, probability=True, random_state=0), THREE),
        (ensemble.RandomForestClassifier(4, random_state=0), TWO),  # with tied votes
        (ensemble.GradientBoostingClassifier(**FEW), THREE),
        (ensemble.AdaBoostClassifier(**FEW), TWO),
        (CatBoostClassifier(**CAT), TWO.astype(float)),
        (OneVsRestClassifier(XGBClassifier(**XGB)), THREE),
        (FixedThresholdClassifier(linear_model.LogisticRegression(), threshold=0.2), TWO),
        (CalibratedClassifierCV(svm.SVC(), cv=2), THREE),
        (CalibratedClassifierCV(XGBClassifier(**XGB), cv=2, method="isotonic"), TWO),
        (CalibratedClassifierCV(LGBMClassifier(**LGBM), cv=2, method="isotonic"), THREE),
        (ensemble.VotingClassifier([("a", svm.SVC()), ("b", XGBClassifier(**XGB))]), THREE),
        (ensemble.StackingClassifier([("a", svm.SVC()), ("b", XGBClassifier(**XGB))], cv=2), TWO),
    ],
    ids=name,
)
def test_classifiers(model, truth, tmp_path):
    check(prepared(model), truth, tmp_path)


@pytest.mark.parametrize(
    ("scaler", "encoder"),
    [
        (steps.MinMaxScaler(), steps.TargetEncoder()),
        (steps.RobustScaler(), steps.OneHotEncoder(min_frequency=5, handle_unknown="ignore")),
        (
            steps.PowerTransformer(),
            steps.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        ),
        (make_pipeline(steps.PolynomialFeatures(), PCA(3), SelectKBest(k=2)), None),
        (steps.KBinsDiscretizer(), None),
    ],
    ids=name,
)
def test_transformers(scaler, encoder, tmp_path):
    check(prepared(LGBMRegressor(**LGBM), scaler, encoder), PRICE, tmp_path)


@pytest.mark.parametrize(
    "model",
    [
        XGBClassifier(enable_categorical=True, **XGB),
        LGBMClassifier(**LGBM),
        ensemble.HistGradientBoostingClassifier(max_iter=8, min_samples_leaf=3),
    ],
    ids=name,
)
def test_native_categories_and_missing_values(model, tmp_path):
    served = check(model, THREE, tmp_path, CATEGORIES)
    record = {"area": None, "age": 3, "town": "Nowhere", "plot": "flat"}
    unseen, missing = served.predict(record), served.predict(record | {"town": None})
    assert unseen["probabilities"] == missing["probabilities"]
    assert [warning["code"] for warning in unseen["warnings"]] == ["unseen_category"]


def test_a_forest_takes_missing_values_and_a_large_one_answers_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(tree_sums, "_CACHED_NODES", 500)
    check(ensemble.RandomForestRegressor(**FEW), PRICE, tmp_path, NUMBERS)


def test_a_frame_of_float32_is_scaled_in_float32(tmp_path):
    model = make_pipeline(steps.StandardScaler(), XGBRegressor(**XGB))
    rows = NUMBERS.astype(np.float32)
    check(model, PRICE, tmp_path, rows, given=rows[:20])


def test_categories_of_small_integers(tmp_path):
    rows = NUMBERS.assign(age=ROWS.age.fillna(-1).astype(np.int8).astype("category"))
    check(XGBRegressor(enable_categorical=True, **XGB), PRICE, tmp_path, rows)


def test_none_is_a_level_that_an_imputer_of_nan_leaves(tmp_path):
    rows = ROWS.assign(plot=ROWS["plot"].astype(object).where(ROWS["plot"].notna(), None))
    imputer = SimpleImputer(strategy="constant", fill_value="flat")
    encoder = make_pipeline(imputer, steps.OneHotEncoder(handle_unknown="ignore"))
    check(prepared(linear_model.Ridge(), encoder=encoder), PRICE, tmp_path, rows)


def test_a_linear_discriminant_of_two_classes(tmp_path):
    check(LinearDiscriminantAnalysis(), TWO, tmp_path, NUMBERS.fillna(0))


def test_folds_that_know_different_levels(tmp_path):
    check(CalibratedClassifierCV(prepared(linear_model.RidgeClassifier()), cv=3), TWO, tmp_path)


def test_a_column_that_is_both_encoded_and_scaled(tmp_path):
    columns = make_column_transformer(
        (steps.OneHotEncoder(), ["age"]), (SimpleImputer(add_indicator=True), ["age", "area"])
    )
    served = check(make_pipeline(columns, tree.DecisionTreeRegressor()), PRICE, tmp_path)
    assert served.card["ignored"] == ["town", "plot"]
    with pytest.raises(InvalidInput):  # as the encoder does
        served.predict({"area": 1, "age": 2.5})


@pytest.mark.parametrize("exponent", [1, 2])
def test_neighbours(exponent, tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=list("abc"))
    check(neighbors.KNeighborsRegressor(weights="distance", p=exponent), PRICE, tmp_path, rows)


def test_equally_near_neighbours_are_announced(tmp_path, capsys):
    rows = NUMBERS.fillna(0).round(-1)
    model = neighbors.KNeighborsRegressor(algorithm="ball_tree").fit(rows[:KNOWN], PRICE[:KNOWN])
    served = noskew.publish(model, "m", rows + 5, models=tmp_path)
    assert "rows get another answer" in capsys.readouterr().err
    assert "equally near" in served.card["notes"][0]


def test_no_answer_where_a_logarithm_is_undefined(tmp_path):
    logarithm = steps.FunctionTransformer(np.log1p)
    served = check(prepared(ensemble.GradientBoostingRegressor(**FEW), logarithm), PRICE, tmp_path)
    with pytest.raises(InvalidInput, match="outside the training range"):
        served.predict(served.card["example"] | {"area": -5})


def test_made_up_rows_find_thresholds_that_were_rounded(tmp_path, monkeypatch):
    def rounding(conversion, nodes, tensor, width):
        nodes["nodes_values"] = np.float32(nodes["nodes_values"]).tolist()
        return tree_sums.leaf_sums(conversion, nodes, tensor, width)

    monkeypatch.setattr(lightgbm_model, "leaf_sums", rounding)
    model = prepared(LGBMRegressor(**LGBM)).fit(ROWS, PRICE)
    with pytest.raises(NoskewError, match="parity check failed"):
        noskew.publish(model, "m", models=tmp_path)
    assert not (tmp_path / "m").exists()
