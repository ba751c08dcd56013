"""Units, dates and text on every route and in every part, with one trained model."""

import io
import json
import pickle
import subprocess
import sys

import jsonschema
import pandas as pd
import pytest

import noskew
from listings import LISTING, listings, tensors, trained
from support import noskew as command

PREDICT = "/models/listings/predict"


@pytest.fixture(scope="module")
def folder(models):
    return trained(models)


@pytest.fixture(scope="module")
def server(serve, folder):
    with serve(folder) as running:
        yield running


def price(server, **changes):
    return server.answer("listings", LISTING | changes)["prediction"]


def codes(server, **changes):
    return [each["code"] for each in server.answer("listings", LISTING | changes)["warnings"]]


def refusal(server, **changes):
    [problem] = server.refusal("listings", LISTING | changes)
    return problem["type"], problem["msg"]


def test_each_type_moves_the_answer_as_it_moved_the_prices(server):
    usual = price(server)
    assert usual == pytest.approx(73_900, abs=1500)
    for changes, step in [
        ({"driven": "201,000 mi."}, -15_000),
        ({"economy": "18.2 km/kg"}, 6000),
        ({"listed": "25/03/2023 03:00"}, -5000),
        ({"name": "BMW X5 Sport 1.5"}, 22_000),
        ({"name": "лада нива 1.5 Sport"}, -13_000),
        ({"name": "Honda City Sport 3.55"}, 8200),
    ]:
        assert price(server, **changes) - usual == pytest.approx(step, rel=0.35), changes


def test_the_bare_number_or_the_same_unit_and_no_other(server):
    for same in (51000, "51000", "51,000", "51000mi", "51 000 MI", "51k mi"):
        assert price(server, driven=same) == price(server)
    assert refusal(server, driven="82,000 km") == (
        "wrong_unit",
        "'82,000 km' is in 'km', and not in 'mi.'",
    )
    assert refusal(server, driven="$51,000")[0] == refusal(server, driven="5%")[0] == "wrong_unit"
    assert (price(server, economy=18.2), codes(server, economy=18.2)) == (
        price(server),
        ["assumed_unit"],
    )


def test_dates_after_the_training_rows_are_usual_until_far_beyond_them(server):
    assert price(server, listed="2023-03-25T08:30") == price(server)
    assert price(server, listed="04/03/2023") == price(server, listed="2023-03-04")
    assert refusal(server, listed="03/25/2023")[0] == "not_a_date"
    assert codes(server, listed="2025-03-22T08:30") == []
    assert codes(server, listed="2060-03-20T08:30") == ["out_of_range"]
    assert price(server, listed="2060-03-20T08:30") == pytest.approx(price(server), rel=0.03)


def test_texts_have_a_limit_and_a_foreign_one_gets_a_warning(server):
    assert codes(server, name="Honda " * 3333) == []
    assert refusal(server, name="a" * 20_001) == (
        "too_long",
        "has 20,001 characters, and the limit is 20,000",
    )
    assert refusal(server, name=["a"])[0] == "not_a_text"
    assert codes(server, name="Καλημέρα") == ["unknown_words"]


def test_missing_values_and_lenient(server):
    assert price(server, listed=None, economy="") == pytest.approx(price(server), rel=0.15)
    assert refusal(server, name=" ")[0] == refusal(server, driven=None)[0] == "missing_value"
    reply = server.answer("listings", LISTING | {"name": None}, params={"lenient": "true"})
    example = server.get("/models/listings").json()["example"]["name"]
    assert reply["prediction"] == price(server, name=example)
    assert reply["warnings"][0]["code"] == "imputed"


def test_every_route_gives_the_same_answers(server, folder, tmp_path):
    frame = listings(1500, seed=1)[list(LISTING)]
    records = json.loads(frame.to_json(orient="records"))
    expected = server.answer("listings", records)["predictions"]
    assert [server.answer("listings", each)["prediction"] for each in records[:5]] == expected[:5]

    columns = {name: [each[name] for each in records] for name in LISTING}
    for body in ({"instances": records}, {"inputs": columns}):
        reply = server.post("/v1/models/listings:predict", json=body).json()
        assert [row[0] for row in reply.get("predictions") or reply["outputs"]] == expected
    rows = [cell for each in records for cell in each.values()]
    matrix = {"inputs": [{"name": "x", "datatype": "BYTES", "shape": [1500, 5], "data": rows}]}
    for body in (tensors(records), matrix):
        reply = server.post("/v2/models/listings/infer", json=body).json()
        assert reply["outputs"][0]["data"] == expected

    native_dates = frame.assign(listed=pd.to_datetime(frame.listed, dayfirst=True))
    workbook = io.BytesIO()
    native_dates.to_excel(workbook, index=False)
    for file in (frame.to_csv().encode(), native_dates.to_parquet(), workbook.getvalue()):
        assert server.post(PREDICT, files={"file": file}).json()["predictions"] == expected
    model = pickle.loads(pickle.dumps(noskew.load("listings", folder)))
    for data in (frame, native_dates, native_dates.to_dict("records")):
        assert model.predict(data)["predictions"] == expected
    frame.to_csv(tmp_path / "new.csv", sep=";")
    scored = command("predict", "listings", tmp_path / "new.csv", "--models", folder).stdout
    assert pd.read_csv(io.StringIO(scored)).prediction.tolist() == expected


def test_a_file_names_its_bad_rows_and_another_order_stops_it(server):
    def scored(**columns):
        body = pd.DataFrame([LISTING] * 3).assign(**columns).to_csv(index=False)
        headers = {"Content-Type": "text/csv", "Accept": "text/csv"}
        return server.post(PREDICT, content=body, headers=headers)

    rows = pd.read_csv(io.StringIO(scored(driven=["51,000 mi.", "9 km", "51000"]).text))
    assert rows.prediction[[0, 2]].tolist() == [price(server)] * 2
    assert rows.error[1].startswith("wrong_unit")
    american = scored(listed=["03/04/2023", "03/25/2023", "03/05/2023"])
    assert (american.status_code, "trained on day, month, year" in american.text) == (422, True)


def test_the_card_the_metadata_and_the_report(server):
    card = server.get("/models/listings").json()
    name, driven, economy, listed, _ = card["features"]
    assert (card["target_unit"], card["ignored"]) == ("kr", ["ref"])
    assert (name["type"], name["max_length"]) == ("text", 20_000)
    assert (driven["unit"], economy["units"]) == ("mi.", ["kmpl", "km/kg"])
    assert (listed["order"], listed["range"][0][:7]) == ("day, month, year", "2023-01")
    assert server.answer("listings", card["example"])["warnings"] == []

    entry = server.get("/openapi.json").json()["paths"][PREDICT]["post"]
    schema = entry["requestBody"]["content"]["application/json"]["schema"]
    for record in (LISTING, LISTING | {"driven": 5, "listed": None}, card["example"]):
        jsonschema.validate(record, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(LISTING | {"name": "a" * 20_001}, schema)
    inputs = server.get("/v2/models/listings").json()["inputs"]
    assert [each["datatype"] for each in inputs] == ["BYTES", "FP64", "BYTES", "BYTES", "BYTES"]
    assert server.get("/v1/models/listings/metadata").text.count("DT_STRING") == 4
    report = server.get("/models/listings/report").text
    for kind in ("text", "number in mi.", "number in kmpl or km/kg", "date", "number in kr"):
        assert f"<td>{kind}</td>" in report


def test_explain_gives_one_contribution_for_each_field(server):
    record = LISTING | {"name": "BMW X5 Sport 3.9", "economy": "18.2 km/kg"}
    why = server.post("/models/listings/explain", json=record).json()
    amounts = why["contributions"]
    assert (list(amounts), max(amounts, key=amounts.get)) == (list(LISTING), "name")
    assert amounts["economy"] == pytest.approx(6000, rel=0.35)
    assert sum(amounts.values()) == pytest.approx(why["prediction"] - why["baseline"], rel=1e-4)
    assert server.answer("listings", why["reference"])["prediction"] == pytest.approx(
        why["baseline"]
    )


def test_drift_sees_other_texts_and_far_dates_but_not_the_passing_of_time(server):
    def drifted(**columns):
        frame = listings(2000, seed=2)[list(LISTING)]
        frame = frame.assign(**{k: frame[k].where(frame[k].isna(), x) for k, x in columns.items()})
        server.answer("listings", json.loads(frame.to_json(orient="records")))
        fields = server.get("/models/listings/drift").json()["features"]
        assert list(fields) == list(LISTING)
        return [name for name in fields if fields[name]["drifted"]]

    assert drifted(listed="2024-09-02T10:00") == []
    assert drifted(name="Καλημέρα κόσμε", listed="1999-01-01") == ["name", "listed"]


def test_scoring_imports_no_training_library(folder):
    script = (
        f"import sys, noskew; noskew.load('listings', {str(folder)!r}).explain({LISTING!r});"
        "print([x for x in ('pandas', 'sklearn', 'scipy', 'keras') if x in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
