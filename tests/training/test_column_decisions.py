"""Which columns are units, dates and text, and how each is read. No network is fitted."""

import uuid

import numpy as np
import pandas as pd
import pytest

from listings import listings
from noskew.errors import NoskewError
from noskew.tables.frame import FrameTable
from noskew.tables.options import ReadOptions
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions

ROWS = 120
AMOUNTS = np.random.default_rng(0).integers(1001, 400_000, ROWS)
DAYS = pd.date_range("2023-01-01 08:30", periods=ROWS, freq="3D")
SECONDS = (DAYS - pd.Timestamp(0)).total_seconds().tolist()


@pytest.fixture
def read(tmp_path):
    def read(cells, target="y", write=None, beside=None, **options):
        frame = pd.DataFrame({"x": cells, "z": np.arange(len(cells)) % 7 + 0.5, **(beside or {})})
        frame["y"] = np.arange(len(cells)) ** 2
        path = tmp_path / "table"
        write(frame, path) if write else frame.to_csv(path, index=False)
        return read_dataset(path, TrainOptions(target, **options), ReadOptions())

    return read


def grouped(mark):
    return [f"{amount:,}".replace(",", mark) for amount in AMOUNTS]


@pytest.mark.parametrize(
    ("cells", "unit", "divisor"),
    [
        ([f"{each} mi." for each in grouped(",")[:-1]] + [f"{AMOUNTS[-1]}"], "mi.", 1),
        ([f"R$ {each}" for each in grouped(".")], "R$", 1),
        ([f"${each}" for each in grouped(".")], "$", 1),
        ([f"{each} zł" for each in grouped(" ")], "zł", 1),
        ([f"{amount / 10} lt".replace(".", ",") for amount in AMOUNTS], "lt", 10),
        ([f"{amount / 1000}kg" for amount in AMOUNTS], "kg", 1000),
        ([f"{x / 1e5} Lakh" if x > 1e5 else f"{x / 1000}K" for x in AMOUNTS], "", 1),
    ],
    ids=range(7),
)
def test_units_in_a_field_and_in_the_target(read, cells, unit, divisor):
    found = read(cells)
    assert found.notations["x"].units == [unit]
    np.testing.assert_allclose(found.frame.x, AMOUNTS / divisor)
    as_target = read(cells, target="x")
    assert (as_target.target_unit, as_target.classes) == (unit, [])
    np.testing.assert_allclose(as_target.truth, AMOUNTS / divisor)


def test_a_small_number_shows_that_points_set_apart_thousands(read):
    found = read(["950 km", *(f"{each} km" for each in grouped("."))])
    assert found.frame.x.tolist() == [950, *AMOUNTS]


def test_one_slip_never_divides_the_others(read, capsys):
    found = read(["98,00 kr", *(f"{each} kr" for each in grouped(","))])
    assert found.frame.x.tolist()[1:] == AMOUNTS.tolist()
    assert "missing values include '98,00 kr'" in capsys.readouterr().err


def test_a_few_cells_do_not_lend_their_unit_to_bare_numbers(read):
    for others in (["12o"], ["34.5 Sq. Meter"] * 30):
        found = read([*AMOUNTS, *others], numeric=["x"])
        assert (found.notations, found.frame.x.isna().sum()) == ({}, len(others))
    assert read([*AMOUNTS[:60], *(f"{x} km" for x in AMOUNTS)]).notations["x"].units == ["km"]


def test_two_units_are_kept_apart_and_stop_a_target(read):
    cells = [
        f"{amount} {'km/kg' if row % 4 == 0 else 'kmpl'}" for row, amount in enumerate(AMOUNTS)
    ]
    found = read(cells)
    assert found.notations["x"].units == ["kmpl", "km/kg"]
    assert found.frame["x[in km/kg]"].tolist() == [1, 0, 0, 0] * (ROWS // 4)
    with pytest.raises(NoskewError, match="is in 'km/kg', and not in 'kmpl'"):
        read(cells, target="x")


@pytest.mark.parametrize(
    "levels",
    [["1st", "2nd", "3rd"], ["1 day", "2 weeks", "3 months"], ["< 1 year", "2 years", "10+ years"]],
)
def test_levels_that_begin_with_a_number_are_categories(read, levels):
    assert read(levels * 40).categorical == ["x"]


def test_a_target_of_a_few_labels_is_classes(read):
    assert read(["3G", "4G", "5G"] * 40, target="x").classes == ["3G", "4G", "5G"]


@pytest.mark.parametrize(
    ("spelling", "order"),
    [
        ("%Y-%m-%dT%H:%M:%S", None),
        ("%d/%m/%Y %H:%M", "dmy"),
        ("%m/%d/%Y %I:%M %p", "mdy"),
        ("%d.%m.%y %H:%M", "dmy"),
        ("%m/%d/%y %H:%M", "mdy"),
        ("%y-%m-%d %H:%M", "ymd"),
        ("%d %b %Y, %H:%M", None),
        ("%Y%m%d%H%M", None),
    ],
)
def test_the_order_is_settled_for_the_whole_column(read, spelling, order):
    found = read(DAYS.strftime(spelling))
    assert (found.frame.x.tolist(), found.notations["x"].notation.get("order")) == (SECONDS, order)


def excel(frame, path):
    with path.open("wb") as file:
        frame.to_excel(file, index=False, engine="openpyxl")


@pytest.mark.parametrize("write", [excel, pd.DataFrame.to_parquet])
def test_native_dates(read, write):
    assert read(DAYS, write=write).frame.x.tolist() == SECONDS


def test_a_frame_keeps_the_wall_clock_of_its_zone():
    frame = pd.DataFrame({"x": DAYS.tz_localize("Europe/Oslo"), "y": AMOUNTS})
    found = read_dataset(FrameTable(frame, ReadOptions()), TrainOptions("y"), ReadOptions())
    assert found.frame.x.tolist() == SECONDS
    assert found.notations["x"].notation["zones"] == ["+01:00", "+02:00"]


def test_numbers_are_dates_only_if_all_are_or_the_name_says_so(read):
    found = read(DAYS.strftime("%Y%m%d"), beside={"sum": AMOUNTS + 2e7, "created_at": SECONDS})
    assert (found.dates, found.frame.created_at.tolist()) == (["x", "created_at"], SECONDS)
    milliseconds = [1000 * each for each in SECONDS]
    assert read(milliseconds).dates == []
    assert read(milliseconds, date=["x"]).frame.x.tolist() == SECONDS


EARLY = [day for day in DAYS if day.day <= 12]


def test_an_order_that_nothing_shows_is_a_stop(read):
    cells = [f"{day:%d/%m/%Y}" for day in EARLY]
    with pytest.raises(NoskewError, match=r"line 3: '04/01/2023'.*day or its month.*--drop x"):
        read(cells)
    by_neighbour = read(cells, beside={"due": DAYS[: len(cells)].strftime("%d/%m/%Y")})
    by_points = read([cell.replace("/", ".") for cell in cells])
    monthly = read(pd.date_range("2020-01", periods=40, freq="MS").strftime("%m/%d/%Y"))
    orders = [each.notations["x"].notation["order"] for each in (by_neighbour, by_points, monthly)]
    assert orders == ["dmy", "dmy", "mdy"]


def test_times_of_day_beside_some_with_a_date(read):
    found = read(["13:15", "3/4/24 1:10", "22:20"] * 40)
    assert found.frame.x[:3].tolist() == [47_700, 4200, 80_400]


def test_what_databases_write_for_no_date_is_a_missing_value(read):
    found = read([*DAYS.astype(str), *["0000-00-00", "0001-01-01", "9999-12-31 00:00"] * 20])
    assert found.frame.x.dropna().tolist() == SECONDS


def test_two_orders_in_one_column_are_a_stop(read):
    with pytest.raises(NoskewError, match="two orders"):
        read([*DAYS[:60].strftime("%d/%m/%Y"), *DAYS[60:].strftime("%m/%d/%Y")])
    swapped = [f"{day:%Y-%d-%m}" if day.day <= 12 else f"{day:%d/%m/%Y}" for day in DAYS]
    with pytest.raises(NoskewError, match="swapped day and month"):
        read(swapped)


def test_names_are_text_and_identifiers_are_left_out(read):
    random = np.random.default_rng(0)
    identifiers = {
        "token": [str(uuid.UUID(bytes=random.bytes(16))) for _ in range(ROWS)],
        "mail": [f"{''.join(random.choice(list('abcdef'), 9))}@example.org" for _ in range(ROWS)],
        "order": [f"Order {amount}" for amount in AMOUNTS],
        "phone": [f"+47 {amount:06} {amount % 97}" for amount in AMOUNTS],
    }
    review = ["".join(random.choice(list("好吃很慢送餐不错"), 12)) for _ in range(ROWS)]
    found = read(listings(ROWS).name, beside={"review": review, **identifiers})
    assert (found.texts, found.ignored) == (["x", "review"], list(identifiers))


def test_options_override_the_decisions(read):
    assert read(["red car", "blue car"] * 60, text=["x"]).texts == ["x"]
    assert read(DAYS[:4].repeat(30), categorical=["x"]).categorical == ["x"]
    with pytest.raises(NoskewError, match="holds no date"):
        read(["red", "blue"] * 60, date=["x"])


def test_a_text_past_the_limit_is_cut_and_told(read, capsys):
    found = read(["word " * 5000, *listings(ROWS).name])
    assert len(found.frame.x[0]) <= 20_000
    assert "1 cells are cut to 20,000 characters" in capsys.readouterr().err
