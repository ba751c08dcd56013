"""The native API's queries and replies, and a model's entries in /openapi.json."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from noskew.http.apis import describing
from noskew.http.apis.describing import json_content, post_entry, reference
from noskew.http.apis.query import ScoringQuery
from noskew.predictor.predictor import Predictor
from noskew.schema import Label, Task


class PredictQuery(ScoringQuery):
    encoding: str | None = Field(None, min_length=1, description="A file's text encoding.")
    decimal: Literal[".", ","] | None = Field(None, description="A file's decimal mark.")
    columns: str | None = Field(
        None, min_length=1, description="A,B,... for a file without a header."
    )


class Notice(BaseModel):
    row: int | None
    field: str | None
    code: str
    message: str


class _Answered(BaseModel):
    model: str
    version: int
    warnings: list[Notice]


class _One(_Answered):
    id: str | int | None = Field(None, description="The record's `_id`.")


class _Many(_Answered):
    ids: list[str | int | None] | None = Field(None, description="Each record's `_id`.")
    versions: list[int] | None = Field(None, description="Where a canary answered only some rows.")


class Regression(_One):
    prediction: float
    interval: tuple[float, float] | None = None


class Regressions(_Many):
    predictions: list[float]
    intervals: list[tuple[float, float]] | None = None


class Classification(_One):
    prediction: Label
    confidence: float
    probabilities: dict[str, float]


class Classifications(_Many):
    predictions: list[Label]
    confidences: list[float]
    classes: list[Label]
    probabilities: list[list[float]]


Prediction = Regression | Regressions | Classification | Classifications


class Explanation(_Answered, extra="allow"):
    """With `contributions` for a table, or `saliency` for a picture."""

    prediction: Label


class Summary(BaseModel):
    name: str
    version: int
    task: Task
    input: Literal["table", "image"]
    target: str
    description: str
    metrics: dict[str, float]


class ModelList(BaseModel):
    models: list[Summary]


class Card(Summary, extra="allow"):
    features: list[dict[str, Any]]
    example: dict[str, Any]
    versions: list[int]
    labels: dict[str, int]


class FieldDrift(BaseModel):
    score: float
    threshold: float
    drifted: bool
    bins: list[str]
    trained: list[int]
    recent: list[int]


class Drift(BaseModel):
    model: str
    version: int
    rows: int
    drifted: bool
    features: dict[str, FieldDrift]
    prediction: FieldDrift | None = None
    message: str | None = None


class Problem(BaseModel):
    type: str
    loc: list[str | int]
    msg: str
    row: int | None
    field: str | None


class Failure(BaseModel):
    detail: list[Problem] | str


def describe_model(predictor: Predictor) -> dict[str, Any]:
    name, manifest = predictor.name, predictor.manifest
    record, example = describing.record_schema(predictor), describing.example_record(manifest)
    content = json_content(
        {"anyOf": [record, describing.records_schema(predictor)]}, example=example
    )
    if manifest.image:
        content["image/*"] = {"schema": {"type": "string", "format": "binary"}}
    else:
        content["text/csv"] = {"schema": {"type": "string"}}
    replies = (Classification, Classifications) if manifest.classes else (Regression, Regressions)
    reply = {"anyOf": [reference(model) for model in replies]}
    predict = post_entry(
        f"/models/{name}/predict", name, "Predict", content, reply, Failure, PredictQuery
    )
    content, reply = json_content(record, example=example), reference(Explanation)
    explain = post_entry(
        f"/models/{name}/explain", name, "Explain one record", content, reply, Failure, ScoringQuery
    )
    return predict | explain
