"""Made-up tables and pictures for the wide benchmark."""

import io

import numpy as np
import pandas as pd
from PIL import Image
from servers import SCRATCH

import noskew

MODELS = SCRATCH / "models"
TABLE_MODELS = ("boston", "auto-mpg", "own")


def training_table(rows: int, numbers: int) -> pd.DataFrame:
    """Friedman's first function, beside useless numbers, missing values and two categories."""
    random = np.random.default_rng(rows)
    x = random.random((rows, numbers)).round(4)
    frame = pd.DataFrame(x).add_prefix("x")
    frame["kind"] = random.choice(list("abcdef"), rows)
    frame["side"] = random.choice(["left", "right"], rows)
    signal = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    frame["y"] = (signal + 5 * (frame["kind"] == "a") + random.normal(size=rows)).round(3)
    frame["x4"] = frame["x4"].mask(random.random(rows) < 0.1)
    return frame


def rows_for(model: str, rows: int) -> pd.DataFrame:
    """Rows within a model's ranges. Where a value may be missing, a tenth are."""
    random = np.random.default_rng(0)
    columns = {}
    for field in noskew.load(model, MODELS).card["features"]:
        if "categories" in field:
            values = random.choice(field["categories"], rows)
        else:
            lowest, highest = field["range"]
            values = random.uniform(lowest, highest, rows).round(3)
        is_missing = field["nullable"] & (random.random(rows) < 0.1)
        columns[field["name"]] = pd.Series(values).mask(is_missing)
    return pd.DataFrame(columns)


def digit_pixels() -> np.ndarray:
    pixels = noskew.load("digits", MODELS).card["example"]["pixels"]
    return np.array(pixels, np.uint8).reshape(28, 28)


def digit_file(width: int, height: int, kind: str) -> bytes:
    """Dark ink on white. A JPEG has a photo's grain."""
    pixels = np.asarray(Image.fromarray(255 - digit_pixels()).resize((width, height)))
    if kind == "JPEG":
        grain = np.random.default_rng(0).integers(0, 12, pixels.shape)
        pixels = (pixels - grain).clip(0).astype(np.uint8)
    file = io.BytesIO()
    Image.fromarray(pixels).convert("RGB").save(file, kind, quality=90)
    return file.getvalue()
