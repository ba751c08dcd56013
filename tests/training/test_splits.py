"""Which rows test, and the options that say how rows are used. No network is fitted."""

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from listings import listings
from noskew import registry
from noskew.artifact.manifest import Manifest, Split
from noskew.errors import NoskewError
from noskew.schema import Feature
from noskew.tables.frame import FrameTable
from noskew.tables.options import ReadOptions
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions
from support import SHIPPED

DAYS = pd.date_range("2023-01-01", periods=200).strftime("%Y-%m-%d").to_numpy()
SHUFFLED = np.random.default_rng(0).permutation(200)


def table(**columns):
    random = np.random.default_rng(1)
    return pd.DataFrame({"x": random.normal(size=200), "y": random.normal(size=200), **columns})


def read(frame, live=None, target="y", test=None, **options):
    reading = ReadOptions()
    test = None if test is None else FrameTable(test, reading)
    options = TrainOptions(target, test=test, **options)
    return read_dataset(FrameTable(frame, reading), options, reading, live)


@pytest.mark.parametrize(
    ("name", "order", "options"),
    [
        ("when", np.arange(200), {}),
        ("when", np.arange(200)[::-1], {}),
        ("when", np.tile(np.arange(20), 10), {}),
        ("Order Date", SHUFFLED, {}),
        ("when", SHUFFLED, {"time": "When"}),
        ("when", SHUFFLED, {"time": "when", "drop": ["when"]}),
    ],
    ids=["rising", "falling", "by shop", "named", "asked", "dropped"],
)
def test_the_latest_fifth_tests(name, order, options):
    dataset = read(table(**{name: DAYS[order]}), **options)
    assert (dataset.split.kind, dataset.split.time, len(dataset.test)) == ("time", name, 40)
    assert order[dataset.train].max() < order[dataset.test].min()
    assert pd.Series(dataset.groups).groupby(order).nunique().max() == 1


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"date_of_birth": DAYS}, {}),
        ({"DOB": DAYS}, {}),
        ({"expiry date": DAYS}, {}),
        ({"renovated": DAYS[SHUFFLED]}, {}),
        ({"date": DAYS[np.arange(200) // 70]}, {}),
        ({"date": DAYS}, {"time": "none"}),
    ],
    ids=range(6),
)
def test_other_dates_are_not_time(columns, options):
    assert read(table(**columns), **options).split.kind == "random"


def test_a_number_can_be_the_time():
    years = 2015 + SHUFFLED // 40
    assert set(years[read(table(year=years), time="year").test]) == {2019}


def test_a_group_is_on_one_side_and_in_one_fold_and_is_no_input():
    patients = SHUFFLED // 8
    dataset = read(table(patient=patients), group="patient")
    assert len(set(patients[dataset.test])) == 5
    assert not set(patients[dataset.test]) & set(patients[dataset.train])
    assert pd.Series(dataset.groups).groupby(patients).nunique().max() == 1
    assert (list(dataset.frame), dataset.ignored, dataset.entities) == (["x"], ["patient"], {})
    both = read(table(patient=patients, day=DAYS[SHUFFLED]), group="patient", time="day")
    assert set(patients[both.test]) == set(range(20, 25))


def test_entities_are_suspected_by_name_by_code_or_by_what_their_rows_share():
    each = SHUFFLED // 8
    suspects = {
        "patient_id": np.roll(each, 1),
        "c1": [f"K{number}" for number in np.roll(each, 2)],
        "c2": 7 * each,
    }
    frame = table(**suspects, age=each // 2 + 0.5, sex=each % 2, rooms=np.roll(each, 3))
    assert set(read(frame, drop=["patient_id"]).entities) == set(suspects)
    assert not read(frame, group="none").entities


def test_weights_are_no_input_and_rows_of_weight_0_are_left_out():
    dataset = read(table(w=np.arange(200) % 4), weight="w")
    assert (list(dataset.frame), dataset.ignored, dataset.weight_column) == (["x"], ["w"], "w")
    assert dataset.weights.tolist() == [1, 2, 3] * 50


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("-2", r"is negative \(-2\)"), ("", "is missing"), ("a lot", "not a number")],
)
def test_a_bad_weight_is_refused_with_its_line(tmp_path, cell, cause):
    table(w=["1"] * 7 + [cell] + ["2"] * 192).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(NoskewError, match=f"line 9: .*'w'.* {cause}"):
        read_dataset(tmp_path / "t.csv", TrainOptions("y", weight="w"), ReadOptions())


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weight": "y"}, "two options that disagree"),
        ({"weight": "zero"}, "every weight"),
        ({"time": "kind"}, "--time needs dates or numbers"),
        ({"time": "zero"}, "several times"),
        ({"group": "kind"}, "at least 5 different values"),
        ({"group": "knid"}, "did you mean 'kind'"),
        ({"target": "kind", "predict": "mean"}, "for a regression"),
    ],
    ids=range(7),
)
def test_options_that_cannot_hold_are_refused(options, cause):
    with pytest.raises(NoskewError, match=cause):
        read(table(zero=0, kind=["a", "b"] * 100), **options)


def test_a_retrain_keeps_what_the_live_version_was_told():
    frame = table(w=2.0, patient=SHUFFLED // 8, date=DAYS)
    split = Split("group", asked={"group": "patient", "time": "none"})
    live = Manifest("regression", "y", [Feature("x", "number")], split=split, weight="w")
    for force in (False, True):
        kept = read(frame, replace(live, predicts="median"), force=force)
        assert (kept.predicts, kept.weight_column, kept.split.kind) == ("median", "w", "group")
    told = read(frame, replace(live, predicts="median"), predict="mean", group="none", drop=["w"])
    assert (told.predicts, told.weights, told.split.kind) == ("mean", None, "random")
    assert read(frame, live).predicts == read(frame).predicts == "mean"
    released = registry.load(SHIPPED, "car-price", 1).manifest
    assert read(frame, released, force=True).predicts == "median"


def test_a_test_file_is_read_as_the_training_file_and_changes_nothing_else():
    known = listings(300)
    test = known.head(3).assign(listed="03/04/2024", economy=["9 km/kg", "9 km/kg", None])
    alone, dataset = read(known, target="price"), read(known, target="price", test=test)
    pd.testing.assert_frame_equal(dataset.frame, alone.frame)
    assert (dataset.test == alone.test).all()
    joined = dataset.test_file
    assert (joined.split.kind, joined.test.tolist()) == ("file", [300, 301, 302])
    rows = joined.frame.iloc[joined.test]
    assert pd.to_datetime(rows.listed, unit="s").dt.month.tolist() == [4, 4, 4]
    assert rows["economy[in km/kg]"].tolist() == [1, 1, 0]
    assert rows.driven.tolist() == alone.frame.driven[:3].tolist()
    assert joined.truth[300:].tolist() == alone.truth[:3].tolist()
    for bad, cause in [
        (test.drop(columns="fuel"), "no column 'fuel'"),
        (test.assign(driven="5 km"), "row 0: '5 km'"),
    ]:
        with pytest.raises(NoskewError, match=f"--test: .*{cause}"):
            read(known, target="price", test=bad)


def test_a_test_file_has_the_training_files_classes():
    known = table(y=["no", "yes"] * 100)
    assert read(known, test=table(y="YES")).test_file.truth[200:].tolist() == [1] * 200
    with pytest.raises(NoskewError, match="'maybe' is none of the training file's classes"):
        read(known, test=table(y="maybe"))
