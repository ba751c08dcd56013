"""Separators, headers, and the rows that are no data."""

import pytest

from noskew.errors import InvalidInput

HEADER = "area,rooms,price\n"
BODY = "74.5,5,95561\n80.7,1,85944\n168.4,3,170871\n"
NUMBERS = {"area": [74.5, 80.7, 168.4], "rooms": [5, 1, 3], "price": [95561, 85944, 170871]}
R_TABLE = '"area" "rooms" "price"\n"1" 74.5 5 95561\n"2" 80.7 1 85944\n"3" 168.4 3 170871\n'

LAYOUTS = {
    "bars": ((HEADER + BODY).replace(",", " | "), ""),
    "decimal commas": ((HEADER + BODY).replace(",", ";").replace(".", ","), ""),
    "old Mac line ends": ((HEADER + BODY).replace("\n", "\r"), ""),
    "aligned": (" area  rooms  price\n 74.5      5  95561\n 80.7\t1  85944 \n168.4 3 170871\n", ""),
    "R": (R_TABLE, "as R writes it"),
    "R with tabs": (R_TABLE.replace(" ", "\t"), "as R writes it"),
    "R without quotes": (R_TABLE.replace('"', ""), "as R writes it"),
    "NumPy": ("# " + HEADER + BODY, ""),
    "NumPy with spaces": ("# " + (HEADER + BODY).replace(",", " "), ""),
    "a title that names the target": ("Homes by price\nsep=,\n\n" + HEADER + BODY, "above"),
    "many comments": ("# a comment, on price\n" * 90 + HEADER + BODY, "above"),
    "units": (HEADER + "m2,count,EUR\n" + BODY, "units"),
    "a repeated header": (HEADER + BODY.replace("80.7", "\ufeff" + HEADER + "80.7"), "line 3"),
    "a footer": (HEADER + BODY + "\nSource: Smith, 2020\nPrices are rounded\n", "from line 6"),
    "a footer from Excel": (HEADER + BODY + "Source: own survey,,\n,,\n", "from line 5"),
    "units in Russian": (HEADER + "кв.м,шт,руб\n" + BODY, "units"),
    "units in thousands": (HEADER + "-,-,1000 EUR\n" + BODY, "units"),
    "a Chinese footer": (HEADER + BODY + "数据来源：国家统计局,,\n", "from line 5"),
    "a footer in two cells": (HEADER + BODY + "Source:,own survey,\n", "from line 5"),
    "a copyright": (HEADER + BODY + "Copyright 2020 Acme,,\n3 rows\nEND\n", "from line 5"),
    "a code fence": ("```csv\n" + HEADER + BODY + "```\n", "footer"),
    "a separator after each row": (HEADER + BODY.replace("\n", ",\n"), "end in a separator"),
    "a rule": (HEADER + "----,-----,-----\n" + BODY + "\n(3 rows affected)\n", "rule"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_gives_the_clean_rows_and_says_what_it_left_out(read, layout):
    text, note = LAYOUTS[layout]
    for names in (["price"], ["area", "rooms"]):
        found = read(text, names)
        assert ({name: found.numbers[name] for name in NUMBERS}, found.misfits) == (NUMBERS, [])
        assert note in found.notes if note else not found.notes


@pytest.mark.parametrize(
    "row",
    ["many,few,some", "Main Street number four,,", "-,-,-", "area,5,price", ",,7", "74 m2,,"],
)
def test_a_bad_row_is_never_taken_for_units_or_a_footer(read, row):
    assert read(HEADER + row + "\n" + BODY + row + "\n").lines == [2, 3, 4, 5, 6]


def test_a_remark_among_the_rows_does_not_fit(read):
    assert read(HEADER + BODY + "\nNote: more follow\n" + BODY).misfits == [6]


def test_a_shifted_row_is_refused_even_if_its_last_cell_is_empty(read):
    assert read("km,price,note\n78945,73,\n78,945,73,\n50,000,73,\n").misfits == [3, 4]
    assert read("km,price,note\n78,945,73,\n").misfits == [2]
    assert read("km price\n78 945 73\n").misfits == [2]
    assert read("km,price\n78,945,73\n50,000,73\n").misfits == [2, 3]  # and are no row names


@pytest.mark.parametrize("number", ["78,945", "$1,250.50", "14,5"])
def test_a_shift_in_every_row_is_not_taken_for_a_last_separator(read, number):
    rows = f"{number},73,\n" * 30
    with pytest.raises(InvalidInput, match=r"may be one number.*end the header"):
        read("km,price,note\n" + rows)
    assert read("km,price,note,\n" + rows).numbers["note"] == [73] * 30
    assert read("km,age,price\n" + rows).numbers["price"] == [73] * 30


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (BODY, "3"),
        (BODY, "5"),
        (BODY, "price"),
        ("5.1,3.5,setosa\n4.9,3.0,setosa\n6.3,3.3,virginica\n", "setosa"),
        ("p,x,x,n\ne,x,s,n\np,b,x,y\n", "e"),
    ],
)
def test_a_row_of_data_is_never_taken_for_the_header(read, text, name):
    with pytest.raises(InvalidInput, match=r"no header.*--columns"):
        read(text, [name])


@pytest.mark.parametrize("header", ["0,1,2", "2019,2020,2021", "400.5,401.5,fat", "[id],b,c"])
def test_unusual_names_are_names(read, header):
    names = header.split(",")
    assert read(header + "\n" + BODY, names[-1:]).header == names


@pytest.mark.parametrize("above", ["", "# made by hand\n", HEADER, "a,b,c\n"])
def test_columns_names_a_file_without_a_header(read, above):
    assert read(above + BODY, columns=list(NUMBERS)).numbers == NUMBERS
    with pytest.raises(InvalidInput, match=r"has 3 columns.*names 2"):
        read(above + BODY, columns=["area", "price"])


def test_spaces_and_tabs_may_be_mixed_as_in_old_data_sets(read):
    text = '18.0   8   307.0   3504.\t"chevrolet malibu"\n25.0   4   ?       2046.\t"ford pinto"\n'
    found = read(text, columns=["mpg", "cylinders", "power", "weight", "name"])
    assert found.rows[1] == ["25.0", "4", "?", "2046.", "ford pinto"]


def test_a_header_repeated_in_another_order_stops_the_run(read):
    with pytest.raises(InvalidInput, match="line 5 repeats the header in another order"):
        read(HEADER + BODY + "rooms,area,price\n5,74.5,95561\n")


def test_a_cell_may_be_long_and_span_lines(read):
    cell = "a long line, " * 20_000 + "\r\nand another"
    found = read(f'note,price\n"{cell}",1\nshort,2\n')
    assert (found.rows, found.lines) == ([[cell, "1"], ["short", "2"]], [2, 4])


@pytest.mark.parametrize("quote", ['"', ""])
def test_a_table_of_one_text_column_is_split_at_no_mark(read, quote):
    texts = ["see you", "fine; thanks", "yes, at 5 | 6", "call me", "ok"]
    lines = [f"{quote}{text}{quote}" if "," in text else text for text in texts]
    found = read("\n".join(["message", *lines]), names=["message"])
    assert (found.rows, found.misfits) == ([[text] for text in texts], [])
