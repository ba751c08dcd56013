"""Fields that name an entity, such as a patient. One that training never saw gets a warning.

The network takes the field as the number, category or text that it is. The manifest lists the known
entities by digest, so the warning puts no id into it in the clear.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from noskew.preprocessing.batch import Values
from noskew.preprocessing.columns.base import ColumnType, Reading, UnusualCell
from noskew.preprocessing.columns.category import CategoryType
from noskew.preprocessing.columns.number import NumberType, number, number_text
from noskew.preprocessing.columns.text import TextType, as_text
from noskew.schema import Feature, category_key

KEY = "entities"  # in a feature's notation

_CODE = "unseen_entity"
_MESSAGE = "was not seen in training; the model may be far less accurate for new ones"


def digests(cells: Iterable[Any]) -> str:
    return " ".join(sorted(set(filter(None, map(_digest, set(cells))))))


def _digest(cell: Any) -> str | None:
    """The same for 7, 7.0 and "7". A missing value has none."""
    text = as_text(cell)
    if not text:
        return None
    value = number(text)
    is_exact = value is not None and abs(value) < 2**53
    key = number_text(value or 0) if is_exact else category_key(text)
    return hashlib.blake2b(key.encode(errors="replace"), digest_size=5).hexdigest()


class _Entity(ColumnType):
    """Goes before the field's own type among the bases."""

    # No decoder may skip `read_cell`.
    is_plain_number = takes_numbers = False

    def __init__(self, feature: Feature) -> None:
        super().__init__(feature)
        self._entities = {None, *feature.notation[KEY].split()}

    def read_cell(self, cell: Any) -> Any:
        value = super().read_cell(cell)
        if _digest(cell) not in self._entities:
            raise UnusualCell(_CODE, _MESSAGE, value)
        return value

    def read(self, cells: Sequence[Any] | Values) -> Reading:
        return self._read_each(self.read_cell, cells)

    def typical_values(self) -> Any:
        try:
            return super().typical_values()
        except UnusualCell as unusual:  # a text's example is made up
            return unusual.value

    def outlier(self) -> Any:
        return None  # `read_cell` has warned already

    def _details(self) -> dict[str, Any]:
        return super()._details() | {"accepts_unseen": True}

    def json_schema(self) -> dict[str, Any]:
        about = "One that training did not see is answered with a warning."
        return {"type": "string" if self.scalar == "string" else "number", "description": about}


class NumberedEntity(_Entity, NumberType):
    pass


class CategoryEntity(_Entity, CategoryType):
    pass


class TextEntity(_Entity, TextType):
    pass


ENTITY_TYPES: dict[type[ColumnType], type[ColumnType]] = {
    NumberType: NumberedEntity,
    CategoryType: CategoryEntity,
    TextType: TextEntity,
}
