"""What each JSON input gets from the native API."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from noskew import load
from support import CAR, HOME, MPG

ALL = ["auto-mpg", "boston", "car-price", "digits", "digits-dense", "homes", "sizes"]


def test_models_are_listed(server):
    assert [(x["name"], x["version"]) for x in server.get("/models").json()["models"]] == [
        (name, 1) for name in ALL
    ]


@pytest.mark.parametrize("name", ALL)
def test_every_example_is_answered_without_warnings(server, name):
    assert server.answer(name, server.get(f"/models/{name}").json()["example"])["warnings"] == []
    described = server.get("/openapi.json").json()["paths"]
    paths = [path for path in described if f"/models/{name}/" in path or f"/{name}:" in path]
    assert len(paths) == 4
    for path in paths:
        example = described[path]["post"]["requestBody"]["content"]["application/json"]["example"]
        assert server.post(path, json=example).status_code == 200, path


def test_reply_fields(server, seven):
    common = {"model", "version", "warnings"}
    one, many = server.answer("car-price", CAR), server.answer("car-price", [CAR])
    assert one.keys() == common | {"prediction", "interval"}
    assert one["interval"][0] < one["prediction"] < one["interval"][1]
    assert (many["predictions"], many["intervals"]) == ([one["prediction"]], [one["interval"]])
    one, many = (
        server.answer("digits", {"pixels": seven.tolist()}),
        server.answer("digits", [seven.tolist()]),
    )
    assert one.keys() == common | {"prediction", "confidence", "probabilities"}
    assert many.keys() == common | {"predictions", "confidences", "classes", "probabilities"}
    assert (one["prediction"], many["classes"]) == (7, list(range(10)))
    assert one["confidence"] == one["probabilities"]["7"] == many["probabilities"][0][7]


@pytest.mark.parametrize(
    "body",
    [
        dict(reversed(CAR.items())),
        {name.upper().replace("_", " "): value for name, value in CAR.items()},
        {name.replace("_", "-"): str(value) for name, value in CAR.items()},
        {name: float(value) for name, value in CAR.items()},
        CAR | {"v.id": 1, "on road now": "x", "current price": None},
    ],
)
def test_spellings_get_the_same_answer(server, body):
    assert server.answer("car-price", body) == server.answer("car-price", CAR)


@pytest.mark.parametrize("kind", ["application/x-www-form-urlencoded", "text/csv", "image/png"])
def test_json_is_read_whatever_the_content_type(server, kind):
    body = b"\xef\xbb\xbf" + json.dumps(CAR).replace("3,", "3e0,", 1).encode()
    reply = server.post("/models/car-price/predict", content=body, headers={"content-type": kind})
    assert reply.json() == server.answer("car-price", CAR)


def test_categories_by_any_spelling(server):
    assert (
        len({server.answer("auto-mpg", MPG | {"origin": x})["prediction"] for x in (1, 1.0, "1")})
        == 1
    )
    assert (
        len(
            {
                server.answer("homes", HOME | {"town": x})["prediction"]
                for x in ("New York", " new  YORK")
            }
        )
        == 1
    )
    assert (
        len({server.answer("homes", HOME | {"plot": x})["prediction"] for x in ("7", 7, 7.0)}) == 1
    )
    assert (
        server.answer("homes", HOME)["prediction"]
        > server.answer("homes", HOME | {"plot": "7"})["prediction"] + 20
    )


def test_all_faults_of_a_record_are_named_at_once(server):
    body = (
        json.dumps(CAR)
        .replace('"torque"', '"torqe"')
        .replace('"years": 3', '"years": 3, "years": 4')
    )
    found = {
        each["field"]: each for each in server.refusal("car-price", body.replace("177", "true"))
    }
    assert {name: each["type"] for name, each in found.items()} == {
        "years": "duplicate_field",
        "torqe": "unknown_field",
        "torque": "missing_field",
        "top_speed": "not_a_number",
    }
    assert "did you mean 'torque'" in found["torqe"]["msg"]


@pytest.mark.parametrize(
    "value",
    [
        "true",
        '"four"',
        "NaN",
        '"NaN"',
        "Infinity",
        "1e999",
        "1e39",
        "9" * 400,
        "[1]",
        "null",
        '""',
        '"1_0"',
    ],
)
@pytest.mark.parametrize("rows", [1, 5000])
def test_bad_values_name_their_row_and_field(server, value, rows):
    for record in (CAR, list(CAR.values())):
        good = json.dumps(record)
        (entry,) = server.refusal(
            "car-price", f"[{f'{good},' * rows}{good.replace('78945', value)}]"
        )
        assert (entry["row"], entry["field"], entry["loc"]) == (rows, "km", ["body", rows, "km"])


@pytest.mark.parametrize(
    "body",
    [
        "",
        "[]",
        "{}",
        "7",
        "[[]]",
        "[1,2,3,4,5,6,7,8]",
        "[[1,2,3]]",
        "[[1,2,3,4,5,6,7],[1,2,3,4,5,6,7,8,9]]",
        "{",
        '{"\\ud800":1}',
        b"\xff{",
    ],
)
def test_misshapen_bodies_are_refused(server, body):
    assert server.refusal("car-price", body)[0]["msg"]


def test_gaps_are_filled_only_where_training_had_them(server):
    fill = server.get("/models/auto-mpg").json()["features"][2]["fill"]
    found = server.answer("auto-mpg", MPG | {"horsepower": None})
    assert (
        found["prediction"] == server.answer("auto-mpg", MPG | {"horsepower": fill})["prediction"]
    )
    assert [(x["row"], x["field"], x["code"]) for x in found["warnings"]] == [
        (0, "horsepower", "imputed")
    ]
    assert server.answer("homes", HOME | {"garage": None})["warnings"] == []
    assert server.refusal("homes", HOME | {"town": None})[0]["type"] == "missing_value"


def test_unseen_categories(server):
    unseen, rare = (server.answer("homes", HOME | {"town": town}) for town in ("Paris", "Oslo"))
    assert unseen["prediction"] == rare["prediction"]
    assert ([x["code"] for x in unseen["warnings"]], rare["warnings"]) == (["unseen_category"], [])
    assert "1, 2, 3" in server.refusal("auto-mpg", MPG | {"origin": 4})[0]["msg"]
    assert (
        "'Double', 'None', 'Single'"
        in server.refusal("homes", HOME | {"garage": "Triple"})[0]["msg"]
    )


def test_out_of_range_starts_a_tenth_of_the_span_out(server):
    assert server.answer("auto-mpg", MPG | {"model_year": 83.1})["warnings"] == []
    (warning,) = server.answer("auto-mpg", MPG | {"model_year": 83.3})["warnings"]
    assert (warning["code"], warning["message"][-8:]) == ("out_of_range", "70 to 82")


@pytest.mark.parametrize("name", ["car-price", "boston", "auto-mpg"])
def test_standardised_rows_are_refused(server, name):
    width = len(server.get(f"/models/{name}").json()["features"])
    for row in np.random.default_rng(0).normal(size=(20, width)).tolist():
        assert "already_scaled" in [each["type"] for each in server.refusal(name, [row])]


def test_a_network_that_overflows_is_no_answer(server):
    assert server.refusal("car-price", dict.fromkeys(CAR, 3e38))[0]["type"] == "overflow"


@pytest.mark.parametrize("name", ["digits", "digits-dense"])
def test_pixels(server, seven, name):
    expected = server.answer(name, {"pixels": seven.ravel().tolist()})
    for same in (seven, seven[..., None], 255 - seven):
        assert server.answer(name, {"pixels": same.tolist()}) == expected
    assert server.answer(name, {"pixels": (200 - seven // 2).tolist()})["prediction"] == 7
    refused = {
        "already_scaled": seven / 255,
        "pixels_out_of_range": seven * 2,
        "blank": seven * 0,
        "wrong_length": seven.reshape(14, 56),
    }
    for code, pixels in refused.items():
        assert [each["type"] for each in server.refusal(name, {"pixels": pixels.tolist()})] == [
            code
        ]


def test_unknown_models_and_versions_list_what_there_is(server):
    for path, listed in {
        "nope/predict": "'boston'",
        "boston/predict?version=9": "versions: 1",
        "boston/predict?version=x": "versions: 1",
    }.items():
        reply = server.post(f"/models/{path}", json=CAR)
        assert (reply.status_code, listed in reply.json()["detail"]) == (404, True)
    assert server.get("/models/boston/predict").status_code == 405


@pytest.mark.parametrize("name", ALL)
def test_a_row_alone_equals_the_same_row_in_a_batch(server, name):
    example, random = server.get(f"/models/{name}").json()["example"], np.random.default_rng(0)

    def varied(key, value):
        return (
            value
            if isinstance(value, str) or key == "origin"
            else (np.array(value) * random.uniform(0.8, 1)).tolist()
        )

    rows = [
        {key: varied(key, value) for key, value in example.items()}
        for _ in range(70 if "digits" in name else 3000)
    ]
    together = server.answer(name, rows)
    for row in (0, 1, 33, len(rows) - 1):
        alone = server.answer(name, rows[row])
        assert alone["prediction"] == together["predictions"][row]
        assert (
            alone.get("interval", alone.get("confidence"))
            == together.get("intervals", together.get("confidences"))[row]
        )


def test_a_bad_request_alters_none_that_are_merged_with_it(server):
    bodies = [CAR | {"km": [60_000 + n, 1e39, None, 1e6][n % 4]} for n in range(400)]

    def send(body):
        reply = server.post("/models/car-price/predict", json=body)
        return reply.status_code, reply.text

    with ThreadPoolExecutor(24) as pool:
        together = list(pool.map(send, bodies))
    assert together == list(map(send, bodies))
    assert [status for status, _ in together[:4]] == [200, 422, 422, 200]


def test_replies_stay_small_however_many_rows_are_wrong(server):
    assert len(json.dumps(server.refusal("car-price", [["x" * 50] * 8] * 20_000))) < 10_000
    warnings = server.answer("car-price", [CAR | {"km": 1e6}] * 20_000)["warnings"]
    assert (len(warnings), warnings[-1]["message"]) == (1001, "19000 more are not listed")


@pytest.mark.parametrize("record_id", ["007", 7, 2**63 - 1, 'a "b": <c> 100%d', None])
def test_an_id_is_echoed_and_changes_no_answer(server, models, record_id):
    plain, record = server.answer("homes", HOME), HOME | {"_id": record_id}
    for _ in range(2):  # the second request may take the fast lane
        reply = server.answer("homes", record)
        assert reply == load("homes", models).predict(record)
        assert (reply.pop("id", None), reply) == (record_id, plain)
    many = server.answer("homes", [record, HOME, record | {"_id": "z"}])
    assert many["ids"] == [record_id, None, "z"]


@pytest.mark.parametrize("record_id", [1.5, True, [1], {"a": 1}, "x" * 257, 2**70, "\ud800"])
def test_an_unusable_id_is_refused(server, record_id):
    (problem,) = server.refusal("homes", HOME | {"_id": record_id})
    assert problem["type"] in ("invalid_id", "json_invalid")
