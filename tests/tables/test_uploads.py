"""What is particular to files over HTTP."""

import bz2
import json
import lzma

import pytest

from support import CAR

URL = "/models/car-price/predict"
CARS = ",".join(CAR) + "\n" + ",".join(map(str, CAR.values())) + "\n"
FOOTER = "Source: Köln\n"


@pytest.mark.parametrize("compress", [bz2.compress, lzma.compress])
def test_a_compressed_body_is_told_by_its_content(server, compress):
    reply = server.post(URL, content=compress(CARS.encode()))
    assert reply.json() == server.answer("car-price", [CAR])


def test_a_csv_reply_says_in_a_header_what_was_left_out(server):
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    assert "noskew-warnings" not in server.post(URL, content=CARS, headers=headers).headers
    reply = server.post(URL, content=(CARS + FOOTER).encode("cp1252"), headers=headers)
    assert [each["message"] for each in json.loads(reply.headers["noskew-warnings"])] == [
        "the text is read as cp1252, as in 'Köln'",
        "the footer is left out, from line 3 on: 'Source: Köln'",
    ]


def test_a_json_reply_warns_of_what_was_left_out(server):
    reply = server.post(URL, content=CARS + FOOTER, headers={"content-type": "text/csv"})
    message = "the footer is left out, from line 3 on: 'Source: Köln'"
    note = {"row": None, "field": None, "code": "file", "message": message}
    assert reply.json()["warnings"] == [note]


def test_one_json_line_is_answered_as_many(server):
    expected = server.answer("car-price", [CAR])
    headers = {"content-type": "application/x-ndjson"}
    assert server.post(URL, content=json.dumps(CAR) + "\n", headers=headers).json() == expected
