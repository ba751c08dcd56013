"""FastAPI around pickled pipelines, tuned by hand: orjson both ways, and no validation."""

import gc
import sys
from pathlib import Path

import joblib
import orjson
import pandas as pd
import sklearn
import uvicorn
from fastapi import FastAPI, Request, Response

sklearn.set_config(assume_finite=True, skip_parameter_validation=True)
app = FastAPI()
models = {file.parent.name: joblib.load(file) for file in Path(sys.argv[2]).glob("*/*.joblib")}


@app.post("/{name}")
async def predict(request: Request) -> Response:
    document = orjson.loads(await request.body())
    frame = pd.DataFrame(document if isinstance(document, list) else [document])
    predictions = models[request.path_params["name"]].predict(frame)
    body = orjson.dumps({"predictions": predictions}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


gc.freeze()
uvicorn.run(
    app,
    port=int(sys.argv[1]),
    log_level="warning",
    access_log=False,
    proxy_headers=False,
    server_header=False,
)
