"""Rows that one version has answered, with all that the prediction log keeps of them."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from noskew.predictor.answers import Answers
from noskew.predictor.predictor import Predictor

Role = Literal["live", "canary", "shadow", "named"]  # "named": the request asked for this version


class AnsweredRows(Struct, gc=False):
    """Every sequence has one entry for each row. No row was refused."""

    predictor: Predictor
    role: Role
    time: float  # seconds since 1970
    request_ids: Sequence[bytes]
    ids: Sequence[str | int | None] | None  # each record's `_id`, if any has one
    # The raw values by field: a list of cells as they were sent, or float64 with NaN for a missing
    # number. A picture model has one field, "sha256".
    fields: dict[str, Any]
    answers: Answers
