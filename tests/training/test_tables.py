"""What training makes of a user's file, before any network is fitted."""

import numpy as np
import pandas as pd
import pytest

from noskew import registry
from noskew.errors import NoskewError
from noskew.tables.options import ReadOptions
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions
from support import homes


@pytest.fixture
def read(tmp_path):
    def read(content, live=None, target="price", reading=None, **options):
        path = tmp_path / "table"
        if callable(content):
            content(path)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.to_csv(index=False).encode())
        return read_dataset(path, TrainOptions(target, **options), ReadOptions(**reading or {}), live)

    return read


def workbook(frame, path):
    with path.open("wb") as file, pd.ExcelWriter(file, engine="openpyxl") as book:
        pd.DataFrame({"about": ["cover"]}).to_excel(book, sheet_name="Cover")
        frame.assign(sold=pd.to_datetime(frame.sold)).to_excel(
            book, sheet_name="Data", index=False, startrow=2, startcol=1
        )
        book.sheets["Data"]["A1"] = "Price"


def untidy(frame):
    frame = frame.assign(
        town=[f" {town.upper()} " if n % 3 == 1 and n > 9 else town for n, town in enumerate(frame.town)]
    )
    lines = frame.rename(columns=lambda name: f" {name} ").to_csv(index=False, na_rep="?").splitlines()
    return "\n".join(["Homes sold, by price", "", *lines[:50], "", ",,,", *lines[50:], ""]).encode()


FRAME = homes(300)
SAVED = {
    "semicolons": FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n", na_rep="NA").encode("cp1252"),
    "tabs": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and index": FRAME.to_csv().encode("utf-8-sig"),
    "untidy": untidy(FRAME),
    "with a total": pd.concat([FRAME, pd.DataFrame([{"town": "Total", "price": FRAME.price.sum()}])])
    .to_csv(index=False)
    .encode(),
    "xlsx": lambda path: workbook(FRAME, path),
    "Parquet": FRAME.astype({"area": "float32"}).to_parquet,
    "JSON Lines": FRAME.to_json(orient="records", lines=True).encode(),
}


@pytest.mark.parametrize("saved", SAVED)
def test_a_file_as_people_save_it_is_the_clean_data_set(read, saved):
    clean, found = read(FRAME), read(SAVED[saved])
    pd.testing.assert_frame_equal(found.frame, clean.frame, check_exact=True)
    assert (found.truth.tolist(), found.test.tolist()) == (clean.truth.tolist(), clean.test.tolist())


def test_each_decision_is_told_with_its_reason(read, capsys):
    found = read(FRAME.assign(price=FRAME.price.mask(FRAME.index < 3)))
    assert (list(found.frame), found.categorical) == (
        ["area", "rooms", "age", "town", "plot", "garage"],
        ["town", "plot", "garage"],
    )
    assert (set(found.frame["plot"]), "None" in set(found.frame.garage)) == ({"007", "7", "012"}, True)
    told = capsys.readouterr().err
    for decision in (
        "3 rows are left out",
        "id: left out (it is an identifier",
        "sold: left out (it holds dates",
        "remarks: left out (it is free text",
        "country: left out (it is constant",
        "filled with the median",
        "'other' bucket",
    ):
        assert decision in told


@pytest.mark.parametrize(
    ("target", "classes"), [("rooms", []), ("garage", ["Double", "None", "Single"]), ("big", [0, 1])]
)
def test_the_task_follows_the_target(read, target, classes):
    assert read(FRAME.assign(big=(FRAME.area > 99).astype(int)), target=target).classes == classes


@pytest.mark.parametrize("column", ["area", "rooms", "price"])
def test_a_stray_word_is_named_with_its_line(read, column):
    frame = FRAME.astype({column: object})
    frame.loc[40, column] = "twelve"
    with pytest.raises(NoskewError, match=f"line 42: 'twelve' in column '{column}'"):
        read(frame)
    if column != "price":
        assert read(frame, numeric=[column]).frame[column].isna().sum() == 1


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (FRAME, {"target": "prize"}, "did you mean 'price'"),
        (FRAME, {"drop": ["nope"]}, "no column 'nope'"),
        (FRAME, {"target": "country"}, "constant"),
        (FRAME, {"target": "remarks"}, "too many for classes"),
        (FRAME.head(20), {}, "at least 30"),
        (FRAME[["id", "price"]], {}, "no column is left"),
        (FRAME.rename(columns={"rooms": "area"}), {}, "2 columns named 'area'"),
        (b"x,price\n" + b'"1,234",5\n"2,345",6\n7,8\n' * 20, {}, "line 2: '1,234' in column 'x' is ambiguous"),
        (b"x,price\n1,2\n3,4,5\n", {}, "line 3 has 3 cells"),
        (b'{"price": 1}\n{"price"\n', {}, "line 2 is not JSON"),
        (b"PK\x03\x04 nothing", {}, "workbook is damaged"),
    ],
    ids=range(11),
)
def test_mistakes_are_named(read, content, options, cause):
    with pytest.raises(NoskewError, match=cause):
        read(content, **options)


def test_test_rows_stay_test_rows_and_copies_stay_together(read):
    before = read(FRAME)
    copies = FRAME.assign(id=FRAME.id + 1000)
    after = read(pd.concat([FRAME, copies, homes(500, seed=1)]).iloc[:, ::-1])
    assert after.test[after.test < 600].tolist() == [*before.test, *(before.test + 300)]


def test_codes_that_look_like_numbers_stay_apart(read):
    codes = {"version": ["3.1", "3.10", "4"], "store": ["12345678901234567", "12345678901234568", "5"]}
    frame = FRAME.assign(**{name: values * 100 for name, values in codes.items()})
    found = read(frame, categorical=["store"], target="version", task="classification")
    assert (found.classes, set(found.frame.store)) == (codes["version"], set(codes["store"]))


def test_years_and_model_names_are_features(read):
    frame = FRAME.assign(year=range(1750, 2050), model=["12 Pro 128", "13 Max 256"] * 150)
    assert {"year", "model"} < set(read(frame).frame)


def test_few_combinations_all_reach_training(read):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.choice(list("xyz"), 900), "b": random.integers(4, size=900)})
    found = read(frame.assign(price=frame.b * 2 + (frame.a == "x")))
    assert len(found.frame.iloc[found.train].drop_duplicates()) == 12


def test_a_retrain_keeps_the_live_fields_and_task(read, models):
    live = registry.load(models, "homes", 1).manifest
    grown = FRAME.assign(extra=FRAME.area**2).rename(columns={"area": "Area"})
    assert list(read(grown.iloc[:, ::-1], live).frame) == [feature.name for feature in live.features]
    assert "extra" in read(grown, live, force=True).frame
    for frame, options in [
        (FRAME.drop(columns="rooms"), {}),
        (FRAME, {"drop": ["age"]}),
        (FRAME, {"categorical": ["rooms"]}),
        (FRAME, {"task": "classification"}),
        (FRAME, {"target": "area"}),
    ]:
        with pytest.raises(NoskewError, match=r"not published.*--force"):
            read(frame, live, **options)
