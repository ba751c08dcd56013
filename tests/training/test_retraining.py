"""Which retrains are published, and what they keep of the live version."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from linear_models import train_linear
from noskew import registry
from noskew.errors import InvalidInput, NoskewError
from noskew.training import report
from noskew.training.table import assessment, held_out


@pytest.fixture
def train(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "page", lambda *_: "")
    monkeypatch.setattr(assessment, "compare_with_baselines", lambda *_: ({}, []))
    return lambda frame, **options: train_linear(frame, tmp_path, **options)


def prices(count=600, seed=0, noise_columns=0, noise=10):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, noise_columns))).add_prefix("noise")
    frame["area"], frame["age"] = random.uniform(20, 100, (2, count))
    frame["city"] = random.choice(["Oslo", "Rome", "Bern"], count)
    mean = 100 + 2 * frame.area - frame.age + 20 * (frame.city == "Oslo")
    return frame.assign(y=mean + random.normal(0, noise, count))


def patients(count=4000, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"age": random.uniform(0, 90, count), "sugar": random.normal(size=count)})
    risk = 1 / (1 + np.exp(7 - frame.age / 15 - frame.sugar / 2))
    return frame.assign(y=np.where(random.random(count) < risk, "ill", "well"))


def shuffled(frame, column):
    return frame.assign(**{column: np.random.default_rng(1).permutation(frame[column])})


WIDE = prices(150, noise_columns=50)  # a model fits its own rows far better than new ones
HONEST = {
    "the same file": (WIDE, WIDE),
    "reordered": (WIDE, WIDE.iloc[::-1, ::-1]),
    "grown": (WIDE, pd.concat([WIDE, prices(20, seed=1, noise_columns=50)])),
    "grown from a few rows": (WIDE.head(75), prices(1000, seed=1, noise_columns=50)),
    "grown by harder rows": (prices(), pd.concat([prices(), prices(seed=1, noise=60)])),
    "other rows": (patients(), patients(seed=1)),
    "a field matters less": (prices(), prices(seed=1).eval("y = y + 0.25 * age")),
    "prices rose": (prices(), prices(seed=1).eval("y = 1.15 * y")),
}


@pytest.mark.parametrize("case", HONEST)
def test_an_honest_retrain_is_published(train, case):
    before, after = HONEST[case]
    train(before)
    assert train(after).version == 2


def test_only_a_sample_is_recorded_and_the_rest_is_not_taken_for_new(train, monkeypatch, capsys):
    monkeypatch.setattr(held_out, "_MOST_ROWS", 60)
    train(WIDE)
    assert train(WIDE).version == 2
    assert "on the same 60 rows" in capsys.readouterr().err


CLAIMS = prices(4000).assign(y=np.random.default_rng(0).poisson(0.05, 4000) * np.pi)
DAMAGED = {
    "a part of the file": (prices(600, 0, 30), prices(600, 0, 30).head(50), "clearly worse than"),
    "a few new rows": (prices(600, 0, 30), prices(50, 1, 30), "clearly worse than"),
    "too few rows to tell": (prices(600, 0, 5), prices(35, 1, 5), "far fewer rows"),
    "a shuffled column": (patients(), shuffled(patients(), "age"), "may be damaged"),
    "a shuffled lesser column": (prices(), shuffled(prices(), "age"), "relies on 'age'"),
    "a lost column": (prices(), prices().assign(age=40), "tells less of the target"),
    "a shuffled target": (patients(), shuffled(patients(), "y"), "may be damaged"),
    "swapped labels": (patients(), patients().replace({"ill": "well", "well": "ill"}), "labels"),
    "a target times five": (prices(), prices().eval("y = 5 * y"), "units"),
    "a column in another unit": (prices(noise=1), prices(noise=1).eval("age = age * 1.2"), "units"),
    "rare claims times five": (CLAIMS, CLAIMS.eval("y = 5 * y"), "predicts a mean of"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_damaged_retrain_needs_force(train, tmp_path, case):
    before, after, cause = DAMAGED[case]
    train(before)
    with pytest.raises(NoskewError, match=f"not published: .*{cause}.*--force"):
        train(after)
    assert not (tmp_path / "m" / "2").exists()
    assert train(after, force=True).version == 2


def test_many_equal_rows_are_one_piece_of_luck():
    errors = np.random.default_rng(0).normal(size=(1000, 1))
    unlucky = errors + 2 * (np.arange(1000) < 300)[:, None]
    scored = held_out.Scored("RMSE", np.zeros(1000), None, 0)
    assert scored.is_worse(unlucky, errors, 0.1)
    assert not scored.is_worse(unlucky, errors, 0.1, clusters=np.arange(1000).clip(299))


def test_a_damaged_retrain_may_be_staged_with_a_warning(train, tmp_path):
    train(prices())
    staged = train(shuffled(prices(), "age"), stage=True)
    assert staged.card["notes"][-1].startswith("warning: live version 1 relies on")
    assert (staged.version, registry.live_version(tmp_path, "m").version) == (2, 1)


def test_a_version_without_held_out_answers_is_compared_too(train, monkeypatch):
    monkeypatch.setattr(held_out, "record", lambda *_: None)
    train(WIDE, name="wide")
    assert train(WIDE, name="wide").version == 2
    with pytest.raises(NoskewError, match="clearly worse"):
        train(prices(75, 1, 50), name="wide")
    train(patients())
    with pytest.raises(NoskewError, match="worse than a constant"):
        train(shuffled(patients(), "age"))


def test_every_request_that_was_answered_still_is(train):
    before = prices().assign(note="x", kind=["a", "b"] * 299 + ["c", "c"]).astype({"age": object})
    before.loc[:5, ["area", "city"]], before.loc[6:8, "age"] = None, "unknown"
    train(before, numeric=["age"])
    after = prices(seed=1).assign(kind=["a", "b", "c"] * 200).query("city != 'Bern'")
    train(after)
    model = train(after)  # which inherits what the one before it inherited
    usual = {"area": 50, "age": 50, "city": "Oslo", "kind": "a"}
    for change, warnings in [
        ({"note": "x"}, []),
        ({"city": "Bern"}, ["unseen_category"]),
        ({"kind": "z"}, ["unseen_category"]),
        ({"city": None}, []),
        ({"area": None}, ["imputed"]),
        ({"age": "unknown"}, ["imputed"]),
    ]:
        reply = model.predict(usual | change)
        assert [each["code"] for each in reply["warnings"]] == warnings
        assert 130 < reply["prediction"] < 200


def test_a_retrain_refuses_what_the_live_version_refused(train):
    train(prices())
    model = train(prices().assign(city=prices().city.str.upper()))
    for change in ({"city": "Atlantis"}, {"area": None}):
        with pytest.raises(InvalidInput):
            model.predict({"area": 50, "age": 50, "city": "Oslo"} | change)


def test_classes_keep_their_order_and_spelling_and_new_ones_are_appended(train):
    def sized(*labels):
        frame = prices()
        return frame.assign(
            y=pd.cut(frame.area, [0, 40, 60, 80, 100], labels=labels, ordered=False)
        )

    assert train(sized("s", "m", "x", "x")).card["classes"] == ["m", "s", "x"]
    model = train(sized("S", "M", "L", "X"))
    assert model.card["classes"] == ["m", "s", "x", "L"]
    records = [{"area": area, "age": 50, "city": "Rome"} for area in (30, 50, 70, 90)]
    assert model.predict(records)["predictions"] == ["s", "m", "L", "x"]
    without_m = sized("s", "m", "L", "x").query("y != 'm'")
    assert train(without_m).card["classes"] == ["m", "s", "x", "L"]
    assert train(without_m, force=True).card["classes"] == ["s", "x", "L"]


def test_true_and_false_stay_text_where_the_live_version_answers_so(train, monkeypatch):
    frame = prices().eval("y = area > 50")
    assert train(frame).predict({"area": 20, "age": 50, "city": "Rome"})["prediction"] is False
    live_version = registry.live_version

    def as_released(root, name):
        live = live_version(root, name)
        live.manifest = replace(live.manifest, classes=["False", "True"], positive=None)
        return live

    monkeypatch.setattr(registry, "live_version", as_released)
    assert train(frame).card["classes"] == ["False", "True"]


def test_a_threshold_that_was_given_is_remembered_and_a_chosen_one_is_chosen_again(train):
    def decision(frame, **options):
        card = train(frame, **options).card
        return card["positive"], card["threshold"]

    chosen = decision(patients())
    assert decision(patients(seed=1)) != chosen
    assert decision(patients(), positive="well", threshold=0.7) == ("well", 0.7)
    assert decision(patients()) == decision(patients(), force=True) == ("well", 0.7)
    assert decision(patients(), positive="ill") == chosen
