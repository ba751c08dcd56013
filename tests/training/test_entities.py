"""Rows that repeat a patient, and a date that orders them."""

import json

import numpy as np
import pandas as pd
import pytest

import noskew
from noskew.preprocessing.columns import entity
from noskew.preprocessing.columns.types import column_type
from noskew.schema import Feature
from noskew.training.table import new_entities
from support import Server


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    """Each patient has a level of their own, and all rise by 8 on the last sixth of the days."""
    random = np.random.default_rng(0)
    days, patients = np.divmod(np.arange(600), 20)
    frame = pd.DataFrame({"patient": 7001 + 13 * patients, "dose": random.normal(size=600)})
    frame["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    levels = random.normal(100, 15, 20)[patients]
    frame["level"] = levels + frame.dose + 8 * (days >= 25) + random.normal(0, 0.5, 600)
    models = tmp_path_factory.mktemp("visits")
    return frame, models, noskew.train(frame, target="level", name="visits", models=models)


def test_the_scores_are_of_later_rows_which_the_published_model_has_seen(visits):
    frame, _, model = visits
    card, latest = model.card, frame.tail(100)
    assert card["split"] == {"kind": "time", "time": "seen"}
    assert 5 < card["metrics"]["mae"] < 9
    answers = model.predict(latest.assign(seen="2024-02-15"))
    assert np.abs(answers["predictions"] - latest.level).mean() < 3
    # Only the rise, which no earlier row foretold, calls for intervals this wide.
    assert np.median(np.ptp(answers["intervals"], axis=1)) > 12


def test_both_scores_are_stored_and_a_new_patient_gets_a_warning_by_every_route(visits):
    _, models, model = visits
    metrics = model.card["metrics"]
    assert metrics["new_entity_r2"] < 0.4 < 0.6 < metrics["r2"]
    assert any("--group patient" in note for note in model.card["notes"])
    rows = [{"patient": each, "dose": 0.5, "seen": "2024-01-20"} for each in (7014, 7015)]
    with Server(models) as server:
        known, new, both = (
            server.post("/models/visits/predict", json=body).json()
            for body in (rows[0], rows[1], rows)
        )
        scored = server.post(
            "/models/visits/predict",
            content=pd.DataFrame(rows).to_csv(index=False),
            headers={"content-type": "text/csv", "accept": "text/csv"},
        )
    assert (known["warnings"], new["warnings"][0]["code"]) == ([], "unseen_entity")
    for reply in (both, model.predict(pd.DataFrame(rows))):
        assert [(x["row"], x["field"]) for x in reply["warnings"]] == [(1, "patient")]
    assert ["unseen_entity" in line for line in scored.text.splitlines()] == [False, False, True]
    stored = json.loads((models / "visits" / "1" / "manifest.json").read_text())
    assert "7014" not in stored["features"][0]["notation"]["entities"].split()


def test_a_category_knows_its_entities_however_they_are_spelled():
    known = {entity.KEY: entity.digests(["P01", "P02", np.nan])}
    field = column_type(Feature("patient", "string", categories=["P01", "P02"], notation=known))
    _, errors, warnings = field.read([" p02", None, "P03"])
    assert (errors, [(x.rows, x.code) for x in warnings]) == ([], [([2], "unseen_entity")])
    assert field.outlier() is None
    assert field.card()["accepts_unseen"]


@pytest.mark.parametrize("effect", [0, 3])
def test_a_second_fit_is_spent_only_on_entities_that_matter(effect):
    random = np.random.default_rng(0)
    patients, inputs = np.arange(600) % 40, random.normal(size=(600, 2))
    inputs[:, 1] = patients
    targets = inputs[:, :1] + effect * random.normal(size=(40, 1))[patients]
    targets += random.normal(0, 0.5, (600, 1))
    rows = np.arange(600)
    found = new_entities._trees_do_worse(inputs, inputs, targets, rows, patients, random)
    assert found == bool(effect)
