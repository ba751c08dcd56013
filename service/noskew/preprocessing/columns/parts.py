"""The rules of a table in which some field has parts, such as a date's weekday."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from noskew.preprocessing.batch import Batch, Prepared, Values
from noskew.preprocessing.columns.base import ColumnType
from noskew.preprocessing.columns.records import row_layout
from noskew.preprocessing.columns.rules import TableRules
from noskew.schema import Schema


def part_name(field: str, part: str) -> str:
    """The name of a part's column, as the stored scaler knows it."""
    return f"{field}[{part}]"


class RulesWithParts(TableRules):
    """A class of its own, so that tables of plain columns pay nothing for it."""

    def __init__(self, schema: Schema, types: Sequence[ColumnType]) -> None:
        is_part = np.array([each.part is not None for each in schema.inputs])
        plain_inputs = [each for each in schema.inputs if each.part is None]
        super().__init__(replace(schema, inputs=plain_inputs), types)
        self._plain_places, self._part_places = np.flatnonzero(~is_part), np.flatnonzero(is_part)

        self._field_of = row_layout(types)
        self._typical_row = np.empty(len(self._field_of))
        for index, field in enumerate(types):
            self._typical_row[self._field_of == index] = field.typical_values()
        self._never_missing = np.array([not field.feature.nullable for field in types])
        self._computed = [
            (index, field)
            for index, field in enumerate(types)
            if field.feature.parts and not field.carried
        ]
        # Whose each of the parts is: first the carried ones, and then the computed ones.
        owners = self._field_of[len(types) :].tolist()
        owners += [index for index, field in self._computed for _ in field.feature.parts]
        self._first_part = {index: owners.index(index) for index in set(owners)}
        inputs = [each for each in schema.inputs if each.part is not None]
        self._source = np.array([self._first_part[x.feature] + (x.part or 0) for x in inputs])
        self._fill = np.array([each.fill for each in inputs])
        self._center = np.array([each.center for each in inputs])
        self._scale = np.array([each.scale for each in inputs])

    def prepare(self, batch: Batch) -> Prepared:
        count = len(self._types)
        refused = None if batch.refused is None else batch.refused[:, :count]
        fields = Batch(batch.values[:, :count], refused=refused, lenient=batch.lenient)
        prepared = super().prepare(fields)

        values = batch.values
        if refused is not None or prepared.errors or prepared.warnings:
            is_replaced = np.isnan(fields.values) & self._never_missing
            if refused is not None:
                is_replaced |= refused
            values = np.where(is_replaced[:, self._field_of], self._typical_row, values)
        parts = self._parts(values).take(self._source, axis=1)
        np.copyto(parts, self._fill, where=np.isnan(parts))
        inputs = np.empty((len(values), len(self._plain_places) + len(self._source)), np.float32)
        inputs[:, self._plain_places] = prepared.inputs
        inputs[:, self._part_places] = (parts - self._center) / self._scale
        prepared.inputs = inputs
        return prepared

    def _parts(self, values: Values) -> Values:
        computed = [field.compute_parts(values[:, index]) for index, field in self._computed]
        return np.concatenate([values[:, len(self._types) :], *computed], axis=1)

    def parts_by_field(self, values: Values) -> dict[int, Values]:
        """[rows, parts] of each field that has any, before they are filled and scaled."""
        parts = self._parts(values)
        return {
            index: parts[:, first : first + len(self._types[index].feature.parts)]
            for index, first in self._first_part.items()
        }
