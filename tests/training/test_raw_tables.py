"""`noskew.train`, and what it stores and keeps of units, dates and text."""

import joblib
import keras
import numpy as np
import pandas as pd
import pytest

import noskew
from listings import listings, trained
from noskew import registry
from noskew.errors import NoskewError
from noskew.tables.frame import FrameTable
from noskew.tables.options import ReadOptions
from noskew.training.data.builder import read_dataset
from noskew.training.data.options import TrainOptions


def test_the_stored_scaler_and_keras_model_give_the_served_answers(models):
    folder = trained(models) / "listings" / "1"
    model, frame = noskew.load("listings", trained(models)), listings(200, seed=3)
    expanded = pd.DataFrame(model.expand(frame))
    scaled = joblib.load(folder / "scaler.joblib").transform(expanded)
    expected = keras.saving.load_model(folder / "model.keras").predict(scaled, verbose=0)[:, 0]
    served = model.predict(frame)["predictions"]
    np.testing.assert_allclose(served, expected, rtol=5e-7, atol=1e-4 * expected.std())


@pytest.mark.slow
def test_one_text_column_and_a_label_train_and_rare_words_are_not_stored(tmp_path):
    random = np.random.default_rng(0)
    filler = ["the", "food", "was", "and", "service", "today", "very", "we", "table", "came"]
    moods = {"good": ["delicious", "отлично", "好吃"], "bad": ["horrible", "ужасно", "太慢"]}
    labels = random.choice(list(moods), 400)
    texts = [" ".join([*random.choice(filler, 6), random.choice(moods[x])]) for x in labels]
    texts[0] += " Zbigniew 5550123"
    pd.DataFrame({"review": texts, "mood": labels}).to_csv(tmp_path / "t.csv", index=False)
    model = noskew.train(tmp_path / "t.csv", target="mood", name="m", models=tmp_path, seed=1)
    unseen = [["Deliciously done!"], ["это ужасно"], ["很好吃"]]
    assert model.predict(unseen)["predictions"] == ["good", "bad", "good"]
    assert model.explain({"review": "horrible"})["class"] == "bad"
    for name in ("manifest.json", "report.html"):
        stored = (tmp_path / "m" / "1" / name).read_text().casefold()
        assert "zbig" not in stored
        assert " 5550123" not in stored


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (listings(50), {"dorp": "ref"}, "no option 'dorp'"),
        (listings(50), {"task": "guess"}, "task must be one of"),
        (listings(50), {"text": "nope"}, "no column 'nope'"),
        ([1, 2], {}, "not a list"),
    ],
    ids=range(4),
)
def test_mistakes_from_python_are_named(tmp_path, data, options, cause):
    with pytest.raises(NoskewError, match=cause):
        noskew.train(data, target="price", name="m", models=tmp_path, **options)


def test_a_retrain_keeps_units_and_the_order(models):
    live = registry.load(trained(models), "listings", 1).manifest

    def read(frame):
        table = FrameTable(frame, ReadOptions())
        return read_dataset(table, TrainOptions("price"), ReadOptions(), live)

    frame = listings(300, seed=4)
    kept = read(frame.assign(driven=np.arange(300), listed=["03/04/2024", "04/04/2024"] * 150))
    assert kept.notations["driven"].units == ["mi."]
    assert kept.frame.listed[1] - kept.frame.listed[0] == 86_400
    for change, cause in [
        ({"driven": frame.driven.str.replace("mi.", "km")}, "from 'mi.' to 'km'"),
        ({"price": frame.price.str.replace("kr", "zł")}, "from 'kr' to 'zł'"),
        ({"listed": ["03/24/2024", "04/04/2024"] * 150}, "order of 'listed'"),
    ]:
        with pytest.raises(NoskewError, match=f"not published.*{cause}.*--force"):
            read(frame.assign(**change))
