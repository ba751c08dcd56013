"""Fields of names and free text. A batch holds a text's length, and carries its encoding."""

import math
from typing import Any

import msgspec
import numpy as np

from noskew.errors import shown
from noskew.preprocessing.batch import GAP
from noskew.preprocessing.columns.base import LARGEST, ColumnType, UnusualCell
from noskew.preprocessing.columns.number import number, number_text
from noskew.preprocessing.columns.text_encoding import TextEncoder, TextEncoding
from noskew.schema import Feature
from noskew.tables.notation import is_gap

MAX_CHARACTERS = 20_000
_FOREIGN = -1.0  # stands for the length of a text that training knows next to nothing of
_LEAST_KNOWN_SHARE = 0.1


def as_text(cell: Any) -> str | None:
    """The cell's text, "" for a missing value, or None if it is no text."""
    if isinstance(cell, str):
        text = cell.strip()
        return "" if len(text) < 5 and text != "?" and is_gap(text) else text
    if isinstance(cell, bool | np.bool_):
        return str(cell)
    value = number(cell)
    if value is None:
        return None
    return "" if math.isnan(value) else number_text(value)


class TextType(ColumnType):
    json_cell = str | None
    scalar = "string"
    is_costly = True

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature)
        self._encoder = TextEncoder(msgspec.convert(feature.encoding, TextEncoding))
        self.carried = len(feature.parts)
        self._known_share = feature.parts.index("known share")

    def read_cell(self, cell: Any) -> list[float]:
        text = as_text(cell)
        if text is None:
            raise UnusualCell("not_a_text", f"must be a text, not {shown(cell)}")
        if len(text) > MAX_CHARACTERS:
            message = f"has {len(text):,} characters, and the limit is {MAX_CHARACTERS:,}"
            raise UnusualCell("too_long", message)
        parts: list[float] = self._encoder.encode((text,))[0].tolist()
        if not text:
            return [GAP, *parts]
        is_foreign = parts[self._known_share] < _LEAST_KNOWN_SHARE
        return [_FOREIGN if is_foreign else len(text), *parts]

    def usual_range(self) -> tuple[float, float]:
        return 0, LARGEST

    def outlier(self) -> tuple[str, str]:
        return "unknown_words", "has next to no word, or part of one, that training saw"

    def varied_cell(self, choice: int) -> str:
        return f"{self.feature.example} {choice}"

    def _details(self) -> dict[str, Any]:
        return {"max_length": MAX_CHARACTERS}

    def json_schema(self) -> dict[str, Any]:
        about = "A name or free text, which training need not have seen."
        return {"type": "string", "maxLength": MAX_CHARACTERS, "description": about}
