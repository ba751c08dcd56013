"""The endpoint of the usual tutorial: FastAPI and keras.predict."""

import sys
from typing import Any

import keras
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel
from scaled import Scaling

app = FastAPI()
scalings = {name: Scaling(name) for name in ("boston", "digits")}
models = {name: keras.saving.load_model(scale.folder / "model.keras") for name, scale in scalings.items()}


class Body(BaseModel):
    instances: list[list[float]]


@app.post("/{name}")
async def predict(name: str, body: Body) -> dict[str, Any]:
    return {"predictions": models[name].predict(scalings[name](body.instances), batch_size=1024, verbose=0).tolist()}


uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
