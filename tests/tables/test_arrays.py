"""Arrays of numbers are read alike by simdjson, and by msgspec where that is not installed."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from noskew.tables import arrays


@pytest.fixture(scope="module", params=sorted({arrays.HAS_SIMDJSON, False}), autouse=True)
def parser(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(arrays, "HAS_SIMDJSON", request.param)
        patch.setattr(arrays, "_PARSER", arrays._ThreadParser())
        yield


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=4),
    st.sampled_from([None, 1]),
    st.integers(0, 99),
)
def test_an_even_array_gives_its_values_and_shape(shape, indent, seed):
    expected = np.random.default_rng(seed).normal(size=shape).round(seed % 18)
    values, found_shape = arrays.numbers(json.dumps(expected.tolist(), indent=indent).encode())
    assert (list(found_shape), np.frombuffer(values).tolist()) == (shape, expected.ravel().tolist())


def test_a_flat_array_must_have_the_expected_count():
    assert arrays.flat_numbers(b"[1,2.5]", 2).tolist() == [1, 2.5]
    assert arrays.flat_numbers(b"[1,2.5]", 3) is None


def test_null_is_a_missing_value():
    values, shape = arrays.numbers_or_gaps(b"[[1,null],[null,4]]")
    np.testing.assert_equal(np.frombuffer(values).reshape(shape), [[1, np.nan], [np.nan, 4]])


@pytest.mark.parametrize(
    "text",
    [
        b"[[1,2,3],[4],[5,6]]",
        b"[[1,2],[3],[4,5,6]]",
        b"[[1,[2]]]",
        b"[[1,2],3,4]",
        b"[1,[2]]",
        b"[[[1],[2]],[[3,4],[]]]",
        b"[[]]",
        b"[true]",
        b'["1"]',
        b"[1e999]",
        b"[1] 2",
        b"1",
    ],
)
def test_anything_else_is_left_to_the_general_decoder(text):
    assert arrays.numbers(text) is None
