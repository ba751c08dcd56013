"""Times an imported XGBoost pipeline and a random forest beside the usual ways to serve them.

The server has one core and wrk another. Every model has its library's default size, and one thread.
"""

import argparse
import json
import os
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any, NamedTuple

import client
import joblib
import numpy as np
import pandas as pd
import servers
from bodies import Request, compact_json
from markdown_table import print_table
from samples import training_table
from servers import Launch, Setup
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor

import noskew

_FOLDER = servers.SCRATCH / "imported"
_TRAINING_ROWS, _SENT_ROWS = 5000, 4000
_CONNECTIONS = {1: 32, 1000: 4}  # by the records in a request
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_BARE = "booster"  # the XGBoost pipeline's last step, which is all that MLServer's runtime takes

Pipelines = dict[str, Any]


class Contender(NamedTuple):
    title: str
    server: str
    request: Callable[[str, pd.DataFrame], Request]
    models: tuple[str, ...] = ("xgboost", "forest")
    sizes: tuple[int, ...] = (1, 1000)


def fit_models() -> tuple[Pipelines, pd.DataFrame]:
    """Saves and publishes them. Also returns rows that they have not seen."""
    rows = training_table(_TRAINING_ROWS + _SENT_ROWS, numbers=8)
    truth = rows.pop("y")
    known, new = slice(_TRAINING_ROWS), slice(_TRAINING_ROWS, None)
    shutil.rmtree(_FOLDER, ignore_errors=True)
    pipelines = {}
    estimators = {
        "xgboost": XGBRegressor(n_jobs=1),
        "forest": RandomForestRegressor(random_state=0),
    }
    for name, estimator in estimators.items():
        numbers = make_pipeline(SimpleImputer(), StandardScaler())
        columns = make_column_transformer(
            (numbers, make_column_selector(dtype_include="number")),
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["kind", "side"]),
        )
        pipelines[name] = make_pipeline(columns, estimator).fit(rows[known], truth[known])
        (_FOLDER / "pickles" / name).mkdir(parents=True)
        joblib.dump(pipelines[name], _FOLDER / "pickles" / name / "model.joblib")
        noskew.publish(pipelines[name], name, rows[new], truth[new], _FOLDER / "models")
    pipelines["xgboost"][-1].save_model(_FOLDER / "booster.json")
    # A peer that makes a frame of one record cannot tell the type of a missing value.
    return pipelines, rows[new].dropna()


def _fastapi(setup: Setup) -> Launch:
    launch = servers.script(setup, "joblib", "with_joblib.py")
    return Launch([*launch.command, _FOLDER / "pickles"], _ONE_THREAD)


def _mlserver(setup: Setup, batching: bool) -> Launch:
    pickles = _FOLDER / "pickles"
    runtimes = {
        "xgboost": ("mlserver_sklearn.SKLearnModel", pickles / "xgboost" / "model.joblib"),
        "forest": ("mlserver_sklearn.SKLearnModel", pickles / "forest" / "model.joblib"),
        _BARE: ("mlserver_xgboost.XGBoostModel", _FOLDER / "booster.json"),
    }
    models = {
        name: {"implementation": runtime, "parameters": {"uri": str(file)}}
        for name, (runtime, file) in runtimes.items()
    }
    folder = _FOLDER / f"mlserver-{batching}"
    servers.write_mlserver_settings(folder, models, setup, batching)
    return Launch([servers.install("mlserver-runtimes") / "mlserver", "start", folder], _ONE_THREAD)


def _records(path: str, model: str, rows: pd.DataFrame) -> Request:
    records = rows.to_dict("records")
    return Request(path.format(model), compact_json(records if len(rows) > 1 else records[0]))


def _columns(model: str, rows: pd.DataFrame) -> Request:
    """A tensor for each field, which MLServer makes a frame of."""
    inputs = []
    for name, column in rows.items():
        tensor = {"name": name, "shape": [len(rows), 1], "datatype": "FP64", "data": list(column)}
        if column.dtype.kind != "f":
            tensor |= {"datatype": "BYTES", "parameters": {"content_type": "str"}}
        inputs.append(tensor)
    body = {"parameters": {"content_type": "pd"}, "inputs": inputs}
    return Request(f"/v2/models/{model}/infer", compact_json(body))


def _encoded(pipelines: Pipelines, model: str, rows: pd.DataFrame) -> Request:
    values = pipelines[model][0].transform(rows).astype(np.float32)
    data = json.loads(f"[{','.join(values.ravel().astype(str))}]")  # with float32's few digits
    tensor = {"name": "input", "shape": values.shape, "datatype": "FP32", "data": data}
    return Request(f"/v2/models/{_BARE}/infer", compact_json({"inputs": [tensor]}))


_SERVERS: dict[str, Callable[[Setup], Launch]] = {
    "noskew": partial(servers.noskew, models=_FOLDER / "models"),
    "fastapi": _fastapi,
    "mlserver": partial(_mlserver, batching=False),
    "batching": partial(_mlserver, batching=True),
}


def contenders_of(pipelines: Pipelines) -> tuple[list[Contender], list[Contender]]:
    """Those that take raw, named fields, noskew first; and those whose client must encode them."""
    named = [
        Contender("noskew", "noskew", partial(_records, "/models/{}/predict")),
        Contender("FastAPI + joblib", "fastapi", partial(_records, "/{}")),
        Contender("MLServer sklearn", "mlserver", _columns),
        Contender("MLServer sklearn, batching", "batching", _columns, sizes=(1,)),
    ]
    encode, title = partial(_encoded, pipelines), "MLServer xgboost, encoded by the client"
    encoded = [
        Contender(title, "mlserver", encode, ("xgboost",)),
        Contender(f"{title}, batching", "batching", encode, ("xgboost",), (1,)),
    ]
    return named, encoded


def measure(
    contenders: list[Contender], pipelines: Pipelines, rows: pd.DataFrame, rounds: int, seconds: int
) -> dict[tuple[str, str, int], float]:
    """Requests a second, by title, model and size. Each must answer as the pipeline itself does."""
    cases = []
    rates = defaultdict(list)
    with ExitStack() as stack:
        ports = {name: servers.free_port() for name in _SERVERS}
        for name, launch in _SERVERS.items():
            stack.enter_context(servers.running(launch(Setup(ports[name]))))
        for each in contenders:
            for model in each.models:
                for size in each.sizes:
                    batches = [rows.sample(size, random_state=n) for n in range(4 + 124 // size)]
                    requests = [each.request(model, batch) for batch in batches]
                    client.wait_until_answered(ports[each.server], requests[0])
                    answers = client.ask(ports[each.server], requests[0])
                    expected = pipelines[model].predict(batches[0])
                    np.testing.assert_allclose(answers, expected, atol=1e-4, err_msg=each.title)
                    cases.append((each, model, size, requests))
        for number in range(1, rounds + 1):
            print(f"round {number} of {rounds}", file=sys.stderr)
            for each, model, size, requests in cases:
                measures = client.load(ports[each.server], requests, _CONNECTIONS[size], seconds)
                rates[each.title, model, size].append(measures["rate"])
    return {case: median(found) for case, found in rates.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="default: 3")
    parser.add_argument("--seconds", type=int, default=2, help="for each case; default: 2")
    options = parser.parse_args()
    os.sched_setaffinity(0, {servers.CLIENT_CORE})
    pipelines, rows = fit_models()
    named, encoded = contenders_of(pipelines)
    rates = measure(named + encoded, pipelines, rows, options.rounds, options.seconds)

    works = [(model, size) for model in pipelines for size in _CONNECTIONS]
    table = []
    for each in named + encoded:
        found = [rates.get((each.title, *work)) for work in works]
        table.append([each.title, *("" if rate is None else f"{rate:,.0f}" for rate in found)])
    for title, peers in {"named fields": named[1:], "all": named[1:] + encoded}.items():
        best = [max(rates.get((each.title, *work), 0) for each in peers) for work in works]
        ratios = [rates["noskew", *work] / rate for work, rate in zip(works, best, strict=True)]
        table.append([f"noskew over the best of {title}", *(f"{x:.1f}" for x in ratios)])
    print(f"Requests a second, on Python {servers.python_version()}\n")
    print_table(["Server", *(f"{model}, {size:,} at once" for model, size in works)], table)


if __name__ == "__main__":
    main()
