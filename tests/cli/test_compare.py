"""noskew compare"""

import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

from logged import run_command
from made_up_models import publish_variant
from noskew import registry
from noskew.artifact import manifest as manifests
from noskew.artifact import store
from support import CAR, car_version


@pytest.fixture(scope="module")
def cars(tmp_path_factory):
    """A models folder, and rows whose prices are near the answers of version 2."""
    root, random = tmp_path_factory.mktemp("cars"), np.random.default_rng(0)
    for number in (1, 30):
        store.publish(root, "car", car_version(number)[0])
    frame = pd.DataFrame([CAR] * 200).assign(km=random.integers(50_000, 140_000, 200))
    versions = [registry.load(root, "car", version) for version in (1, 2)]
    answers = [each.answer(frame.to_dict("records")).outputs[:, 0] for each in versions]
    truth = (answers[1] + random.normal(0, 100, 200)).round(1)
    return root, frame.assign(**{versions[0].manifest.target: truth}), answers


def test_the_difference_has_its_interval_and_the_farthest_rows_are_listed(cars, tmp_path, capsys):
    root, frame, answers = cars
    frame = frame.astype({"hp": object}).assign(_id=[f"c{row}" for row in range(200)])
    frame.loc[0, "hp"] = "many"
    frame.to_csv(tmp_path / "cars.csv", sep=";", decimal=",", index=False)
    lines, said = run_command(
        capsys, "compare", "car", 1, 2, tmp_path / "cars.csv", "--models", root
    )

    first, second = (np.abs(each - frame.iloc[:, -2])[1:] for each in answers)
    change = second - first
    low, high = change.mean() + np.array([-1.96, 1.96]) * change.sem()
    [row] = [line for line in lines if line[:1] == ["MAE"]]
    numbers = [float(word) for word in row[1:7] if word != "to"]
    assert numbers == pytest.approx([first.mean(), second.mean(), change.mean(), low, high], 1e-4)
    assert row[7:] == ["version", "2", "is", "better"]
    farthest = 1 + np.abs(answers[0] - answers[1])[1:].argmax()
    assert lines[-10][:2] == [str(farthest + 2), f"c{farthest}"]
    assert "refuses 1 rows" in said and "'many'" in said
    assert ["warning:"] not in [line[:1] for line in lines]


def test_rows_are_weighted_as_in_training(cars, tmp_path, capsys):
    root, frame, answers = cars
    shutil.copytree(root, tmp_path / "models")
    publish_variant(tmp_path / "models", registry.load(root, "car", 2), weight="w")
    weights = np.arange(200) % 5
    frame.assign(w=weights).to_csv(tmp_path / "cars.csv", index=False)
    arguments = "car", 1, 3, tmp_path / "cars.csv", "--models", tmp_path / "models"
    [row] = [x for x in run_command(capsys, "compare", *arguments)[0] if x[:1] == ["MAE"]]
    expected = np.average(np.abs(answers[1] - frame.iloc[:, -1]), weights=weights)
    assert float(row[2]) == pytest.approx(expected, 1e-4)


def test_a_file_without_the_target_is_compared_in_the_base_install(cars, tmp_path):
    root, frame, _ = cars
    frame[list(CAR)].to_csv(tmp_path / "cars.csv", index=False)
    absent = "pandas", "pyarrow", "sklearn", "scipy", "duckdb", "keras", "onnx"
    program = f"import sys; sys.modules.update(dict.fromkeys({absent})); import noskew.__main__"
    arguments = "compare", "car", "1", "2", tmp_path / "cars.csv", "--models", root
    output = subprocess.check_output([sys.executable, "-c", program, *arguments], text=True)
    assert "neither can be scored" in output and "They differ most on" in output


def test_classes_are_compared_by_name_and_a_training_file_is_named(models, tmp_path, capsys):
    """Version 2 is the same network with two of its labels swapped."""
    shutil.copytree(models / "sizes", tmp_path / "sizes")
    live = registry.load(models, "sizes", 1)
    first, second, third = live.manifest.classes
    swapped = replace(live.manifest, classes=[second, first, third], data_sha256=None)
    files = {"manifest.json": manifests.encode(swapped), "model.onnx": live.onnx}
    store.publish(tmp_path, "sizes", files)
    run_command(capsys, "label", "sizes", "old", 1, "--models", tmp_path)

    compare = "compare", "sizes", "--models", tmp_path
    lines, _ = run_command(capsys, *compare, "old", 2, models / "sizes.csv")
    text = "\n".join(map(" ".join, lines))
    records = pd.read_csv(models / "sizes.csv").drop(columns="size").to_dict("records")
    moved = sum(position < 2 for position in live.answer(records).best())
    assert f"They answer {moved} rows" in text
    assert text.count("version 1 is better") == 2
    assert text.count("was made from this very file") == 1
    assert "both are version 1" in run_command(capsys, *compare, "old", 1, models / "sizes.csv")[1]
