"""What a request's Host, query and Accept-Encoding get, and what a fault in a route does."""

import base64
import sys

import pytest

from pages import encoded, inked, stroke
from support import CAR, HOME, MPG, SHIPPED
from wire import ask, get, post

URL = "/models/car-price/predict"


def test_without_a_key_a_foreign_host_is_refused(serve, server):
    server.answer("car-price", CAR)
    for host, status in [
        ("localhost:8000", 200),
        ("LOCALHOST", 200),
        ("127.0.0.1:1", 200),
        ("[::1]:8000", 200),
        ("evil.example:8000", 403),
        ("localhost.evil.example", 403),
        ("127.0.0.1.evil.example", 403),
    ]:
        assert server.post(URL, json=CAR, headers={"host": host}).status_code == status, host
        assert server.get("/models", headers={"host": host}).status_code == status, host
    assert server.get("/health/ready", headers={"host": "evil.example"}).status_code == 200
    for settings in ({"no_auth": True}, {"api_key": "k"}):
        with serve(SHIPPED, **settings) as behind_a_proxy:
            assert behind_a_proxy.answer(
                "car-price", CAR, headers={"host": "api.example", "x-api-key": "k"}
            )


@pytest.mark.parametrize(
    "query", ["verison=7", "version=", "version", "version=1&version=2", "lenient=maybe"]
)
def test_a_query_that_may_mean_another_version_is_refused(server, query):
    name = query.partition("=")[0]
    reply = server.post(f"{URL}?{query}", json=CAR)
    assert (reply.status_code, reply.json()["detail"][0]["loc"]) == (422, ["query", name])
    assert server.get(f"/models/car-price?{query}").status_code == 422
    for path in ("/v1/models/car-price:predict", "/v2/models/car-price/infer"):
        reply = server.post(f"{path}?{query}", json={"instances": [CAR]})
        assert (reply.status_code, reply.json()["error"].partition(":")[0]) == (400, name)


def test_lenient_answers_what_training_never_saw_as_a_typical_value(server):
    fields = {field["name"]: field for field in server.get("/models/auto-mpg").json()["features"]}
    commonest = server.get("/models/auto-mpg").json()["example"]["origin"]
    odd = [MPG | {"weight": None}, MPG | {"origin": 4}, MPG]
    typical = [MPG | {"weight": fields["weight"]["mean"]}, MPG | {"origin": commonest}, MPG]
    for _ in range(2):  # the second time, the fast lane has had its chance to learn the URL
        reply = server.answer("auto-mpg", odd, params={"lenient": "true"})
        assert reply["predictions"] == server.answer("auto-mpg", typical)["predictions"]
        assert [(each["row"], each["code"]) for each in reply["warnings"]] == [
            (0, "imputed"),
            (1, "unseen_category"),
        ]
        assert len(server.refusal("auto-mpg", odd)) == 2
    assert (
        server.answer("homes", HOME | {"plot": "new"}, params={"lenient": "true"})["warnings"][0][
            "field"
        ]
        == "plot"
    )
    assert (
        server.post(
            "/models/auto-mpg/predict?lenient=true", json=MPG | {"weight": "far"}
        ).status_code
        == 422
    )


def test_only_bad_rows_are_named(server, seven):
    bad = [CAR | {f"junk{number}": 1} for number in range(25)]
    good = dict(reversed(CAR.items()))
    entries = server.refusal("car-price", [CAR, *bad, good, good])
    assert {entry["row"] for entry in entries} <= {*range(1, 26), None}
    assert entries[-1]["msg"] == "1 more are not listed"
    picture = encoded(inked(stroke(seven)))
    files = [("file", picture), ("file", b"no picture"), ("file", picture)]
    assert [
        entry["row"]
        for entry in server.post("/models/digits/predict", files=files).json()["detail"]
    ] == [1]
    records = [{"image": base64.b64encode(picture).decode()}, {"pixels": [1, 2]}]
    assert [entry["row"] for entry in server.refusal("digits", records)] == [1]


@pytest.mark.parametrize(("rows", "encoding"), [(1, None), (1000, None), (5000, "gzip")])
def test_only_large_replies_are_compressed(server, rows, encoding):
    tensor = {
        "name": "x",
        "shape": [rows, 8],
        "datatype": "FP32",
        "data": list(CAR.values()) * rows,
    }
    for _ in range(2):
        reply = server.post(
            "/v2/models/car-price/infer",
            json={"inputs": [tensor]},
            headers={"accept-encoding": "gzip"},
        )
        assert reply.headers.get("content-encoding") == encoding
        assert len(reply.json()["outputs"][0]["data"]) == rows


def test_kserves_lists_of_models(server):
    names = [model["name"] for model in server.get("/models").json()["models"]]
    assert server.get("/v1/models").json() == server.get("/v2/models").json() == {"models": names}


BROKEN = """
from noskew.cli.main import main
from noskew.http.apis.native import routes
from noskew.predictor import reply_parts
routes.card = reply_parts._json = None
main()
"""


@pytest.mark.parametrize(
    "sent", [get("/models/car-price"), post(URL, CAR)], ids=["card", "predict"]
)
def test_a_fault_in_a_route_is_answered_logged_and_counted_once(serve, sent):
    with (
        pytest.raises(AssertionError, match="a request failed"),
        serve(launcher=[sys.executable, "-c", BROKEN]) as server,
    ):
        with server.connect() as connection:
            answers = [ask(connection, request) for request in (sent, sent, get("/health/live"))]
        failures = server.metric("noskew_requests_total", status="500")
        errors = [line["request_id"] for line in server.log() if line["level"] == "error"]
    assert [answer.status for answer in answers] == [500, 500, 200]
    assert (failures, errors) == (2, [answer.headers["x-request-id"] for answer in answers[:2]])
