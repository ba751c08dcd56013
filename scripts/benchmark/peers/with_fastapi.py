"""FastAPI and ONNX Runtime, tuned by hand: orjson both ways, no validation, a frozen heap."""

import gc
import sys

import orjson
import uvicorn
from fastapi import FastAPI, Request, Response
from scaled import KEY, MODELS, Model, is_key

app = FastAPI()
models = {folder.name: Model(folder.name) for folder in MODELS.iterdir() if (folder / "1").is_dir()}


@app.post("/{name}")
async def predict(request: Request) -> Response:
    if KEY and not is_key(request.headers.get("x-api-key", "")):
        return Response(status_code=401)
    model = models[request.path_params["name"]]
    document = orjson.loads(await request.body())
    outputs = model([model.row_of(document)] if KEY else document["instances"])
    body = orjson.dumps({"predictions": outputs}, option=orjson.OPT_SERIALIZE_NUMPY)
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
