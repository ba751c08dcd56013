"""noskew history, on logs whose every answer is known."""

import json
import stat
from datetime import UTC, datetime
from functools import partial

import numpy as np
import pandas as pd
import pytest

from logged import log_files, run_command, write_log
from made_up_models import publish_table_model
from noskew import registry
from noskew.predictor.predictor import Predictor
from noskew.tables.options import ReadOptions
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions
from support import homes

SUNDAY = datetime(2027, 1, 10, 23, 59, tzinfo=UTC).timestamp()
MONDAY = SUNDAY + 120


@pytest.fixture
def log(tmp_path):
    """The model answers with its one field. The folder's name is neither SQL nor a pattern."""
    root = tmp_path / "it's [a] log*"
    for _ in range(2):
        publish_table_model(tmp_path / "models", "echo")

    def write(version, role, at, answers):
        predictor = registry.load(tmp_path / "models", "echo", version)
        write_log(root, predictor, [{"x0": x} for x in answers.values()], list(answers), role, at)

    write(1, "live", SUNDAY, {"007": 10, 8: 20, "o'b": 99, None: 5})
    write(1, "live", MONDAY, {"o'b": 30, 9: 40})
    write(2, "shadow", MONDAY, {"o'b": 33.5, 9: 41})
    with log_files(root)[0].open("ab") as torn:
        torn.write(b'{"time":"2027-01-11T00:00:00.000000Z","request_id":"r","_id":"007","mod')
    return root


@pytest.fixture
def history(log, tmp_path, capsys):
    def run(*arguments, outcomes=None):
        if outcomes:
            (tmp_path / "outcomes.csv").write_bytes(outcomes)
            arguments += ("--outcomes", tmp_path / "outcomes.csv")
        folders = "--log", log, "--models", tmp_path / "models"
        return run_command(capsys, "history", "echo", *folders, *arguments)

    return run


def test_rows_are_found_by_id_or_by_request(history):
    def found(wanted):
        rows = [json.loads(" ".join(words)) for words in history("--id", wanted)[0]]
        return [(row["_id"], row["prediction"]) for row in rows]

    assert found("007") == [("007", 10)]
    assert found("o'b")[0] == ("o'b", 99) and len(found("o'b")) == 3
    assert found("request-3") == [(None, 5)]
    assert "no prediction of echo with the _id or request id '7'" in history("--id", "7")[1]


@pytest.mark.parametrize(
    "outcomes",
    [
        b"_id,y\n007,11\n8,23\no'b,33.5\n9,40\n",
        "Sales in January\n\nY;ID\n11,0;007\n23,0;8.0\n33,5;o'b\n40,0; 9\n".encode("utf-16"),
        b"customer,y\n007,11\n8,23\n8,23.0\no'b,33.5\n9,40\n9,\n",
    ],
    ids=["clean", "as saved by a spreadsheet", "repeated"],
)
def test_errors_are_by_version_and_week_with_shadows_apart(history, outcomes):
    table, said = history(outcomes=outcomes)
    assert [row[:6] for row in table[1:]] == [
        ["1", "live", "2027-01-04", "4", "2", "2"],
        ["1", "live", "2027-01-11", "2", "2", "1.75"],
        ["1", "live", "all", "6", "4", "1.875"],
        [],
        ["2", "shadow", "2027-01-11", "2", "2", "0.5"],
        ["2", "shadow", "all", "2", "2", "0.5"],
    ]
    assert "1 predictions are not scored" in said


def test_outcomes_that_cannot_be_joined_are_named(history):
    table, said = history(outcomes=b"_id,y\n7,11\n8,23\n8,24\n9,43\nnobody,1\no'b,soon\n")
    assert table[3][:6] == ["1", "live", "all", "6", "1", "3"]
    assert "such as '8', are repeated with different values" in said
    assert "2 ids, such as '7', match no logged prediction" in said
    assert "as '7' does from '007'" in said
    assert "such as 'soon', cannot be read" in said
    assert "has no outcome for any" in history(outcomes=b"_id,y\nnobody,1\n")[1]
    assert "needs the columns '_id' and 'y'" in history(outcomes=b"a,b,c\n1,2,3\n")[1]


def test_the_output_has_the_latest_row_of_each_id_and_overwrites_no_input(history, tmp_path):
    outcomes, output = b"_id,y\n007,11\no'b,33.5\n", tmp_path / "table.csv"
    history("--output", output, outcomes=outcomes)
    assert output.read_text() == "_id,x0,y\n007,10.0,11.0\no'b,30.0,33.5\n"
    assert stat.S_IMODE(output.stat().st_mode) == 0o600
    _, said = history("--output", tmp_path / "outcomes.csv", outcomes=outcomes)
    assert "would be overwritten" in said


def logged_homes(models, name, frame, target, tmp_path, capsys):
    """Returns the live version, its answers, and what runs the command with the outcomes."""
    live = registry.load(models, name, 1)
    records = json.loads(frame[live.reader.names].to_json(orient="records"))
    answers = write_log(tmp_path, live, records, list(range(len(frame))))
    frame[target].rename_axis("_id").to_csv(tmp_path / "outcomes.csv")
    options = "--log", tmp_path, "--models", models, "--outcomes", tmp_path / "outcomes.csv"
    return live, answers, partial(run_command, capsys, "history", name, *options)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_a_regression_is_scored_beside_its_card_and_retrains(models, tmp_path, capsys, suffix):
    frame, output = homes(200, seed=5), tmp_path / f"table.{suffix}"
    live, answers, history = logged_homes(models, "homes", frame, "price", tmp_path, capsys)
    *_, error, card_error, coverage, card_coverage = history("--output", output)[0][-1]
    assert float(error) == pytest.approx((frame.price - answers.outputs[:, 0]).abs().mean(), 1e-4)
    assert float(card_error) == pytest.approx(live.manifest.metrics["mae"], 1e-4)
    assert coverage == f"{frame.price.between(*answers.intervals.T).mean():.1%}"
    assert card_coverage == f"{live.manifest.metrics['interval_coverage']:.1%}"

    dataset = read_dataset(output, TrainOptions("price"), ReadOptions(), live.manifest)
    assert list(dataset.frame.columns) == live.reader.names
    assert list(dataset.frame["plot"]) == list(frame["plot"])
    assert np.array_equal(dataset.truth, frame.price)


def test_classes_match_in_any_spelling_and_reach_training_unchanged(models, tmp_path, capsys):
    frame = homes(60, seed=5).tail(50).reset_index().rename(columns={"town": "<img src=x>"})
    frame["size"] = np.where(frame.area < 100, " SMALL", "=Mid 100%")
    live, answers, history = logged_homes(models, "sizes", frame, "size", tmp_path, capsys)
    shouting = Predictor("sizes", 7, live.manifest, live.onnx)  # as if pruned since
    shouting.labels.json = [label.upper() for label in live.labels.json]
    write_log(
        tmp_path, shouting, frame[live.reader.names].to_dict("records"), list(range(50)), "shadow"
    )

    truth = frame["size"].str.strip().str.lower()
    error_rate = (truth != [live.labels.text[at] for at in answers.best()]).mean()
    table, _ = history("--output", tmp_path / "table.parquet")
    assert [float(row[5]) for row in table if "all" in row] == pytest.approx([error_rate] * 2)
    assert list(pd.read_parquet(tmp_path / "table.parquet")["size"]) == list(truth)
    assert "name the output .parquet or .xlsx" in history("--output", tmp_path / "table.csv")[1]
    assert not (tmp_path / "table.csv").exists()
