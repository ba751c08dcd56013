"""format_1.zip holds what commit 95ae880 stored, on made-up data. Never renew it."""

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

ARCHIVE = Path(__file__).with_name("format_1.zip")  # so that no checkout changes its line ends
ANSWERS = json.loads(zipfile.Path(ARCHIVE, "answers.json").read_bytes())


@pytest.fixture
def stored(tmp_path):
    """A trained blend, two versions of an imported model, and the latter's labels file."""
    shutil.unpack_archive(ARCHIVE, tmp_path)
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


@pytest.mark.parametrize(("name", "version"), [("blend", 1), ("imported", 1), ("imported", 2)])
def test_it_opens_whole(stored, name, version):
    folder = stored / name / str(version)
    assert json.loads((folder / "manifest.json").read_bytes())["format"] == 1
    manifest = registry.load(stored, name, version).manifest
    assert len([store.read(folder, file, manifest) for file in manifest.files]) == 4


def test_new_artifacts_have_format_3_and_a_later_one_is_refused(stored):
    document = json.loads(manifests.encode(registry.load(stored, "blend", 1).manifest))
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
