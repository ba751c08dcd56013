"""How a field of dates reads zones and orders, by what training stored."""

from datetime import date, datetime, time

import msgspec
import numpy as np
import pytest

from noskew.preprocessing.columns import date_encoding
from noskew.preprocessing.columns.base import UnusualCell
from noskew.preprocessing.columns.types import column_type
from noskew.schema import Feature
from noskew.tables.dates import iso_text
from noskew.tables.options import ReadOptions


def field(**notation):
    encoding = msgspec.to_builtins(date_encoding.fit(np.array([1e9, 2e9])))
    return column_type(Feature("x", "date", notation=notation, encoding=encoding))


def read(cell, **notation):
    values, errors, warnings = field(**notation).read([cell])
    return errors[0].code if errors else (iso_text(values[0]), *(each.code for each in warnings))


def test_one_zone_in_training_is_the_one_that_times_are_moved_to():
    assert read("2024-03-25T08:00+02:00", zones=["+00:00"]) == ("2024-03-25T06:00:00",)
    assert read("2024-03-25T08:00", zones=["+00:00"]) == ("2024-03-25T08:00:00",)


def test_otherwise_the_wall_clock_counts_and_a_new_zone_gets_a_warning():
    summer = ["+01:00", "+02:00"]
    assert read("2024-07-25T08:00+02:00", zones=summer) == ("2024-07-25T08:00:00",)
    for zones in ([], summer):
        assert read("2024-07-25T08:00Z", zones=zones) == ("2024-07-25T08:00:00", "zone_ignored")


def test_only_a_stored_order_settles_a_day_and_its_month():
    assert read("03/04/2024", order="mdy") == ("2024-03-04",)
    assert read("03/04/2024") == "ambiguous_date"
    assert read("25/04/2024") == ("2024-04-25",)
    assert read("25/04/2024", order="mdy") == "not_a_date"


@pytest.mark.parametrize(
    "cell", [date(2024, 3, 4), datetime(2024, 3, 4), np.datetime64("2024-03-04", "ns"), 20240304]
)
def test_native_and_compact_dates(cell):
    assert read(cell, order="dmy") == ("2024-03-04",)


def test_a_number_is_a_date_only_as_in_training():
    assert read(1709510400) == read(45355) == read(True) == read("08:30") == "not_a_date"
    assert read(1709510400, unix="seconds", zones=["+00:00"]) == ("2024-03-04",)
    assert read(1709510400000, unix="seconds", zones=["+00:00"]) == "not_a_date"


def test_times_of_day():
    assert read(time(8, 30), has_day=False) == read("2024-03-04T08:30", has_day=False)
    assert "hour" in date_encoding.fit(np.array([3600.0, 80_000.0])).names


def test_a_file_is_searched_until_it_shows_its_order():
    minutes = [f"01/02/2024 {minute // 60}:{minute % 60:02}" for minute in range(1440)]
    cells = iter([*minutes * 3, "01/13/2024 0:00"])
    with pytest.raises(UnusualCell, match="'01/13/2024 0:00', and was trained on day, month"):
        field(order="dmy").file_reader(cells, None, ReadOptions())
