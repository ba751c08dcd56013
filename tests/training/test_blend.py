"""The default model: what it is taught by, and which rows its scores come from."""

import numpy as np
import pandas as pd
import pytest

import noskew
from noskew import recipes
from noskew.training.objective import Objective, choose_objective
from noskew.training.table import teachers
from noskew.training.table.folds import FoldTrainer
from noskew.training.table.synthetic_rows import mixed_rows
from noskew.training.table.target_scale import TargetScale


def test_test_rows_teach_the_published_model_and_not_the_scored_one(tmp_path):
    """Only the test rows, which are those past 0.8, show that the target jumps there."""
    x = np.r_[np.linspace(0, 0.7, 160), np.linspace(0.8, 1, 40)]
    truth = 10 * np.sin(9 * x) + 50 * (x >= 0.8)
    rows = np.arange(200)
    dataset = recipes.Dataset(pd.DataFrame({"x": x}), "y", truth, rows[:160], rows[160:])
    recipes.train_table(recipes.Job("jump", tmp_path), dataset)

    model = noskew.load("jump", tmp_path)
    assert model.card["metrics"]["mae"] > 30
    assert model.card["metrics"]["interval_coverage"] < 0.5
    assert model.card["interval"]["coverage"] < 0.5
    served = model.predict(dataset.frame[160:])["predictions"]
    assert np.abs(served - truth[160:]).mean() < 15


def test_mixed_rows_are_new_and_keep_each_field_whole():
    random = np.random.default_rng(0)
    amount = random.normal(size=(100, 1))
    one_hot = np.eye(3)[random.integers(3, size=100)]
    real = np.hstack([amount, 2 * amount, one_hot], dtype=np.float32)
    rows = mixed_rows(real, np.array([0, 0, 1, 1, 1]), 5000, random)
    assert rows.shape == (5000, 5)
    assert len(np.unique(rows[:, 0].round(4))) > 300
    np.testing.assert_allclose(rows[:, 1], 2 * rows[:, 0])
    assert np.unique(rows[:, 2:], axis=0).tolist() == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize("class_count", [2, 3])
def test_trees_teach_a_class_that_some_folds_lack(class_count):
    inputs = np.linspace(0, 1, 50, dtype=np.float32)[:, None]
    truth = np.r_[0, 1 + np.arange(49) * (class_count - 1) // 49]
    trainer = FoldTrainer(
        inputs, 1, truth, class_count, np.arange(50) % 5, 40, 0, print, Objective("log loss")
    )
    trees = teachers.fit_trees(trainer, inputs, np.eye(class_count)[truth])
    assert len(trees) == 2
    for teacher in trees:
        assert np.isfinite(teacher.out_of_fold).all()
        assert (teacher.out_of_fold.argmax(axis=1) == truth).mean() > 0.85


@pytest.mark.parametrize(("lowest", "is_logarithmic"), [(0, True), (-1, False)])
def test_a_skewed_target_is_learned_as_its_logarithm_unless_it_is_negative(lowest, is_logarithmic):
    truth = np.r_[lowest, np.random.default_rng(0).lognormal(size=200)]
    scale = TargetScale.fit(truth, choose_objective(truth, "median"))
    assert (scale.offset is not None) == is_logarithmic
    np.testing.assert_allclose(scale.to_target(scale.to_network(truth)), truth, atol=1e-9)
