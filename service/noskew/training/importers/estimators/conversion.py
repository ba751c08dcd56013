"""The state of one model's conversion: its graph, its fields, and the columns between them."""

from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from noskew.errors import NoskewError, shown
from noskew.training.importers.estimators.columns import Coded, Column, Field, Number, Origin
from noskew.training.importers.estimators.graph import INPUT, GraphBuilder, indices

_RAW = "raw"  # the model's own columns, some of which the graph's input may lack
_WIDEST_TABLE = 32  # more one-hot columns are compared for, since their table grows as the square


def raw_field(column: Column) -> Field | None:
    """The column's field, if nothing but an imputer has touched it."""
    if isinstance(column, Number) and column.tensor == _RAW and column.origin:
        return column.origin.field
    return None


class Conversion:
    def __init__(self, fields: list[Field]) -> None:
        self.graph = GraphBuilder()
        self.fields = fields
        self.is_exact = True  # each comparison is of values that have the library's last bit
        self.may_be_infinite = False  # a step such as a logarithm is undefined for some values
        self.needs_all_digits = False  # of the trees' sums, as a steep calibration curve does
        self.refusals: list[str] = []  # [rows, n] of bool: the library raises for such a row
        self.ties: list[str] = []  # [rows, 1] of bool: the library's answer is arbitrary
        self._lookups: list[tuple[str, Field, list[Any]]] = []
        self._strict: list[tuple[str, np.ndarray]] = []

    def raw_columns(self) -> list[Column]:
        return [
            Number(_RAW, index, Origin(field), is_float32=field.is_float32)
            for index, field in enumerate(self.fields)
        ]

    def columns_of(self, tensor: str, width: int) -> list[Column]:
        self.graph.widest_row = max(self.graph.widest_row, width)
        return [Number(tensor, index) for index in range(width)]

    def tensor(self, columns: list[Column]) -> str:
        """The columns side by side, as numbers."""
        self.graph.widest_row = max(self.graph.widest_row, len(columns))
        parts = []
        for _, neighbours in groupby(columns, key=_source):
            run: list[Any] = list(neighbours)
            parts.append(self._looked_up(run) if isinstance(run[0], Coded) else self._picked(run))
        return self.graph.join(parts)

    def _picked(self, columns: list[Number]) -> str:
        graph = self.graph
        for field in filter(None, map(raw_field, columns)):
            field.is_number = True
        tensor = graph.pick(columns[0].tensor, [column.index for column in columns])
        fillings = [column.filling for column in columns if column.filling]
        if fillings:
            try:
                fills = [float(filling.fill) for filling in fillings]
            except ValueError as error:
                raise NoskewError(f"a column of text reaches no encoder: {error}") from None
            tensor = graph.op("Where", self.equals(tensor, fillings[0].marker), fills, tensor)
        return graph.rounded(tensor) if columns[0].is_float32 else tensor

    def _looked_up(self, columns: list[Coded]) -> str:
        graph, positions = self.graph, columns[0].positions
        table = np.column_stack([column.values for column in columns]).astype(np.float64)
        if len(columns) > _WIDEST_TABLE:
            is_hot = table != 0
            if is_hot.sum(axis=1).max() == 1 and (table[is_hot] == 1).all():
                hot = np.where(is_hot.any(axis=1), is_hot.argmax(axis=1), -1)
                hot_positions = graph.op("Gather", indices(hot[:, None]), positions)
                return graph.one_hot(hot_positions, len(columns))
        return graph.op("Gather", table, positions)

    def equals(self, tensor: str, marker: Any) -> str:
        """Where the tensor holds the marker of a missing value, which may be NaN."""
        if pd.isna(marker):
            return self.graph.op("IsNaN", tensor)
        return self.graph.op("Equal", tensor, np.nan if isinstance(marker, str) else float(marker))

    def is_missing(self, column: Number, marker: Any) -> str:
        """1 where a raw column is missing. A category's missing value is NaN too."""
        if isinstance(marker, str):
            positions = self.positions(column, [marker])
            return self.graph.op("Gather", [[1], [0], [0]], positions)
        tensor = self.graph.pick(_RAW, [column.index])
        return self.graph.double(self.equals(tensor, marker))

    def refuse_levels(self, column: Coded, is_refused: np.ndarray) -> None:
        """The server refuses a category's unknown levels, and the graph any other column's."""
        if is_refused.any():
            self._strict.append((column.positions, is_refused))

    def positions(self, column: Number, levels: list[Any]) -> str:
        """[rows] of int64: the column's position among `levels`, then unseen, then missing."""
        name = self.graph.new_name()
        field = raw_field(column)
        if field is None:
            self._match(self.tensor([replace(column, filling=None)]), levels, name)
            return name
        # Another encoder may know more levels of the field, so its positions are not settled yet.
        field.levels = list(dict.fromkeys([*(field.levels or []), *levels]))
        self._lookups.append((name, field, levels))
        return name

    def _match(self, tensor: str, levels: list[Any], name: str) -> None:
        graph = self.graph
        matches = graph.double(graph.op("Equal", tensor, [float(level) for level in levels]))
        is_missing = graph.double(graph.op("IsNaN", tensor))
        is_unseen = graph.op("Sub", 0.5, is_missing)  # wins only if nothing else does
        options = graph.join([matches, is_unseen, is_missing])
        graph.op("ArgMax", options, axis=1, keepdims=0, name=name)

    def connect_input(self) -> list[Field]:
        """Feed the columns from the graph's input, and return the fields that it has."""
        graph = self.graph
        used = [field for field in self.fields if field.is_used]
        if not used:
            raise NoskewError("the model uses none of its columns")
        place = {field: index for index, field in enumerate(used)}
        if len(used) == len(self.fields):
            graph.op("Identity", INPUT, name=_RAW)
        else:
            sources = indices([place.get(field, 0) for field in self.fields])
            graph.op("Gather", INPUT, sources, axis=1, name=_RAW)
        # Gather takes -1 for the last entry, which is that of a missing value.
        codes = graph.integer(graph.op("Where", graph.op("IsNaN", INPUT), -1, INPUT))
        for name, field, levels in self._lookups:
            if field.is_category:
                own = {level: position for position, level in enumerate(levels)}
                unseen, missing = len(levels), len(levels) + 1
                table = [own.get(level, unseen) for level in field.levels or []]
                served = graph.pick(codes, place[field])
                graph.op("Gather", indices([*table, unseen, missing]), served, name=name)
            elif any(isinstance(level, str) for level in levels):
                raise NoskewError(f"{shown(field.name)} is used both as text and as a number")
            else:
                self._match(graph.pick(INPUT, [place[field]]), levels, name)
        checked_by_server = {name for name, field, _ in self._lookups if field.is_category}
        for positions, is_refused in self._strict:
            if positions not in checked_by_server:
                flags = graph.op("Gather", is_refused[:, None], positions)
                self.refusals.append(graph.op("Equal", flags, 1))
        return used


def _source(column: Column) -> object:
    """Neighbouring columns of one source are fetched together."""
    if isinstance(column, Coded):
        return column.positions
    return column.tensor, column.is_float32, column.filling and repr(column.filling.marker)
