"""FastAPI around skrub's pipeline, which it first fits on $BENCHMARK_TABLE to predict `price`.

Each request is one record. It gets no validation, and orjson both ways.
"""

import gc
import os
import sys

import orjson
import pandas as pd
import skrub
import uvicorn
from fastapi import FastAPI, Request, Response

app = FastAPI()
table = pd.read_csv(os.environ["BENCHMARK_TABLE"])
truth = table.pop("price")
WITH_UNITS = ("driven", "economy", "engine")


def as_numbers(record):
    """The pipeline reads no units. Reading them here costs less than a step of pandas would."""
    return record | {name: float(record[name].split()[0].replace(",", "")) for name in WITH_UNITS}


pipeline = skrub.tabular_pipeline("regressor")
pipeline.fit(pd.DataFrame(map(as_numbers, table.to_dict("records"))), truth)


@app.post("/listing")
async def predict(request: Request) -> Response:
    frame = pd.DataFrame([as_numbers(orjson.loads(await request.body()))])
    body = orjson.dumps({"prediction": float(pipeline.predict(frame)[0])})
    return Response(body, media_type="application/json")


gc.freeze()
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False)
