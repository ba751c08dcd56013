"""What commits 95ae880 (format_1.zip) and 9b0c21c (format_2.zip) stored, on made-up data.

Never renew them.
"""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import noskew
from noskew import registry
from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.errors import BadArtifact
from support import CAR, SHIPPED

# They are archives, so that no checkout changes their line ends.
ARCHIVES = [Path(__file__).with_name(f"format_{number}.zip") for number in (1, 2)]
ANSWERS = [
    case
    for archive in ARCHIVES
    for case in json.loads(zipfile.Path(archive, "answers.json").read_bytes())
]


@pytest.fixture
def stored(tmp_path):
    """In format 1: a blend, and two versions of an imported model with their labels file.

    In format 2: a blend with a unit, a date and a text.
    """
    for archive in ARCHIVES:
        shutil.unpack_archive(archive, tmp_path)
    return tmp_path / "models"


@pytest.mark.parametrize("case", ANSWERS, ids=lambda case: f"{case['name']} {case['label']}")
def test_it_gives_the_answers_that_it_gave(stored, case):
    reply = noskew.load(case["name"], stored, case["label"]).predict(case["records"])
    assert reply.keys() == case["reply"].keys()
    for key, expected in case["reply"].items():
        if np.asarray(expected).dtype.kind == "f":  # other processors round differently
            np.testing.assert_allclose(reply[key], expected, rtol=1e-5)
        else:
            assert reply[key] == expected


@pytest.mark.parametrize(
    ("name", "version", "format_number"),
    [("blend", 1, 1), ("imported", 1, 1), ("imported", 2, 1), ("listings", 1, 2)],
)
def test_it_opens_whole(stored, name, version, format_number):
    folder = stored / name / str(version)
    assert json.loads((folder / "manifest.json").read_bytes())["format"] == format_number
    manifest = registry.load(stored, name, version).manifest
    assert len([store.read(folder, file, manifest) for file in manifest.files]) == 4


def test_new_artifacts_have_format_3_and_a_later_one_is_refused():
    document = json.loads(manifests.encode(manifests.Manifest("regression", "y", [])))
    assert document["format"] == 3
    with pytest.raises(BadArtifact, match=r"format 4.*upgrade noskew"):
        manifests.decode(json.dumps(document | {"format": 4}).encode())


def test_a_retrain_keeps_its_fields_and_says_what_force_would_gain(stored, capsys):
    old = noskew.load("blend", stored)
    new = noskew.train(pd.read_csv(stored.parent / "homes.csv"), "price", "blend", stored)
    kinds = [[(x["name"], x["type"]) for x in model.card["features"]] for model in (old, new)]
    assert (new.version, kinds[0]) == (2, kinds[1])
    gain = "--force would also read 'ram' as numbers in 'GB', 'sold' as dates, 'title' as text"
    assert gain in capsys.readouterr().err


def test_both_versions_of_car_price_give_the_same_answers():
    rows = np.random.default_rng(0).uniform(0.5, 1.5, (500, len(CAR))) * list(CAR.values())
    first, second = (noskew.load("car-price", SHIPPED, number).predict(rows) for number in (1, 2))
    assert first | {"version": 2} == second
    assert "<p>km, condition." in (SHIPPED / "car-price" / "2" / "report.html").read_text()
