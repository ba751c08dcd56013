"""Many short rows are read as one flat array, to the same values and verdicts as by `json`."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from noskew.http.decoding import number_rows

CELLS = st.sampled_from([0, 7, -12, 3.25, 1e-7, 123456.789, None])
PIECES = [b"", b"[", b"]", b",", b" ", b"],[", b"]]", b"[[", b"1", b",1", b'"],["', b"true"]


@st.composite
def tables(draw):
    """Some texts, and the width of their rows."""
    width = draw(st.integers(1, 3))
    rows = st.lists(st.lists(CELLS, min_size=width, max_size=width), min_size=1, max_size=3)
    separators = st.sampled_from([(",", ":"), (", ", ": ")])
    text = st.builds(json.dumps, rows, separators=separators).map(str.encode)
    return draw(st.lists(text, min_size=1, max_size=3)), width


@st.composite
def damaged_tables(draw):
    texts, width = draw(tables())
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(texts) - 1))
        start = draw(st.integers(0, len(texts[at])))
        end = start + draw(st.integers(0, 3))
        texts[at] = texts[at][:start] + draw(st.sampled_from(PIECES)) + texts[at][end:]
    return texts, width


def assert_read_as_by_json(found, texts, width):
    parsed = [json.loads(text) for text in texts]
    rows = [row for table in parsed for row in table]
    assert all(type(cell) in (int, float, type(None)) for row in rows for cell in row)
    assert {len(row) for row in rows} == {width}
    np.testing.assert_equal(found, (np.array(rows, float).ravel(), list(map(len, parsed))))


@given(tables())
def test_plain_rows_are_read_as_one_flat_array(table):
    assert_read_as_by_json(number_rows._as_one_flat_array(*table), *table)


@settings(max_examples=1000)
@given(damaged_tables())
@example(([b"[[1,2],[3]", b"[4],[5,6]]"], 2))
@example(([b"[[1,2],[3]]", b"[[4],[5,6]]"], 2))
@example(([b"[[1,2]],[[3,4]]", b"[[5,6]]"], 2))
@example(([b"[[1,23,45,6]]"], 2))
@example(([b"[[1,2],[3,[4]]]"], 2))
@example(([b"[[1,2],[3]]"], 2))
def test_whatever_is_read_is_right(table):
    found = number_rows._as_one_flat_array(*table)
    if found:
        assert_read_as_by_json(found, *table)


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("shape", [(2, 13), (500, 13), (500, 40)])
def test_tables_of_any_size_and_layout_are_read(shape, indent):
    values = np.random.default_rng(0).normal(size=shape)
    texts = [json.dumps(part.tolist(), indent=indent).encode() for part in np.split(values, [1])]
    assert_read_as_by_json(number_rows.table_rows(texts, shape[1]), texts, shape[1])
