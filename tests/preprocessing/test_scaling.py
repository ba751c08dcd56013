"""A row is checked and scaled alike in a batch of any size."""

import numpy as np
import pytest

from noskew import registry
from noskew.preprocessing.batch import Batch


@pytest.mark.parametrize("name", ["boston", "auto-mpg", "homes"])
def test_the_size_of_a_batch_changes_no_input_and_the_batch_stays_as_it_was(models, name):
    predictor = registry.load(models, name, 1)
    rows = predictor.reader.records([probe.values for probe in predictor.manifest.probes]).values
    rows[0, 1], rows[1, 2] = 1e6, np.inf

    def prepared(values):
        before = values.copy()
        found = predictor.rules.prepare(Batch(values))
        np.testing.assert_equal(values, before)
        flagged = {row for each in found.errors + found.warnings for row in each.rows}
        return np.column_stack([found.inputs, [row in flagged for row in range(len(values))]])

    alone = np.concatenate([prepared(row[None]) for row in rows])
    assert alone[:2, -1].all()
    for size in (3, 500, 40, 20_000, 501):
        chosen = np.random.default_rng(size).integers(len(rows), size=size)
        np.testing.assert_equal(prepared(rows[chosen]), alone[chosen])
