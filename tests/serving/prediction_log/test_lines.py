"""What a line holds, and that other programs read it."""

import json

import duckdb
import numpy as np
import pandas as pd
from msgspec.structs import replace

from logged import answered, log_files, log_rows, write_log
from noskew import registry
from noskew.predictor.predictor import Predictor
from noskew.serving.prediction_log.lines import encode
from support import CAR, HOME, SHIPPED


def test_a_line_has_the_raw_fields_the_answer_and_its_own_warnings(models, tmp_path):
    homes = registry.load(models, "homes", 1)
    records = [HOME, HOME | {"area": "9000", "plot": 7}]
    answers = write_log(tmp_path, homes, records, ["007", 7], "canary", at=1_800_000_000)
    first, second = log_rows(tmp_path)
    assert first == {
        "time": "2027-01-15T08:00:00.000000Z",
        "request_id": "request-0",
        "_id": "007",
        "model": "homes",
        "version": 1,
        "role": "canary",
        "fields": HOME,
        "warnings": [],
        "prediction": float(str(answers.outputs[0, 0])),
        "lower": float(str(answers.intervals[0, 0])),
        "upper": float(str(answers.intervals[0, 1])),
    }
    assert (second["_id"], second["fields"]["area"], second["fields"]["plot"]) == ("7", 9000, "7")
    assert [(each["field"], each["code"]) for each in second["warnings"]] == [
        ("area", "out_of_range")
    ]


def test_batches_of_arrays_and_of_lists_give_the_same_lines_together_as_alone():
    car = registry.load(SHIPPED, "car-price", 1)
    first = answered(car, [CAR, CAR | {"km": 10**7, "hp": 900}], at=1)
    second = answered(car, [CAR | {"km": 10**7}, CAR], [1, None], at=2)
    arrays = {name: np.array(cells, float) for name, cells in first.fields.items()}
    lines = encode([replace(first, fields=arrays), second])
    assert lines == encode([first]) + encode([second])
    assert [len(json.loads(line)["warnings"]) for line in lines.splitlines()] == [0, 2, 1, 0]


def test_half_a_surrogate_pair_loses_no_row(models):
    homes = registry.load(models, "homes", 1)
    lines = encode([answered(homes, [HOME | {"age": None}] * 2, ["a\ud83d", "ü\n"])])
    rows = [json.loads(line, parse_constant=int) for line in lines.splitlines()]
    assert [(row["_id"], row["fields"]["age"]) for row in rows] == [("a?", None), ("ü\n", None)]


def test_pandas_and_duckdb_read_models_and_versions_with_other_fields(models, tmp_path):
    car, sizes = registry.load(SHIPPED, "car-price", 1), registry.load(models, "sizes", 1)
    names = ["time", "version", 'a"b', *list(CAR)[3:]]
    features = [replace(x, name=name) for x, name in zip(car.manifest.features, names, strict=True)]
    renamed = Predictor("car-price", 2, replace(car.manifest, features=features), car.onnx)
    write_log(tmp_path, car, [CAR] * 40, [*range(39), "x"])
    write_log(tmp_path, renamed, [dict(zip(names, CAR.values(), strict=True))])
    write_log(tmp_path, sizes, [{"area": 100, "<img src=x>": "Ås"}])

    frame = pd.concat(pd.read_json(path, lines=True) for path in log_files(tmp_path))
    assert len(frame) == 42
    assert frame[frame.version == 2].fields.item()["version"] == CAR["km"]
    assert frame.prediction.iloc[-1] == "=mid 100%"
    query = f"SELECT version, fields.version, count(*) FROM '{tmp_path}/*/*.jsonl' GROUP BY ALL"
    assert set(duckdb.sql(query).fetchall()) == {(1, None, 41), (2, CAR["km"], 1)}


def test_the_class_is_the_one_that_was_answered_and_need_not_be_the_likeliest(seven):
    rows = answered(registry.load(SHIPPED, "digits", 1), [{"pixels": seven.ravel().tolist()}])
    rows.answers.chosen = np.array([1])
    line = json.loads(encode([replace(rows, fields={"sha256": ["0" * 64]})]))
    assert (line["prediction"], line["confidence"]) == (1, line["probabilities"][1])
