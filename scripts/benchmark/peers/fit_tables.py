"""Fits skrub's pipeline and CatBoost on FOLDER/train.csv, and predicts FOLDER/test.csv.

Arguments: FOLDER TARGET MEASURE. It writes FOLDER/skrub.csv and FOLDER/CatBoost.csv, with the
columns `prediction` and `confidence` that `noskew predict` writes.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import skrub
from catboost import CatBoostClassifier, CatBoostRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline

_LEADING_NUMBER = r"^\W*(\d[\d,]*\.?\d*)"


def leading_numbers(column):
    digits = column.astype("string").str.extract(_LEADING_NUMBER)[0].str.replace(",", "")
    return pd.to_numeric(digits, errors="coerce").astype(float)


def with_leading_numbers(frame):
    """`51,000 mi.` also gives a column with 51000."""
    numbers = {
        f"{name} number": leading_numbers(column)
        for name, column in frame.select_dtypes(exclude="number").items()
    }
    return frame.assign(**{name: x for name, x in numbers.items() if x.notna().mean() > 0.5})


def rivals(is_regression):
    settings = {"learning_rate": 0.06, "verbose": 0, "allow_writing_files": False}
    if is_regression:
        trees = HistGradientBoostingRegressor(loss="absolute_error", random_state=0)
        pipeline = skrub.tabular_pipeline(trees)
        catboost = CatBoostRegressor(loss_function="MAE", **settings)
    else:
        pipeline = skrub.tabular_pipeline("classifier")
        del settings["learning_rate"]  # for a classifier, CatBoost chooses it from the table's size
        catboost = CatBoostClassifier(**settings)
    vectorizer = skrub.TableVectorizer(datetime=skrub.DatetimeEncoder(add_weekday=True))
    return {"skrub": pipeline, "CatBoost": make_pipeline(vectorizer, catboost)}


def main(folder, target, measure):
    train, test = (pd.read_csv(folder / f"{part}.csv") for part in ("train", "test"))
    truth = train.pop(target)
    fields = with_leading_numbers(pd.concat([train, test], ignore_index=True))
    train, test = fields[: len(train)], fields[len(train) :]
    is_regression = measure == "MAE"
    if is_regression:
        truth = truth if pd.api.types.is_numeric_dtype(truth) else leading_numbers(truth)
    use_logarithm = is_regression and truth.min() >= 0 and truth.skew() > 1
    for name, model in rivals(is_regression).items():
        model.fit(train, np.log1p(truth) if use_logarithm else truth)
        predicted = model.predict(test).ravel()
        answers = pd.DataFrame({"prediction": np.expm1(predicted) if use_logarithm else predicted})
        if not is_regression:
            answers["confidence"] = model.predict_proba(test).max(axis=1)
        answers.to_csv(folder / f"{name}.csv", index=False)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
