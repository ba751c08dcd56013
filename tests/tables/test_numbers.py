"""One decimal mark and one unit for a column, whatever a single cell says."""

import pytest


def table(separator, **columns):
    rows = zip(*columns.values(), strict=True)
    lines = [separator.join(f'"{x}"' if separator in x else x for x in row) for row in rows]
    return "\n".join([separator.join(columns), *lines]) + "\n"


def prices(cells, separator):
    return table(separator, town=["Oslo"] * len(cells), price=cells)


@pytest.mark.parametrize(
    ("cells", "separator", "numbers"),
    [
        (["1,5", "1.234", "1.234,5", "-0,25"], ";", [1.5, 1234, 1234.5, -0.25]),
        (["1.5", "1,234", "$1,234.50", "(3)", "−2", "$-4"], ",", [1.5, 1234, 1234.5, -3, -2, -4]),
        (["1 234", "1\u202f234", "1'234.5", "１２"], ",", [1234, 1234, 1234.5, 12]),
        (["4,25,000", "1,10,000", "80,000"], ",", [425000, 110000, 80000]),
        (["950.000", "1.250.000", "2.000.000"], ",", [950000, 1250000, 2000000]),
        (["1.234", "3504.", ".5", "+1e3", "05"], ",", [1.234, 3504, 0.5, 1000, 5]),
        (["45%", "4.5 %", "0"], ",", [0.45, 0.045, 0]),
        (["?", " ", "-", "#DIV/0!", "..", "NA", "7"], ",", [None] * 6 + [7]),
    ],
)
def test_numbers_are_read_as_written(read, cells, separator, numbers):
    found = read(prices(cells, separator))
    assert (found.numbers["price"], found.refused["price"]) == (numbers, {})


@pytest.mark.parametrize("cell", ["1,2,3", "1.2.3", "1_0", "e5", "12²", "inf", "1 2", "0x1", "$5%"])
def test_what_is_no_number_is_refused(read, cell):
    assert list(read(prices(["1", "2", cell], ",")).refused["price"]) == [cell]


@pytest.mark.parametrize(
    ("cell", "separator"), [("120.500", ";"), ("120.500", "\t"), ("120,500", ",")]
)
def test_an_ambiguous_column_needs_the_range_or_the_option(read, cell, separator):
    text = prices(["900", cell], separator)
    assert f"line 3: '{cell}' in column 'price' is ambiguous" in read(text).doubts
    assert "--decimal ," in read(text, ranges={"price": (0, 300_000)}).doubts
    assert "?decimal=," in read(text, over_http=True).doubts
    assert read(text, ranges={"price": (500, 300_000)}).numbers["price"] == [900, 120500]
    assert read(text, ranges={"price": (50, 1000)}).numbers["price"] == [900, 120.5]
    assert read(text, decimal=cell[3]).numbers["price"] == [900, 120.5]


def test_the_other_columns_settle_it_unless_the_range_disagrees(read):
    assert read(table(";", price=["120.500"], area=["14,5"])).numbers["price"] == [120500]
    text = table(";", price=["120.500"] * 2, area=["14.5"] * 2)
    assert read(text).numbers["price"] == [120.5] * 2
    assert "ambiguous" in read(text, ranges={"price": (50_000, 150_000)}).doubts


@pytest.mark.parametrize("cells", [["12.05.2020", "3.11.21"], ["05.2019", "11.2020"], ["1.", "2."]])
def test_dates_and_ranks_say_nothing_about_the_decimal_mark(read, cells):
    columns = {"price": ["120.500"] * 20, "since": cells * 10}
    assert "'120.500' in column 'price' is ambiguous" in read(table(";", **columns)).doubts
    found = read(table(";", **columns, area=["14,5"] * 20))
    assert set(found.numbers["price"]) == {120500}


def test_evidence_counts_wherever_it_stands(read):
    text = table("\t", price=["78.945"] * 3020, area=["14"] * 3000 + ["14,5"] * 20)
    assert set(read(text).numbers["price"]) == {78945}


@pytest.mark.parametrize("at", [0, 40, 500])
def test_one_odd_cell_changes_no_other_row(read, at):
    cells = ["340,324"] * 500
    cells.insert(at, "98,00")
    alone = read(prices(cells, ","))
    assert (set(alone.numbers["price"]), "ambiguous" in alone.doubts) == ({None}, True)
    for found in (
        read(table(",", price=cells, area=["74.5"] * 501)),
        read(prices(cells, ","), ranges={"price": (30_000, 600_000)}),
        read(prices(cells, ","), decimal="."),
    ):
        assert set(found.numbers["price"]) == {340324, None}
        assert list(found.refused["price"]) == ["98,00"]


@pytest.mark.parametrize("count", [2, 1500])
@pytest.mark.parametrize(("usual", "odd"), [("43", "9%"), ("9%", "43"), ("$33", "¥86")])
def test_a_column_has_one_unit(read, usual, odd, count):
    assert list(read(prices([usual] * count + [odd], ",")).refused["price"]) == [odd]
