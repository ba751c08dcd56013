"""The endpoint of the usual tutorial: FastAPI and keras.predict."""

import sys
from typing import Any

import keras
import uvicorn
from fastapi import FastAPI, Header, HTTPException
from pydantic import BaseModel
from scaled import KEY, Scaling, is_key

app = FastAPI()
scalings = {name: Scaling(name) for name in ("boston", "digits")}
models = {
    name: keras.saving.load_model(scale.folder / "model.keras") for name, scale in scalings.items()
}


class Body(BaseModel):
    instances: list[list[float]]


def answer(name: str, rows: Any) -> dict[str, Any]:
    outputs = models[name].predict(scalings[name](rows), batch_size=1024, verbose=0)
    return {"predictions": outputs.tolist()}


async def predict_rows(name: str, body: Body) -> dict[str, Any]:
    return answer(name, body.instances)


async def predict_record(
    name: str, record: dict[str, float], x_api_key: str = Header()
) -> dict[str, Any]:
    if not is_key(x_api_key):
        raise HTTPException(401)
    return answer(name, [scalings[name].row_of(record)])


app.post("/{name}")(predict_record if KEY else predict_rows)
uvicorn.run(app, port=int(sys.argv[1]), log_level="warning")
