"""Offline training and import. `table.train_table` and `digits.train_digits` are the public API."""

import os

os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
