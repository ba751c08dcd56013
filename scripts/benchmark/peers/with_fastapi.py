"""A hand-written FastAPI and ONNX Runtime endpoint, tuned: orjson both ways, no validation, a frozen heap."""

import gc
import sys

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from scaled import MODELS, Model

app = FastAPI()
models = {folder.name: Model(folder.name) for folder in MODELS.iterdir() if (folder / "1").is_dir()}


@app.post("/{name}")
async def predict(request: Request) -> Response:
    outputs = models[request.path_params["name"]](orjson.loads(await request.body())["instances"])
    body = orjson.dumps({"predictions": outputs}, option=orjson.OPT_SERIALIZE_NUMPY)
    return Response(body, media_type="application/json")


gc.freeze()
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False, proxy_headers=False, server_header=False)
