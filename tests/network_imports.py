"""Runs `noskew import` in this process, in the current folder."""

import numpy as np
import pytest

import noskew
from noskew.cli.main import main


def imported(file, *options):
    """The imported model, or the message of the refusal."""
    with pytest.raises(SystemExit) as stopped:
        main(["import", str(file), "--name", "m", "--models", "models", *options])
    return stopped.value.code or noskew.load("m", "models")


def same(served, expected):
    np.testing.assert_allclose(served, np.squeeze(expected), atol=1e-5)
