"""The scores, the threshold, the baselines and the report."""

import csv
import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression

from linear_models import train_linear
from noskew.artifact.manifest import Manifest
from noskew.errors import NoskewError
from noskew.predictor.answers import Answers, Labels
from noskew.training import baselines, evaluation, report
from noskew.training.baselines import Baselines
from noskew.training.data.dataset import Dataset
from noskew.training.objective import Objective
from noskew.training.relevance import strongest_features
from noskew.training.table.threshold import decide_threshold
from support import Server
from support import noskew as command

RANDOM = np.random.default_rng(0)
RISK = RANDOM.beta(0.5, 9, 5000)
IS_ILL = RANDOM.random(5000) < RISK
WEIGHTS = RANDOM.uniform(1, 9, 5000)
PATIENTS = pd.DataFrame({"x": np.log(RISK / (1 - RISK)), "z": WEIGHTS, "y": IS_ILL})


def answers_of(outputs, classes=(), **decision):
    manifest = Manifest("classification", "y", [], classes=list(classes), **decision)
    return Answers(outputs, None, Labels(manifest), outputs, [], [])


def test_two_classes_are_scored_at_the_threshold():
    answers = answers_of(np.c_[1 - RISK, RISK], "ab", positive="b", threshold=0.1)
    expected = {
        "auc": (metrics.roc_auc_score, RISK),
        "average_precision": (metrics.average_precision_score, RISK),
        "log_loss": (metrics.log_loss, RISK),
        "precision": (metrics.precision_score, RISK >= 0.1),
        "recall": (metrics.recall_score, RISK >= 0.1),
        "accuracy": (metrics.accuracy_score, RISK >= 0.1),
    }
    found = evaluation.metrics(IS_ILL.astype(int), answers, WEIGHTS)
    assert list(found) == [*expected, "calibration_error"]
    for name, (score, answered) in expected.items():
        assert found[name] == pytest.approx(score(IS_ILL, answered, sample_weight=WEIGHTS))


def test_a_score_that_the_rows_do_not_have_is_left_out():
    found = evaluation.metrics(np.zeros(3, int), answers_of(np.array([[0.9, 0.1]] * 3), "ab"))
    assert list(found) == ["log_loss", "precision", "accuracy", "calibration_error"]


def test_more_classes_get_a_recall_each():
    found = evaluation.metrics(np.array([0, 0, 1, 2]), answers_of(np.eye(4)[[0, 1, 1, 1]], "abcd"))
    assert evaluation.recalls(found) == {"a": 0.5, "b": 1, "c": 0}


def test_a_regression_has_weighted_totals_and_errors():
    found = evaluation.metrics(np.array([0, 10]), answers_of(np.c_[[1, 7]]), np.array([3, 1]))
    assert found == pytest.approx(
        {
            "rmse": 3**0.5,
            "mae": 1.5,
            "r2": 0.84,
            "predicted_total": 10,
            "actual_total": 10,
            "mse": 3,
        }
    )


def threshold_of(truth, risk, positive="b"):
    train, test = np.split(np.arange(5000), [4000])
    dataset = Dataset(None, "y", truth.astype(int), train, test, classes="ab", positive=positive)
    return decide_threshold(dataset, np.c_[1 - risk, risk])[0]


def test_the_threshold_is_nearly_the_best_and_owes_nothing_to_the_test_rows():
    threshold = threshold_of(IS_ILL, RISK)
    best = max(metrics.f1_score(IS_ILL, level <= RISK) for level in np.linspace(0.02, 0.5, 25))
    assert metrics.f1_score(IS_ILL, threshold <= RISK) > 0.95 * best
    assert threshold_of(np.r_[IS_ILL[:4000], [True] * 1000], RISK) == threshold
    assert threshold_of(IS_ILL, RISK, positive="a") == pytest.approx(1 - threshold)
    assert threshold_of(np.quantile(RISK, 0.75) < RISK, RISK) is None


@pytest.mark.parametrize(
    ("target", "options", "cause"),
    [
        (IS_ILL, {"positive": "maybe"}, "'maybe' is not a class; there are false, true"),
        *((IS_ILL, {"threshold": bad}, "between 0 and 1") for bad in (0.0, 1, 20.0, np.nan, "low")),
        (RISK, {"threshold": 0.2}, "for two classes"),
        (np.resize(list("abc"), 5000), {"positive": "a"}, "has 3 classes"),
    ],
    ids=range(8),
)
def test_a_bad_positive_class_or_threshold_is_refused(tmp_path, target, options, cause):
    with pytest.raises(NoskewError, match=cause):
        train_linear(PATIENTS.assign(y=target).head(200), tmp_path, **options)


@pytest.fixture(scope="module")
def rare(tmp_path_factory):
    root = tmp_path_factory.mktemp("rare")
    return root, train_linear(PATIENTS.head(2000), root, seconds=60)


def test_a_rare_class_is_found_and_the_card_and_report_say_how(rare):
    root, model = rare
    card = model.card
    assert (card["positive"], card["metrics"]["recall"] > 0.2) == (True, True)
    assert f"from a probability of {card['threshold']}" in card["notes"][0]
    commonest = {
        title: row["always the commonest class"] for title, row in card["comparison"].items()
    }
    assert (commonest["test AUC"], commonest["test recall"]) == (0.5, 0)
    assert commonest["cross-validated log loss"] == pytest.approx(0.2, abs=0.03)
    page = (root / "m" / "1" / "report.html").read_text()
    assert 'alt="Precision and recall against the threshold"' in page
    assert 'alt="Calibration"' in page


def test_every_route_answers_by_the_threshold(rare, tmp_path):
    root, model = rare
    rows = PATIENTS[["x", "z"]].head(200)
    probabilities = np.array(model.predict(rows)["probabilities"])
    expected = (probabilities[:, 1] >= model.card["threshold"]).tolist()
    texts = [str(each).lower() for each in expected]
    unlikely = np.flatnonzero(expected & (probabilities[:, 1] < 0.5))[0]
    assert model.predict(rows)["predictions"] == expected
    assert model.explain(rows.iloc[unlikely])["class"] is True
    with Server(root) as server:
        reply = server.answer("m", rows.to_dict("records"))
        assert reply["predictions"] == expected
        assert reply["confidences"][unlikely] == probabilities[unlikely, 1]
        reply = server.post("/v1/models/m:predict", json={"instances": rows.values.tolist()})
        assert reply.json()["predictions"] == probabilities.tolist()
        inputs = [
            {"name": name, "datatype": "FP64", "shape": [200], "data": rows[name].tolist()}
            for name in rows
        ]
        reply = server.post("/v2/models/m/infer", json={"inputs": inputs})
        assert reply.json()["outputs"][0]["data"] == texts
        headers = {"content-type": "text/csv", "accept": "text/csv"}
        reply = server.post("/models/m/predict", content=rows.to_csv(index=False), headers=headers)
    scored = list(csv.DictReader(io.StringIO(reply.text)))
    assert [row["prediction"] for row in scored] == texts
    assert [float(row["probability_true"]) for row in scored] == probabilities[:, 1].tolist()


@pytest.mark.parametrize(
    ("suffix", "read"),
    [
        ("csv", pd.read_csv),
        ("xlsx", partial(pd.read_excel, engine="openpyxl")),
        ("parquet", pd.read_parquet),
    ],
)
def test_a_scored_file_ends_with_the_probabilities_and_can_be_scored_again(
    rare, tmp_path, suffix, read
):
    root, model = rare
    (tmp_path / "0.csv").write_text("x,z,input_error\n-1.5,2,a\n,2,b\n-5,2,c\n")
    for source, output in [("0.csv", f"1.{suffix}"), (f"1.{suffix}", f"2.{suffix}")]:
        command("predict", "m", source, "-o", output, "--models", root, cwd=tmp_path, ok=False)
    once, twice = (read(tmp_path / f"{number}.{suffix}") for number in (1, 2))
    added = [
        "prediction",
        "confidence",
        "warnings",
        "error",
        "probability_false",
        "probability_true",
    ]
    assert list(once) == ["x", "z", "input_error", *added]
    expected = model.predict([[-1.5, 2], [-5, 2]])
    np.testing.assert_allclose(once.iloc[[0, 2], -2:], expected["probabilities"], rtol=1e-12)
    assert once.prediction[[0, 2]].tolist() == expected["predictions"] == [True, False]
    assert once.iloc[1, -2:].isna().all()
    pd.testing.assert_frame_equal(twice[added], once[added])
    assert {"input_error", "input_input_error", "input_probability_true"} < set(twice)


def test_a_regression_prints_its_totals_and_is_compared_by_rmse(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(report, "page", lambda *_: "")
    card = train_linear(PATIENTS.assign(y=RISK), tmp_path).card
    assert list(card["comparison"]) == ["test RMSE", "test MAE"]
    assert list(card["comparison"]["test RMSE"]) == [
        "network",
        "linear",
        "boosted trees",
        "constant",
    ]
    assert f"actual {card['metrics']['actual_total']:.5g}" in capsys.readouterr().err
    assert "grew for 3 of 100 rounds" in card["notes"][0]


def test_the_linear_baseline_bears_collinear_float32_inputs():
    random = np.random.default_rng(0)
    one_hot = np.eye(40)[random.integers(40, size=600)]
    inputs = ((one_hot - one_hot.mean(axis=0)) / one_hot.std(axis=0)).astype(np.float32)
    truth = one_hot @ random.normal(5e5, 1e5, 40) + random.normal(0, 1e4, 600)
    found = Baselines(Objective("squared error"), 0, 0).outputs(inputs, truth, None, inputs)
    expected = LinearRegression().fit(one_hot, truth).predict(one_hot)
    np.testing.assert_allclose(found["linear"][:, 0], expected, rtol=0.01)


@pytest.mark.parametrize(
    ("objective", "expected"),
    [
        (Objective("squared error"), np.exp(0.5)),
        (Objective("Tweedie deviance"), np.exp(0.5)),
        (Objective("absolute error"), 1),
        (Objective("absolute error", offset=0.1), 1),
    ],
)
def test_the_baselines_predict_the_mean_or_the_median_as_the_network_does(objective, expected):
    random = np.random.default_rng(0)
    inputs = random.integers(2, size=(4000, 1))
    truth = random.lognormal(size=4000) * 1000 * 5 ** inputs[:, 0]
    for outputs in Baselines(objective, 0).outputs(inputs, truth, None, np.c_[[0, 1]]).values():
        assert outputs[:, 0] == pytest.approx([1000 * expected, 5000 * expected], rel=0.1)


def test_the_baselines_take_weights():
    inputs = np.random.default_rng(0).uniform(size=(1000, 1))
    is_heavy = np.arange(1000) % 2
    truth = 10 * inputs[:, 0] + 10 * is_heavy
    fitter = Baselines(Objective("squared error"), 0)
    for outputs in fitter.outputs(inputs, truth, 1 + 8 * is_heavy, inputs).values():
        assert np.abs(outputs - (10 * inputs + 9)).mean() < 0.7


def test_the_trees_stop_in_time(monkeypatch):
    """On a clock that gains a second with every tree."""
    rounds = [0]
    fit = baselines.HistGradientBoostingRegressor.fit

    def counted(trees, *data):
        rounds.append(fit(trees, *data).n_iter_)

    monkeypatch.setattr(baselines.HistGradientBoostingRegressor, "fit", counted)
    monkeypatch.setattr(baselines, "monotonic", lambda: rounds[-1])
    fitter = Baselines(Objective("squared error"), 0, seconds=40)
    fitter.outputs(WEIGHTS[:200, None], RISK[:200], None, WEIGHTS[:9, None])
    assert 20 < fitter.fewest_rounds == rounds[-1] <= 40


def test_the_strongest_features_are_those_that_matter_on_held_out_rows():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(800, 7))).add_prefix("noise")
    frame["km"], frame["condition"] = random.normal(size=800), random.integers(10, size=800)
    truth = 12 * frame.km + 0.6 * frame.condition + random.normal(0, 4, 800)
    assert strongest_features(frame, truth.to_numpy(), False) == ["km", "condition"]
