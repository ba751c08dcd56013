"""What a regression predicts: its loss, its weights, and which targets are capped."""

import numpy as np
import pandas as pd
import pytest

import noskew
from noskew.errors import NoskewError
from noskew.training.objective import Objective, choose_objective
from noskew.training.table import losses
from noskew.training.table.capping import cap_lone_targets

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.lognormal(size=3000)
INPUTS = RANDOM.normal(size=(3000, 6))


@pytest.mark.parametrize(
    ("truth", "loss"),
    [
        (INPUTS[:, 0] + 9, "squared error"),
        (AMOUNTS - 1, "squared error"),
        (AMOUNTS + 1.7e9, "squared error"),
        (AMOUNTS.round(), "Poisson deviance"),
        (AMOUNTS, "Tweedie deviance"),
        (AMOUNTS * (INPUTS[:, 0] > 1), "Tweedie deviance"),
    ],
    ids=range(6),
)
def test_the_loss_suits_the_target(truth, loss):
    assert choose_objective(truth, "mean") == Objective(loss)
    assert choose_objective(truth, "median").loss == "absolute error"


@pytest.mark.parametrize("name", ["squared error", "Poisson deviance", "Tweedie deviance"])
def test_networks_and_the_blend_share_a_loss_that_is_lowest_at_the_mean(name):
    objective, truth = Objective(name), AMOUNTS * (INPUTS[:, 0] > 1)
    means = []
    for factor in (0.95, 1, 1.05):
        predictions = np.full((len(truth), 1), factor * truth.mean())
        outputs = np.log(predictions) if objective.power else predictions
        of_network = losses.for_objective(objective)(truth[:, None], outputs)
        np.testing.assert_allclose(of_network, objective.row_losses(truth, predictions), atol=1e-9)
        means.append(np.mean(of_network))
    assert np.argmin(means) == 1


@pytest.mark.parametrize(
    ("rows", "value", "is_explained", "is_capped"),
    [
        (49, 5500, True, False),
        (4, 5500, True, False),
        (49, 5500, False, False),
        (2, 5500, False, True),
        (20, 999999, False, True),
    ],
    ids=["explained", "few but explained", "rare but real", "lone", "placeholders"],
)
def test_only_lone_targets_that_no_field_explains_are_capped(rows, value, is_explained, is_capped):
    is_large = np.arange(3000) < rows
    truth = np.where(is_large, value, 30 + INPUTS[:, 0])
    inputs = np.column_stack([INPUTS, is_large & is_explained])
    capped, notes = cap_lone_targets(inputs, truth)
    assert (capped[rows:] == truth[rows:]).all()
    assert capped.max() < 40 if is_capped else (capped == truth).all()
    assert [f"{rows} of 3,000" in note for note in notes] == [True] * is_capped


def test_a_long_tail_is_not_capped():
    truth = np.arange(1, 3001) ** -1.2 * (np.arange(3000) < 2500)
    assert truth.max() > 20 * np.quantile(truth[truth > 0], 0.98)
    assert not cap_lone_targets(INPUTS, truth)[1]


def test_a_target_that_float32_cannot_tell_apart_is_refused(tmp_path):
    frame = pd.DataFrame({"x": INPUTS[:100, 0], "y": 1.7e9 + 600 * INPUTS[:100, 0]})
    with pytest.raises(NoskewError, match=r"steps of 128\. Subtract a start"):
        noskew.train(frame, target="y", name="m", models=tmp_path)


def test_totals_add_up_for_each_kind_of_row_and_a_test_file_is_only_scored(tmp_path):
    """Four kinds of bill, of which only the steady one has its mean for a median."""
    random = np.random.default_rng(0)
    kinds = np.repeat(["steady", "mostly 0", "weighted", "surgery"], [300, 500, 300, 20])
    is_heavy = (kinds == "weighted") & (np.arange(1120) % 3 == 0)
    frame = pd.DataFrame({"kind": kinds, "x": random.normal(size=1120), "w": 1 + 5 * is_heavy})
    frame["bill"] = random.uniform(0.9, 1.1, 1120) * np.select(
        [kinds == "mostly 0", kinds == "surgery", is_heavy],
        [500 * (np.arange(1120) % 50 < 9), 50_000, 90],
        30,
    )
    test = frame.head(50).assign(bill=1000.0)
    test.loc[0, "kind"] = "unheard of"
    model = noskew.train(frame, target="bill", name="m", models=tmp_path, weight="w", test=test)

    means = pd.Series(model.predict(frame)["predictions"]).groupby(kinds).mean().to_dict()
    expected = {"steady": 30, "mostly 0": 90, "weighted": 75, "surgery": 50_000}
    assert means == pytest.approx(expected, rel=0.12)
    card = model.card
    assert (card["predicts"], card["weight"], card["split"]) == ("mean", "w", {"kind": "file"})
    assert [field["name"] for field in card["features"]] == ["kind", "x"]
    assert card["rows"] == {"train": 1120, "test": 49}
    assert card["metrics"]["mae"] == pytest.approx(970, abs=5)
    assert card["interval"]["coverage"] == 0
    assert any("1 of the test rows are refused" in note for note in card["notes"])
