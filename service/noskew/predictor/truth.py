"""The true values in a table's column, read as a model's own answers are meant."""

from collections.abc import Sequence

import numpy as np

from noskew.artifact.manifest import Manifest
from noskew.errors import InvalidInput, shown
from noskew.preprocessing.batch import GAP, UNSEEN, Values
from noskew.preprocessing.columns.category import CategoryType
from noskew.preprocessing.columns.number import number_text
from noskew.preprocessing.columns.quantity import QuantityType
from noskew.schema import Feature, Label, name_key
from noskew.tables.notation import is_placeholder
from noskew.tables.survey import number_formats
from noskew.tables.table import Cell, Table

BLOCK_CHARACTERS = 1 << 18


def find_column(header: Sequence[str], name: str) -> int | None:
    """The column of this very name, or else the one that spells it differently."""
    places = [at for at, each in enumerate(header) if each == name]
    places = places or [at for at, each in enumerate(header) if name_key(each) == name_key(name)]
    if len(places) > 1:
        raise InvalidInput(f"{len(places)} columns are named {shown(name)}: rename all but one")
    return places[0] if places else None


def class_name(label: Label) -> str:
    return number_text(label) if isinstance(label, float) else str(label)


def class_reader(manifest: Manifest) -> CategoryType:
    """Reads a class, in any usual spelling, as its position."""
    names: list[Label] = list(map(class_name, manifest.classes))
    return CategoryType(Feature(manifest.target, "category", categories=names))


def predict_the_same(first: Manifest, second: Manifest) -> bool:
    """Whether two versions can be scored against the same true values."""
    units = {first.target_unit, second.target_unit} - {""}
    has_same_name = name_key(first.target) == name_key(second.target)
    return first.task == second.task and has_same_name and len(units) < 2


class TruthColumn:
    """Gives a regression's numbers, or the positions of classes, with UNSEEN for another class.

    A missing value is NaN, and so is a cell that is no number.
    """

    def __init__(self, manifest: Manifest, table: Table, place: int) -> None:
        self._manifest, self._name = manifest, table.header[place]
        self._odd_count, self._first_odd_cell = 0, ""
        self._format_note = None
        if manifest.classes:
            self._classes = class_reader(manifest)
            return
        self._format = number_formats(table, {place: _usual_range(manifest)})[place]
        self._format_note = self._format.note
        if self._format.doubt:
            raise InvalidInput(self._format.doubt)
        if manifest.target_unit:
            amounts = QuantityType(Feature(self._name, "quantity", units=[manifest.target_unit]))
            blocks = table.blocks(BLOCK_CHARACTERS)
            cells = (str(cell) for block in blocks for cell in block.columns[place])
            self._read_amounts = amounts.file_reader(cells, self._format, table.options)

    def read(self, cells: Sequence[Cell]) -> Values:
        if self._manifest.classes:
            values = self._classes.read(cells)[0]
            unseen = np.flatnonzero(values == UNSEEN).tolist()
            values[[row for row in unseen if is_placeholder(str(cells[row]))]] = GAP
            odd_rows = np.flatnonzero(values == UNSEEN).tolist()
        elif self._manifest.target_unit:
            values, errors, _ = self._read_amounts(cells)
            odd_rows = [row for error in errors for row in error.rows]
        else:
            values, refusals = self._format.read(cells)
            odd_rows = (
                [row for row, cell in enumerate(cells) if cell in refusals] if refusals else []
            )
        if odd_rows and not self._odd_count:
            self._first_odd_cell = str(cells[odd_rows[0]])
        self._odd_count += len(odd_rows)
        return values

    @property
    def notes(self) -> list[str]:
        """What the user should hear of the cells that were read."""
        notes = [self._format_note] if self._format_note else []
        if self._odd_count:
            cells = f"{self._odd_count:,} cells of {shown(self._name)}"
            fate = "cannot be read as the target's numbers, and are left out"
            if self._manifest.classes:
                fate = "hold a class that the model does not have, and count as errors"
            notes.append(f"{cells}, such as {shown(self._first_odd_cell)}, {fate}")
        return notes


def _usual_range(manifest: Manifest) -> tuple[float, float] | None:
    """It tells whether 12.500 is twelve and a half, where the file itself does not."""
    edges = manifest.prediction_histogram.edges if manifest.prediction_histogram else []
    return (edges[0], edges[-1]) if edges else None
