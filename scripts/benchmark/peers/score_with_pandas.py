"""Scores a CSV file as a notebook would: pandas, the stored scaler, keras.predict, to_csv."""

import json
import sys
import time
from pathlib import Path

import joblib
import keras
import pandas as pd

folder, source, output = map(Path, sys.argv[1:])
manifest = json.loads((folder / "manifest.json").read_bytes())
names = [feature["name"] for feature in manifest["features"]]
model = keras.saving.load_model(folder / "model.keras")
scaler = joblib.load(folder / "scaler.joblib")
started = time.perf_counter()
frame = pd.read_csv(source)
inputs = scaler.transform(frame[names])
frame["prediction"] = model.predict(inputs, batch_size=8192, verbose=0)[:, 0]
frame.to_csv(output, index=False)
print(time.perf_counter() - started)
