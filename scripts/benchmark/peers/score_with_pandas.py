"""Scores a CSV file as a notebook would: pandas, the stored scaler, keras.predict, to_csv."""

import json
import sys
import time
from pathlib import Path

import joblib
import keras
import pandas as pd

folder, source, output = map(Path, sys.argv[1:])
names = [feature["name"] for feature in json.loads((folder / "manifest.json").read_bytes())["features"]]
model, scaler = keras.saving.load_model(folder / "model.keras"), joblib.load(folder / "scaler.joblib")
started = time.perf_counter()
frame = pd.read_csv(source)
frame["prediction"] = model.predict(scaler.transform(frame[names]), batch_size=8192, verbose=0)[:, 0]
frame.to_csv(output, index=False)
print(time.perf_counter() - started)
