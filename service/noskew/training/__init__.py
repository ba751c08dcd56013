"""Offline training and import. Training scripts use it through `noskew.recipes`."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# By default OpenMP's threads spin while they wait for each other. Where other programs keep the
# cores busy, scikit-learn's boosted trees then take minutes on a table of a few hundred rows.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
