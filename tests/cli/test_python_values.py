"""The values that Python callers have at hand."""

import numpy as np
import pandas as pd
import pytest

import noskew
from noskew.errors import InvalidInput
from noskew.preprocessing.batch import UNSEEN
from noskew.preprocessing.columns.types import column_type
from noskew.schema import Feature
from support import CAR, HOME, MPG, SHIPPED


def test_a_series_is_one_record():
    model = noskew.load("car-price", SHIPPED)
    row = pd.DataFrame([CAR]).assign(note="extra").iloc[0, ::-1]
    assert model.predict(row) == model.predict(pd.Series(CAR.values())) == model.predict(CAR)
    assert model.predict([row, row]) == model.predict([CAR, CAR])
    assert model.explain(row) == model.explain(CAR)


@pytest.mark.parametrize("missing", [float("nan"), np.float32("nan"), pd.NA])
def test_nan_in_a_record_is_a_missing_value(models, missing):
    model = noskew.load("homes", models)
    expected = model.predict([HOME | {"age": None, "garage": None}])
    assert model.predict([HOME | {"age": missing, "garage": missing}]) == expected


def test_nan_in_an_array_is_a_missing_value():
    model, record = noskew.load("auto-mpg", SHIPPED), MPG | {"horsepower": None}
    assert model.predict(np.array([list(record.values())], float)) == model.predict([record])


@pytest.mark.parametrize("dtype", [bool, "boolean"])
def test_a_bool_column_is_a_number(dtype):
    model = noskew.load("car-price", SHIPPED)
    assert model.predict(pd.DataFrame([CAR]).astype({"rating": dtype})) == model.predict([CAR])


def test_true_fits_a_field_of_two_values_and_no_other():
    def read(cells, *arguments, **more):
        values, errors, _ = column_type(Feature("x", *arguments, **more)).read(cells)
        return errors[0].message if errors else values.tolist()

    cells = [True, False, "TRUE", "no", 1, "0"]
    assert read(cells, "string", categories=["No", "Yes"]) == [1, 0, 1, 0, 1, 0]
    assert read(cells, "number", range=(0, 1)) == [1, 0, 1, 0, 1, 0]
    assert read([True], "number", range=(0, 9)) == "must be a finite number, not true"
    assert read([True], "string", categories=["Maybe", "No", "Yes"]) == [UNSEEN]


def test_lenient_answers_with_a_warning():
    model, record = noskew.load("car-price", SHIPPED), CAR | {"km": None}
    with pytest.raises(InvalidInput, match="km"):
        model.predict(record)
    assert [each["field"] for each in model.predict(record, lenient=True)["warnings"]] == ["km"]


def test_a_classifier_answers_as_over_http(server, models):
    model, record = noskew.load("sizes", models), {"area": 100, "<img src=x>": "Ås"}
    for body in (record, [record, record | {"area": 30}]):
        assert list(model.predict(body).items()) == list(server.answer("sizes", body).items())
