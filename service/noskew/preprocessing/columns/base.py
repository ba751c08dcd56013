"""What every column type does: it reads a cell, checks and encodes it, and describes itself."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Literal

import numpy as np

from noskew.errors import Finding, listing
from noskew.preprocessing.batch import GAP, Values
from noskew.schema import Feature, Label, category_key
from noskew.tables.number_format import NumberFormat
from noskew.tables.options import ReadOptions

LARGEST = float(np.finfo(np.float32).max)
_MARGIN = 0.1  # of the training range's span, beyond which a number gets a warning

Scalar = Literal["number", "integer", "string", "boolean"]
Reading = tuple[Values, Sequence[Finding], Sequence[Finding]]  # values, errors and warnings
ColumnReader = Callable[[Sequence[Any]], Reading]


def as_cells(column: Sequence[Any] | Values) -> Sequence[Any]:
    """An array becomes a list, with None for each NaN."""
    if isinstance(column, np.ndarray):
        return [None if cell != cell else cell for cell in column.tolist()]
    return column


class UnusualCell(Exception):
    """A cell that is refused or, if it has a `value` all the same, gets a warning."""

    def __init__(self, code: str, message: str, value: Any = None) -> None:
        super().__init__(message)
        self.code, self.message, self.value = code, message, value


class ColumnType:
    """One field of a model.

    In a batch, a field has one value, which the rules check and drift counts. It may also have
    `feature.parts`: numbers that the network gets beside that value or in its place. Those that
    only the cell can tell are `carried` in the batch, and the others are computed from the value.
    """

    json_cell: ClassVar[Any]  # the JSON values that the fast decoder hands to `read_cell`
    scalar: Scalar  # what the APIs' metadata calls its values
    is_plain_number = False  # it takes only numbers, so decoders may skip `read_cell`
    takes_numbers = False  # a bare number stands in a batch as it is
    is_costly = False  # reading a string takes so long that a server must do it in slices
    carried = 0

    def __init__(self, feature: Feature) -> None:
        self.feature, self.name = feature, feature.name
        self._missing_words = set(map(category_key, feature.missing_words))

    # Reading

    def read_cell(self, cell: Any) -> Any:
        """The value, or a list of it and the carried parts. Raises UnusualCell."""
        raise NotImplementedError

    def read(self, cells: Sequence[Any] | Values) -> Reading:
        """[rows], or [rows, 1 + carried]. In an array, unlike in a list, NaN is a missing value."""
        return self._read_each(self.read_cell, cells)

    def file_reader(
        self, cells: Iterator[str], numbers: NumberFormat | None, options: ReadOptions
    ) -> ColumnReader:
        """For one file, of whose `cells` it may read as many as it needs to. Raises UnusualCell.

        A type that takes numbers is told how the file writes them.
        """
        return self.read

    def _read_each(self, read_cell: Callable[[Any], Any], cells: Sequence[Any] | Values) -> Reading:
        cells = as_cells(cells)
        nothing = [GAP] * (1 + self.carried) if self.carried else GAP
        known: dict[str, Any] = {}
        values = []
        unusual_rows: dict[tuple[bool, str, str], list[int]] = defaultdict(list)
        for row, cell in enumerate(cells):
            value = known.get(cell) if type(cell) is str else None
            if value is None:
                try:
                    value = read_cell(cell)
                    if type(cell) is str:
                        known[cell] = value
                except UnusualCell as unusual:
                    is_refused = unusual.value is None
                    unusual_rows[is_refused, unusual.code, unusual.message].append(row)
                    value = nothing if is_refused else unusual.value
            values.append(value)
        errors: list[Finding] = []
        warnings: list[Finding] = []
        for (is_refused, code, message), rows in unusual_rows.items():
            (errors if is_refused else warnings).append(Finding(rows, self.name, code, message))
        shape = (len(cells), 1 + self.carried) if self.carried else len(cells)
        return np.array(values, np.float64).reshape(shape), errors, warnings

    # Checking and encoding

    def known_values(self) -> Values:
        """How a batch holds the categories, and after them the rare levels."""
        return np.array([*(self.feature.categories or ()), *self.feature.rare], np.float64)

    def usual_range(self) -> tuple[float, float]:
        """A value outside it gets the `outlier` finding."""
        low, high = self.feature.range or (-LARGEST, LARGEST)
        margin = _MARGIN * (high - low)
        return max(low - margin, -LARGEST), min(high + margin, LARGEST)

    def outlier(self) -> tuple[str, str] | None:
        """The code and message for an unknown category, or a value outside the usual range."""
        feature = self.feature
        if feature.rare and not feature.ignores_unseen:
            return "unseen_category", "was not seen in training, and counts as a rare level"
        if feature.accepts_unseen:
            return "unseen_category", "was not seen in training, and counts as no known level"
        if feature.categories is not None:
            known = listing(feature.categories, 60)
            return "unknown_category", f"is not a known category; use one of {known}"
        if feature.range:
            low, high = map(self.shown, feature.range)
            return "out_of_range", f"is outside the training range, {low} to {high}"
        return None

    def compute_parts(self, values: Values) -> Values:
        """[rows, parts], for a type with parts that are not carried."""
        raise NotImplementedError

    def drift_edges(self) -> list[float] | None:
        """The edges of its histogram, or None for the training rows' deciles."""
        return None

    # Describing

    @property
    def typical(self) -> Label | None:
        """The cell that explanations start from: the training mean, or else the example."""
        return self.feature.example if self.feature.mean is None else self.feature.mean

    def typical_values(self) -> Any:
        """The typical cell, as a batch holds it."""
        return self.read_cell(self.typical)

    def cell(self, value: float) -> Label:
        """A value in its range as a client would send it."""
        return value

    def shown(self, value: float) -> str:
        return f"{value:.10g}"

    def varied_cell(self, choice: int) -> Any:
        """For a probe: one of the categories, or the middle of one quarter of the range."""
        feature = self.feature
        if feature.categories:
            return feature.categories[choice % len(feature.categories)]
        example = 0.0 if feature.range else float(feature.example or 0)
        low, high = feature.range or (example * 0.9, example * 1.1 + 0.1)
        return self.cell(low + (high - low) * (choice % 4 + 0.5) / 4)

    def title(self) -> str:
        """Its type, for the report."""
        feature = self.feature
        if feature.categories:
            return f"{len(feature.categories) + len(feature.rare)} categories"
        return feature.type

    def card(self) -> dict[str, Any]:
        """Its entry in the card, from which the playground also builds its control."""
        feature = self.feature
        entry = {"name": feature.name, "type": feature.type, "nullable": feature.nullable}
        return entry | {key: value for key, value in self._details().items() if value is not None}

    def _details(self) -> dict[str, Any]:
        feature = self.feature
        details = {
            key: getattr(feature, key) for key in ("categories", "fill", "mean", "std", "range")
        }
        if feature.categories is not None:
            details["accepts_unseen"] = bool(feature.rare) or feature.accepts_unseen
        return details

    def json_schema(self) -> dict[str, Any]:
        """Of a cell that is not null, for OpenAPI."""
        feature = self.feature
        schema = {"type": "number" if self.scalar == "integer" else self.scalar}
        if feature.categories and not (feature.rare or feature.accepts_unseen):
            return {"enum": feature.categories}
        if feature.categories is not None:
            return schema | {"description": "Unseen categories are answered with a warning."}
        if feature.range:
            return schema | {"description": "Trained on {:g} to {:g}.".format(*feature.range)}
        return schema
