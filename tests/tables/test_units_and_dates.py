"""One cell with a unit or a date, in the spellings that people use."""

import pytest

from noskew.tables.dates import iso_text, parse_date
from noskew.tables.units import parse_quantity, unit_key


@pytest.mark.parametrize(
    ("cell", "mark", "value", "unit"),
    [
        ("51,000 mi.", ".", 51000, "mi."),
        ("23.4 kmpl", ".", 23.4, "kmpl"),
        ("8GB", ".", 8, "GB"),
        ("74.5 m²", ".", 74.5, "m²"),
        ("74 m2", ".", 74, "m2"),
        ("90\u00a0000 kr", ",", 90000, "kr"),
        ("R$ 95.561", ",", 95561, "R$"),
        ("7,4 lt", ",", 7.4, "lt"),
        ("Rs. 4,25,000/-", ".", 425000, "Rs."),
        ("CHF 1'250.50", ".", 1250.5, "CHF"),
        ("12.500,- €", ",", 12500, "€"),
        ("−5 °C", ".", -5, "°C"),
        ("-$12", ".", -12, "$"),
        ("5,6 l/100km", ",", 5.6, "l/100km"),
        ("1200 sq. ft.", ".", 1200, "sq. ft."),
        ('15.6"', ".", 15.6, '"'),
        ("$1,200/month", ".", 1200, "$ /month"),
        ("3.5万公里", ".", 3.5, "万公里"),
        ("45%", ".", 0.45, "%"),
        ("1e3 kg", ".", 1000, "kg"),
    ],
)
def test_a_number_and_its_unit(cell, mark, value, unit):
    written = parse_quantity(cell)
    assert (written.values[mark], written.unit) == (value, unit)


@pytest.mark.parametrize(
    "cell",
    ["A4", "V6", "9th", "3+", "10-20 km", "190Nm@ 2000rpm", "3.7L V6", "6-Speed", "5'11\"", "km"],
)
def test_codes_and_ranges_are_no_numbers(cell):
    assert parse_quantity(cell) is None


def test_spellings_of_one_unit_and_units_that_differ():
    for same in (["km", "Km.", "kms", "KM"], ["m²", "m2"], ["sq. ft.", "sqft"], ["GB", "gb"]):
        assert len(set(map(unit_key, same))) == 1
    different = ["mW", "MW", "Mb", "MB", "m", "M", "ms", "m/s", "km", "mi", "$", "R$"]
    assert len(set(map(unit_key, different))) == len(different)


@pytest.mark.parametrize(
    ("cell", "expected", "zone"),
    [
        ("2024-03-25", "2024-03-25", ""),
        ("2024-03-25T08:30:15.5Z", "2024-03-25T08:30:15.500000", "+00:00"),
        ("2024-03-25 08:30:15 -0800", "2024-03-25T08:30:15", "-08:00"),
        ("2024-03-25 08:30:15 UTC", "2024-03-25T08:30:15", "+00:00"),
        ("2024-03-25 08:30:15 +0000 UTC", "2024-03-25T08:30:15", "+00:00"),
        ("2024-W13-1", "2024-03-25", ""),
        ("2024-03-24T24:00", "2024-03-25", ""),
        ("20240325", "2024-03-25", ""),
        ("20240325T083000", "2024-03-25T08:30:00", ""),
        ("20240325083000", "2024-03-25T08:30:00", ""),
        ("2024/3/25 8:30", "2024-03-25T08:30:00", ""),
        ("2024年3月25日", "2024-03-25", ""),
        ("2024-03", "2024-03-01", ""),
        ("25.3.2024", "2024-03-25", ""),
        ("25-03-2024 08.30", "2024-03-25T08:30:00", ""),
        ("3/25/2024 12:05 AM", "2024-03-25T00:05:00", ""),
        ("3/25/2024 12:05:09 p.m.", "2024-03-25T12:05:09", ""),
        ("3/25/99", "1999-03-25", ""),
        ("25-Mar-24", "2024-03-25", ""),
        ("March 25th, 2024 at 5 PM", "2024-03-25T17:00:00", ""),
        ("Mar 2024", "2024-03-01", ""),
        ("25. März 2024", "2024-03-25", ""),
        ("25 de marzo de 2024", "2024-03-25", ""),
        ("Mon, 25 Mar 2024 08:30:00 GMT", "2024-03-25T08:30:00", "+00:00"),
        ("Mon Mar 25 08:30:00 PDT 2024", "2024-03-25T08:30:00", "PDT"),
        ("Mon Mar 25 2024 08:30:00 GMT-0800 (PST)", "2024-03-25T08:30:00", "-08:00"),
        ("25/Mar/2024:08:30:00 +0530", "2024-03-25T08:30:00", "+05:30"),
        ("8:30 pm", "1970-01-01T20:30:00", ""),
    ],
)
def test_a_date_that_shows_its_order(cell, expected, zone):
    written = parse_date(cell)
    assert (set(map(iso_text, written.values.values())), written.zone) == ({expected}, zone)


def test_a_date_that_does_not():
    values = parse_date("03/04/2024").values
    assert {order: iso_text(values[order]) for order in values} == {
        "dmy": "2024-04-03",
        "mdy": "2024-03-04",
    }


@pytest.mark.parametrize(
    "cell",
    [
        *("2024", "1.2.10", "2024-02-30", "31/31/2024", "12345678", "19-Dec", "May", "25:61"),
        *("11.35", "2024-03-25 or later", "2024-03-25 13:00 am", "08:00-09:00", "192.168.1.1", ""),
    ],
)
def test_what_is_no_date(cell):
    assert parse_date(cell) is None
