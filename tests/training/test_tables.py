"""What training makes of a user's file, before any network is fitted."""

import shlex

import numpy as np
import pandas as pd
import pytest

from linear_models import linear_trainer
from noskew import registry
from noskew.cli.main import main
from noskew.errors import NoskewError
from noskew.tables.options import ReadOptions
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions
from support import DATA, homes, noskew, real_data


@pytest.fixture
def read(tmp_path):
    def read(content, live=None, target="price", reading=None, **options):
        path = tmp_path / "table"
        if callable(content):
            content(path)
        else:
            path.write_bytes(
                content if isinstance(content, bytes) else content.to_csv(index=False).encode()
            )
        return read_dataset(
            path, TrainOptions(target, **options), ReadOptions(**reading or {}), live
        )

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
        town=[
            f" {town.upper()} " if n % 3 == 1 and n > 9 else town
            for n, town in enumerate(frame.town)
        ]
    )
    lines = (
        frame.rename(columns=lambda name: f" {name} ").to_csv(index=False, na_rep="?").splitlines()
    )
    return "\n".join(["Homes sold, by price", "", *lines[:50], "", ",,,", *lines[50:], ""]).encode()


FRAME = homes(300)
SAVED = {
    "semicolons": FRAME.to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n", na_rep="NA"
    ).encode("cp1252"),
    "tabs": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "BOM and index": FRAME.to_csv().encode("utf-8-sig"),
    "untidy": untidy(FRAME),
    "with a total": pd.concat(
        [FRAME, pd.DataFrame([{"town": "Total", "price": FRAME.price.sum()}])]
    )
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
    assert (found.truth.tolist(), found.test.tolist()) == (
        clean.truth.tolist(),
        clean.test.tolist(),
    )


def test_each_decision_is_told_with_its_reason(read, capsys):
    found = read(FRAME.assign(price=FRAME.price.mask(FRAME.index < 3)))
    assert (list(found.frame), found.categorical) == (
        ["area", "rooms", "age", "town", "plot", "garage", "sold"],
        ["town", "plot", "garage"],
    )
    assert (set(found.frame["plot"]), "None" in set(found.frame.garage)) == (
        {"007", "7", "012"},
        True,
    )
    told = capsys.readouterr().err
    for decision in (
        "3 rows are left out",
        "id: left out (it is an identifier",
        "sold: dates; from 2020-01-01",
        "remarks: left out (it has 297 different values in 297 rows, like an identifier",
        "country: left out (it is constant",
        "filled with the median",
        "'other' bucket",
    ):
        assert decision in told


@pytest.mark.parametrize(
    ("target", "classes"),
    [("rooms", []), ("garage", ["Double", "None", "Single"]), ("big", [0, 1])],
)
def test_the_task_follows_the_target(read, target, classes):
    assert read(FRAME.assign(big=(FRAME.area > 99).astype(int)), target=target).classes == classes


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["TRUE", "false", "True"], "[False, True]"),
        (["yes", "no"], "['no', 'yes']"),
        ([1, 0], "[0, 1]"),
    ],
)
def test_only_true_and_false_become_booleans(read, cells, classes):
    assert str(read(with_cells(sold=cells), target="sold").classes) == classes


@pytest.mark.parametrize(
    ("cells", "options", "is_hinted"),
    [
        ([1, 2, 3, 7], {}, True),
        ([1, 2, 3, 7], {"task": "regression"}, False),
        ([1, 2.5, 3], {}, False),
    ],
)
def test_a_few_whole_numbers_may_be_classes(read, capsys, cells, options, is_hinted):
    assert not read(with_cells(price=cells), **options).classes
    assert ("--task classification" in capsys.readouterr().err) == is_hinted


def test_the_record_id_is_never_a_field(read):
    frame = with_cells(_id=[1, 2, 5])
    assert "_id" in read(frame).ignored
    with pytest.raises(NoskewError, match="never a field"):
        read(frame, numeric=["_id"])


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
        (
            b"x,price\n" + b'"1,234",5\n"2,345",6\n7,8\n' * 20,
            {},
            "line 2: '1,234' in column 'x' is ambiguous",
        ),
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
    before = read(FRAME, time="none")
    copies = FRAME.assign(id=FRAME.id + 1000)
    after = read(pd.concat([FRAME, copies, homes(500, seed=1)]).iloc[:, ::-1], time="none")
    assert after.test[after.test < 600].tolist() == [*before.test, *(before.test + 300)]


def test_codes_that_look_like_numbers_stay_apart(read):
    codes = {
        "version": ["3.1", "3.10", "4"],
        "store": ["12345678901234567", "12345678901234568", "5"],
    }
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
    assert list(read(grown.iloc[:, ::-1], live).frame) == [
        feature.name for feature in live.features
    ]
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


def with_cells(**columns):
    """FRAME, with columns that repeat the given cells."""
    return FRAME.assign(**{name: np.resize(cells, len(FRAME)) for name, cells in columns.items()})


def test_spellings_stay_apart_where_each_is_common_and_a_merge_is_told(read, capsys):
    frame = with_cells(
        gene=["AA", "Aa", "aa"], letter=list("AaBb"), city=["Paris"] * 49 + ["PARIS", "Rome"]
    )
    found = read(frame, target="letter")
    assert (found.classes, set(found.frame.gene)) == (["A", "a", "B", "b"], {"AA", "Aa", "aa"})
    assert set(found.frame.city) == {"Paris", "Rome"}
    assert "'PARIS' merged into 'Paris'" in capsys.readouterr().err


def test_na_is_a_class_only_among_codes(read):
    frame = with_cells(region=["EU", "NA", "APAC"], answer=["YES", "NO", "NA", "NO"])
    assert read(frame, target="region").classes == ["APAC", "EU", "NA"]
    assert read(frame, target="answer").classes == ["NO", "YES"]


def test_padded_numbers_are_numbers_and_postcodes_are_codes(read):
    ages = [f"{age:02}" for age in range(5, 90)]
    frame = with_cells(years=ages, score=ages[::2], area=[f"{1000 * n:05}" for n in range(1, 14)])
    found = read(frame, target="score")
    assert (found.classes, found.frame.years.min()) == ([], 5)
    assert "01000" in set(found.frame.area)


def test_true_and_one_are_one_level(read):
    found = read(with_cells(lift=["TRUE", "FALSE", "1", "0", "true"]))
    assert found.frame.lift[:5].tolist() == ["TRUE", "FALSE", "TRUE", "FALSE", "TRUE"]


def test_long_class_labels_keep_their_digits(read):
    labels = ["12345678901234567", "12345678901234568", "12345678901234569"]
    assert read(with_cells(label=labels), target="label").classes == labels


def test_placeholders_among_numbers_are_missing_values(read, capsys):
    frame = FRAME.astype(object)
    frame.loc[[3, 4], "area"], frame.loc[5, "price"] = ["-", "#DIV/0!"], "-"
    found = read(frame)
    assert (found.frame.area.isna().sum(), len(found.truth)) == (2, 299)
    assert "missing values include '-', '#DIV/0!'" in capsys.readouterr().err


def test_one_run_names_all_problems_and_its_advice_works(read, capsys):
    frame = FRAME.astype(object).rename(columns={"rooms": "room's count"})
    frame.loc[10:14, "price"] = "Ask For Price"
    frame.loc[20, "area"], frame.loc[30, "room's count"], frame.loc[40, "price"] = (
        "big",
        "9%",
        "12o",
    )
    with pytest.raises(NoskewError, match=r"(?s)3 problems.*line 42.*line 22.*line 32") as refusal:
        read(frame)
    assert "5 rows are left out" in capsys.readouterr().err
    advice = shlex.split(str(refusal.value).rpartition("add: ")[2])
    assert set(advice[::2]) == {"--numeric"}
    found = read(frame, numeric=advice[1::2])
    assert (len(found.truth), found.missing_words) == (
        294,
        {"area": ["big"], "room's count": ["9%"]},
    )


def test_misfit_rows_are_named_beside_the_other_problems(read):
    lines = FRAME.to_csv(index=False).splitlines()
    lines[5] += ","
    lines[9] = "1," + lines[9]
    with pytest.raises(NoskewError, match=r"(?s)line 6 has.*line 10 has.*no column 'nope'"):
        read("\n".join(lines).encode(), drop=["nope"])


def test_one_mistyped_price_never_divides_the_others(read, models):
    frame = FRAME.assign(price=[f"{340_000 + row:,}" for row in range(300)])
    frame.loc[200, "price"] = "98,00"
    for live in (None, registry.load(models, "homes", 1).manifest):
        with pytest.raises(NoskewError, match="line 202: '98,00'"):
            read(frame, live)
    assert read(frame, numeric=["price"]).truth.min() == 340_000


def test_numeric_does_not_settle_an_ambiguous_column(read):
    frame = pd.DataFrame(
        {"km": [f"{1000 + row:,}" for row in range(0, 500, 5)], "price": range(100)}
    )
    with pytest.raises(NoskewError, match="--decimal"):
        read(frame, numeric=["km"])
    assert read(frame, reading={"decimal": "."}).frame.km[0] == 1000


def test_what_numeric_made_a_missing_value_is_one_in_scoring_and_retraining(read, tmp_path):
    frame = FRAME[["area", "rooms", "price"]].astype(object)
    frame.loc[[7, 8], "area"] = "On request"
    frame.to_csv(path := tmp_path / "homes.csv", index=False, sep=" ", header=False)
    options = "--columns", "area,rooms,price", "--models", tmp_path
    command = ["train", path, "--target", "price", "--name", "m", "--numeric", "area", *options]
    with linear_trainer(), pytest.raises(SystemExit, match=r"^(None|0)?$"):
        main(list(map(str, command)))
    assert noskew("predict", "m", path, *options).stdout.count("imputed") == 2
    live = registry.load(tmp_path, "m", 1)
    assert live.answer([{"area": "on request", "rooms": 3}]).warnings[0].code == "imputed"
    with pytest.raises(NoskewError, match="'soon'"):
        live.answer([{"area": "soon", "rooms": 3}])
    assert read(frame, live.manifest).frame.area.isna().sum() == 2


@real_data
def test_raw_car_listings_need_one_option(read):
    content = (DATA / "practice-tables" / "quikr_car.csv").read_bytes()
    with pytest.raises(NoskewError, match="--numeric year"):
        read(content, target="Price")
    assert read(content, target="Price", numeric=["year"]).truth[:2].tolist() == [80_000, 425_000]


def test_a_total_is_left_out_with_the_average_below_it(read):
    frame = homes(100)[["town", "area", "price"]]
    summary = [["Total", frame.area.sum(), frame.price.sum()], ["Average", 110, frame.price.mean()]]
    dataset = read(pd.concat([frame, pd.DataFrame(summary, columns=frame.columns)]))
    assert dataset.truth.tolist() == frame.price.tolist()


def test_numeric_also_remembers_the_words_of_rows_without_a_target(read):
    frame = homes(100)[["area", "price"]].astype(object)
    frame.loc[3, "area"] = "large"
    frame.loc[4] = ["sold", None]
    assert read(frame, numeric=["area"]).missing_words == {"area": ["large", "sold"]}
