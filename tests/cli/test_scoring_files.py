"""noskew predict, CSV over HTTP, and noskew.load."""

import csv
import io
import pickle

import numpy as np
import pandas as pd
import polars
import pytest

import noskew
from noskew.errors import InvalidInput
from support import CAR, HOME, SHIPPED, Server, homes
from support import noskew as command

CSV = {"content-type": "text/csv", "accept": "text/csv"}
CARS = ",".join(CAR) + ",note\n"
ROW = ",".join(map(str, CAR.values()))


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


@pytest.fixture(scope="module")
def fresh():
    return homes(6000, seed=5)


@pytest.fixture(scope="module")
def expected(server, fresh):
    return server.answer(
        "homes", fresh.astype(object).where(fresh.notna(), None).to_dict("records")
    )


SAVED = {
    "plain": lambda frame: frame.to_csv(index=False).encode(),
    "with an index, shuffled columns": lambda frame: frame.iloc[:, ::-1].to_csv().encode(),
    "European": lambda frame: frame.to_csv(
        index=False, sep=";", decimal=",", lineterminator="\r\n"
    ).encode("cp1252"),
    "Excel's Unicode text": lambda frame: frame.to_csv(index=False, sep="\t").encode("utf-16"),
    "quoted, with a BOM": lambda frame: frame.to_csv(
        index=False, quoting=csv.QUOTE_ALL, na_rep="NA"
    ).encode("utf-8-sig"),
    "titled": lambda frame: (
        "Homes, 2020\n\n"
        + frame.rename(columns=str.upper).to_csv(index=False, na_rep="?")
        + "\n,,\n"
    ).encode(),
    "cells over two lines": lambda frame: (
        frame.assign(remarks='a "b"\nc').to_csv(index=False).encode()
    ),
}


@pytest.mark.parametrize("saved", SAVED)
def test_files_get_exactly_the_json_answers(server, models, tmp_path, fresh, expected, saved):
    (tmp_path / "in.csv").write_bytes(body := SAVED[saved](fresh))
    command(
        "predict",
        "homes",
        tmp_path / "in.csv",
        "--models",
        models,
        "--output",
        tmp_path / "out.csv",
    )
    written = (tmp_path / "out.csv").read_bytes()
    rows = rows_of(written.decode())
    assert list(rows[0])[-5:] == ["prediction", "lower", "upper", "warnings", "error"]
    assert [float(row["prediction"]) for row in rows] == expected["predictions"]
    assert [[float(row["lower"]), float(row["upper"])] for row in rows] == expected["intervals"]
    assert [int(row.get("id") or row["ID"]) for row in rows] == fresh.id.tolist()
    assert rows_of(server.post("/models/homes/predict", content=body, headers=CSV).text) == rows
    reply = server.post("/models/homes/predict", files={"file": body}).json()
    reply["warnings"] = [each for each in reply["warnings"] if each["code"] != "file"]
    assert reply == expected


def test_a_bad_row_keeps_its_place(server):
    text = (
        CARS
        + f"{ROW},a\n{ROW.replace('78945', 'many')},b\n1,2\n{ROW},c,extra\n"
        + f"{ROW.replace('78945', '1e6')},d\n"
    )
    rows = rows_of(
        command("predict", "car-price", "-", "--models", SHIPPED, input=text, ok=False).stdout
    )
    assert [bool(row["prediction"]) for row in rows] == [True, False, False, False, True]
    assert (
        "km" in rows[1]["error"],
        "extra" in rows[3]["error"],
        "out_of_range" in rows[4]["warnings"],
    ) == (True,) * 3
    reply = server.post("/models/car-price/predict", content=text, headers=CSV)
    assert (rows_of(reply.text), reply.headers["noskew-failed-rows"]) == (rows, "3")
    assert (
        server.post(
            "/models/car-price/predict", content=text, headers={"content-type": "text/csv"}
        ).status_code
        == 422
    )


@pytest.mark.parametrize("padding", [0, 3000])
def test_formulas_stay_text_and_negative_numbers_stay_numbers(server, padding):
    cells = {
        "=1+1": "'=1+1",
        "@x": "'@x",
        "+a": "'+a",
        "-2+3": "'-2+3",
        '"-1,A1"': "'-1,A1",
        "-1.5e3": "-1.5e3",
        "a-b": "a-b",
    }
    for cell, written in cells.items():
        text = CARS + f"{ROW},x\n" * padding + f"{ROW},{cell}\n"
        assert (
            rows_of(server.post("/models/car-price/predict", content=text, headers=CSV).text)[-1][
                "note"
            ]
            == written
        )
    reply = server.post(
        "/models/sizes/predict",
        json={"area": 100, "<img src=x>": "Ås"},
        headers={"accept": "text/csv"},
    )
    assert rows_of(reply.text)[0]["prediction"] == "'=mid 100%"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            CARS + f"{ROW},x\n" * 30_000 + f'{ROW},"open\n{ROW},x\n',
            "line 30002: a quote is not closed",
        ),
        (CARS.replace("km", "kms") + f"{ROW},x\n", "km: is missing (did you mean it by 'kms'?)"),
        (CARS, "no rows"),
        ("", "empty"),
        ("\1\2\0\0", "binary"),
    ],
    ids=range(5),
)
def test_an_output_file_appears_whole_or_not_at_all(tmp_path, text, cause):
    (tmp_path / "in.csv").write_text(text)
    (tmp_path / "out.csv").write_text("earlier")
    assert (
        cause
        in command(
            "predict",
            "car-price",
            "in.csv",
            "-o",
            "out.csv",
            "--models",
            SHIPPED,
            cwd=tmp_path,
            ok=False,
        ).stderr
    )
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "in.csv": text,
        "out.csv": "earlier",
    }


def test_an_input_is_never_overwritten(tmp_path):
    (tmp_path / "a.png").write_text("mine")
    assert (
        "one of the inputs"
        in command("predict", "digits", "a.png", "-o", "./a.png", cwd=tmp_path, ok=False).stderr
    )
    assert (tmp_path / "a.png").read_text() == "mine"


def test_python_callers_get_the_http_reply(server, models, fresh, expected):
    model = pickle.loads(pickle.dumps(noskew.load("homes", models)))
    assert model.predict(HOME) == server.answer("homes", HOME)
    for frame in (
        fresh,
        fresh.convert_dtypes(),
        fresh.astype({"town": "category"}),
        polars.from_pandas(fresh),
    ):
        assert model.predict(frame) == expected
    assert model.predict(fresh.head(0))["intervals"] == []
    with pytest.raises(InvalidInput, match="row 1: area"):
        model.predict(pd.DataFrame([HOME, HOME | {"area": np.nan}]))


@pytest.mark.slow
def test_a_model_runs_in_dask_partitions(models, fresh, expected):
    import dask.dataframe as dd
    from distributed import Client

    model = noskew.load("homes", models)
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"):
        parts = dd.from_pandas(fresh, npartitions=4)
        scored = parts.map_partitions(
            lambda part: pd.Series(model.predict(part)["predictions"], part.index),
            meta=(None, float),
        )
        assert scored.compute().tolist() == expected["predictions"]


def test_the_shipped_models_stand_in_only_for_an_unnamed_folder(tmp_path):
    done = command("list", cwd=tmp_path)
    assert ("boston" in done.stdout, "shipped" in done.stderr) == (True, True)
    assert "does not exist" in command("list", "--models", tmp_path / "nope", ok=False).stderr
    with Server(tmp_path) as empty:
        assert (
            empty.get("/health/ready").status_code,
            empty.get("/v2/health/ready").status_code,
        ) == (503, 503)
