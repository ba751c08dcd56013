"""The table of column types, by the manifest's names for them."""

from noskew.errors import BadArtifact, shown
from noskew.preprocessing.columns.base import ColumnType
from noskew.preprocessing.columns.category import BooleanType, CategoryType
from noskew.preprocessing.columns.date import DateType
from noskew.preprocessing.columns.entity import ENTITY_TYPES, KEY
from noskew.preprocessing.columns.number import NumberType
from noskew.preprocessing.columns.quantity import QuantityType
from noskew.preprocessing.columns.text import TextType
from noskew.schema import Feature

TYPES: dict[str, type[ColumnType]] = {
    "number": NumberType,
    "integer": NumberType,
    "pixels": NumberType,
    "string": CategoryType,
    "boolean": BooleanType,
    "date": DateType,
    "text": TextType,
}


def type_of(feature: Feature) -> type[ColumnType]:
    if feature.type not in TYPES:
        raise BadArtifact(f"it has a field of the type {shown(feature.type)}: upgrade noskew")
    if KEY in feature.notation:
        return ENTITY_TYPES[TYPES[feature.type]]
    return QuantityType if feature.units else TYPES[feature.type]


def column_type(feature: Feature) -> ColumnType:
    return type_of(feature)(feature)
