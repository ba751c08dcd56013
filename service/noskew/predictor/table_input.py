"""A table file as batches for one model: columns are matched by name, and read block by block."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from noskew.errors import Finding, InvalidInput, findings_without, shown
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import Batch
from noskew.preprocessing.columns.base import ColumnReader, UnusualCell
from noskew.preprocessing.columns.number import NumberType
from noskew.preprocessing.columns.record_ids import add_ids
from noskew.schema import Schema
from noskew.tables import writer
from noskew.tables.delimited import DelimitedTable
from noskew.tables.number_format import NOT_A_NUMBER
from noskew.tables.options import Expected, ReadOptions, unreadable
from noskew.tables.plain_lines import PlainBlock, Selection
from noskew.tables.reader import open_table
from noskew.tables.survey import number_formats
from noskew.tables.table import Block, Cell

_SURVEY_CHARACTERS = 1 << 16


@dataclass
class InputBlock:
    batch: Batch
    rows: Block | PlainBlock  # as the file has them

    @property
    def lines(self) -> list[str]:
        """The rows as comma-separated text that is safe to write out."""
        return writer.lines(self.rows)


def expected_of(schema: Schema) -> Expected:
    """The names and categories that a file for this model should have."""
    levels = [*schema.classes]
    for feature in schema.features:
        levels += [*(feature.categories or ()), *feature.rare]
    names = [] if schema.image else [feature.name for feature in schema.features]
    return Expected(names, [level for level in levels if isinstance(level, str)])


class TableInput:
    """All that concerns the whole file is decided here, before the first row is answered."""

    def __init__(
        self,
        predictor: Predictor,
        source: Path | IO[bytes],
        options: ReadOptions,
        stack: ExitStack,
        lenient: bool = False,
    ) -> None:
        if predictor.manifest.image:
            raise unreadable("this model takes pictures, not a table")
        self.table = open_table(source, expected_of(predictor.manifest), options, stack)
        self.header = self.table.header
        self._records = predictor.reader
        self._lenient = lenient
        places, faults = self._records.match(self.header, extras=True)
        fields = zip(places, self._records.types, strict=True)
        numeric = {
            place: field
            for place, field in fields
            if place is not None and isinstance(field, NumberType)
        }
        formats = number_formats(self.table, {at: numeric[at].feature.range for at in numeric})
        self._numbers = {at: field for at, field in numeric.items() if field.is_plain_number}
        self._formats = {place: formats[place] for place in self._numbers}
        doubts = [each.doubt for each in self._formats.values() if each.doubt]
        faults += [Finding((), None, "not_a_number", doubt) for doubt in doubts]
        if faults:
            raise InvalidInput(faults)
        self._places = [place for place in places if place is not None]
        self._id_place = self._records.id_place(self.header)
        # For each column that is read as numbers, in the file's order, the position of its field.
        field_at = {place: at for at, place in enumerate(self._places)}
        self.number_fields = {place: field_at[place] for place in sorted(self._numbers)}
        self._readers: dict[int, ColumnReader] = {}  # of the other fields
        for at, (place, field) in enumerate(zip(self._places, self._records.types, strict=True)):
            if place in self._numbers:
                continue
            try:
                self._readers[at] = field.file_reader(
                    self._cells(place), formats.get(place), options
                )
            except UnusualCell as unusual:
                fault = Finding((), field.name, unusual.code, unusual.message)
                raise InvalidInput([fault]) from None

    def _cells(self, place: int) -> Iterator[str]:
        """A column from its start, with each cell only once in a block of a fixed size."""
        for block in self.table.blocks(_SURVEY_CHARACTERS):
            yield from map(str, dict.fromkeys(block.without_misfits().columns[place]))

    @property
    def notes(self) -> list[str]:
        """The decisions that the user should hear of. A footer is known only at the end."""
        numbers = [each.note for each in self._formats.values() if each.note]
        return [*self.table.notes.values(), *numbers]

    def blocks(self, size: int) -> Iterator[InputBlock]:
        """About `size` characters of the file at a time."""
        selection = self._selection()
        blocks: Iterator[Block | PlainBlock]
        if selection and isinstance(self.table, DelimitedTable):
            blocks = self.table.blocks_for_scoring(size, selection)
        else:
            blocks = self.table.blocks(size)
        for block in blocks:
            batch = self._batch(block) if isinstance(block, Block) else self._plain_batch(block)
            batch.lenient = self._lenient
            yield InputBlock(batch, block)

    def respell(self, batch: Batch) -> None:
        """Make the batch's cells mean in a JSON record what they mean in this file.

        The file may write a quantity as `1.250,5 km`, where the training file had `1,250.5 km`.
        """
        for at, cells in batch.cells.items():
            field = self._records.types[at]
            if isinstance(field, NumberType):
                values = batch.values[:, at].tolist()
                in_json = field.read(cells)[0].reshape(len(cells), -1)[:, 0].tolist()
                batch.cells[at] = [
                    cell if value == read or math.isnan(value) else field.cell(value)
                    for cell, value, read in zip(cells, values, in_json, strict=True)
                ]

    def _selection(self) -> Selection | None:
        """What the shortcut for regular lines should read, if the file's numbers suit it."""
        marks = {each.mark for each in self._formats.values()}
        if len(marks) != 1 or any(each.is_percent for each in self._formats.values()):
            return None
        texts = [self._places[at] for at in self._readers]
        if self._id_place is not None:
            texts.append(self._id_place)
        return Selection(list(self.number_fields), texts, marks.pop())

    def _plain_batch(self, block: PlainBlock) -> Batch:
        fields = list(self.number_fields.values())
        if fields == list(range(len(self._places))):
            batch = Batch(block.numbers)
        else:
            batch = Batch(np.empty((len(block.lines), self._records.row_width)))
            batch.values[:, fields] = block.numbers
        for at, cells in zip(self._readers, block.texts, strict=False):
            self._read(batch, at, cells)
        if self._id_place is not None:
            add_ids(batch, block.texts[-1])
        return batch

    def _read(self, batch: Batch, at: int, cells: Sequence[Cell]) -> None:
        self._records.put(batch, at, self._readers[at](cells))
        batch.cells[at] = cells

    def _batch(self, block: Block) -> Batch:
        batch = Batch(np.empty((len(block.positions), self._records.row_width)))
        for at, place in enumerate(self._places):
            column = block.columns[place]
            if place in self._formats:
                batch.values[:, at], refusals = self._formats[place].read(column)
                if refusals:
                    self._settle(batch, at, block, refusals)
            else:
                self._read(batch, at, column)
        if self._id_place is not None:
            add_ids(batch, block.columns[self._id_place])
        if block.misfits:  # their cells may stand in the wrong columns, and are not to be blamed
            batch.errors = findings_without(batch.errors, block.misfits)
        for row, reason in block.misfits.items():
            batch.refuse([row])
            where = f"{self.table.unit} {block.positions[row]}"
            batch.errors.append(Finding([row], None, "wrong_length", f"{where} {reason}"))
        return batch

    def _settle(self, batch: Batch, at: int, block: Block, refusals: dict[Cell, str]) -> None:
        """Give a value to the words that this field knows, and refuse the other cells."""
        field = self._numbers[self._places[at]]
        column: Sequence[Cell] = block.columns[self._places[at]]
        refused: dict[str, list[int]] = {}
        for row, cell in enumerate(column):
            if cell not in refusals:
                continue
            value = field.word_as_number(str(cell))
            if value is not None:
                batch.values[row, at] = value
            elif refusals[cell] == NOT_A_NUMBER:
                refused.setdefault(f"must be a finite number, not {shown(cell)}", []).append(row)
            else:
                where = f"{self.table.unit} {block.positions[row]}"
                refused.setdefault(f"{shown(cell)} on {where} {refusals[cell]}", []).append(row)
        for message, rows in refused.items():
            batch.refuse(rows, at)
            batch.errors.append(Finding(rows, field.name, "not_a_number", message))
