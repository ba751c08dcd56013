"""Scores CSV block by block: rows are decoded for the predictor, and written back beside their answers."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import chain
from typing import IO, Any

import numpy as np

from noskew.errors import Finding, InvalidInput, shown
from noskew.predictor.answers import CONFIDENCE, INTERVAL, VALUE, Answers
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import GAP, REFUSED, Batch, Values
from noskew.tables import notation, writer
from noskew.tables.reader import Reader

_SAMPLE_ROWS = 2000  # from which decimal marks are learned


@dataclass
class Block:
    batch: Batch
    lines: Callable[[], list[str]]  # the input's rows, safe to write out


class Sheet:
    """A CSV file whose columns are matched to a model's fields by name."""

    def __init__(self, predictor: Predictor, file: IO[bytes]) -> None:
        if predictor.manifest.image:
            raise InvalidInput("this model takes pictures, not CSV", "invalid_csv")
        self._records = predictor.reader
        self._reader = Reader(file, self._records.names)
        self.header = self._reader.header
        self._places = self._records.locate(self.header)
        self._marks: list[notation.Mark | None] = []
        self._converters: dict[int | str, Callable[[str], float]] = {}
        for place, cells, feature in zip(self._places, self._records.cells, predictor.manifest.features, strict=True):
            if cells.is_text:
                self._converters[place] = lru_cache(1 << 14)(partial(_position, cells.position))
            elif feature.nullable:
                self._converters[place] = _number_or_gap
        edge = rf"[^{self._reader.delimiter}\r\n]"
        self._well_quoted = re.compile(rf'(?:[^"]*+(?<!{edge})(?:"[^"\r\n]*+")++(?!{edge}))*+[^"]*+')
        self._dtype = [(f"c{at}", "f8" if at in self._places else "U1") for at in range(len(self.header))]

    def blocks(self, size: int) -> Iterator[Block]:
        for lines in self._reader.blocks(size):
            # The first rows are always read with care, since they show how numbers are written.
            block = self._quickly(lines) if self._marks and set(self._marks) == {"."} else None
            if block := block or self._carefully(lines):
                yield block

    def _quickly(self, lines: list[str]) -> Block | None:
        """Accept a block of plain rows, or leave it to `_carefully`."""
        text, delimiter = "".join(lines), self._reader.delimiter
        if '"' in text and not self._well_quoted.fullmatch(text):
            return None
        try:
            with warnings.catch_warnings(action="ignore"):  # of blank lines
                table = np.loadtxt(
                    lines,
                    self._dtype,
                    None,
                    delimiter,
                    self._converters,
                    quotechar='"',
                    ndmin=1,
                )
        except ValueError:
            return None
        values: Values = np.empty((len(table), len(self._places)))
        for at, place in enumerate(self._places):
            values[:, at] = table[f"c{place}"]
        plain = [place not in self._converters for place in self._places]
        gaps = np.isnan(values)
        if (
            len(table) != len(lines)
            or np.isinf(values).any()
            or (gaps.any() and ((gaps & plain).any() or gaps.all(axis=1).any()))
        ):
            return None

        def written() -> list[str]:
            commas = text if delimiter == "," else text.replace(delimiter, ",")
            if writer.is_harmless(commas) and (delimiter == "," or not ("," in text or '"' in text)):
                return commas.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\n").split("\n")
            return list(map(writer.line, self._reader.rows(lines).cells))

        return Block(Batch(values), written)

    def _carefully(self, lines: list[str]) -> Block | None:
        rows, width = self._reader.rows(lines).cells, len(self.header)
        if not rows:
            return None
        misfits = {}
        for at, row in enumerate(rows):
            if len(row) != width:
                if reason := self._reader.misfit(row):
                    misfits[at] = reason + (f"; the extra ones are {row[width:]}"[:500] if row[width:] else "")
                rows[at] = (row + [""] * width)[:width]
        columns: list[Sequence[Any]] = [[row[place] for row in rows] for place in self._places]
        if not self._marks or None in self._marks:
            numeric = [() if x.is_text else y[:_SAMPLE_ROWS] for x, y in zip(self._records.cells, columns, strict=True)]
            self._marks = notation.decimal_marks(numeric, self._reader.delimiter)
        for at, cells in enumerate(self._records.cells):
            if not cells.is_text:
                columns[at] = notation.read_numbers(columns[at], self._marks[at])
        batch = self._records.columns(columns)
        batch.errors = [self._reworded(error, columns) for error in batch.errors]
        if misfits:
            batch.values[list(misfits)] = REFUSED
            kept = (each._replace(rows=[row for row in each.rows if row not in misfits]) for each in batch.errors)
            batch.errors = [each for each in kept if each.rows]
            batch.errors += [Finding([at], None, "wrong_length", reason) for at, reason in misfits.items()]
        return Block(batch, lambda: list(map(writer.line, rows)))

    def _reworded(self, error: Finding, columns: list[Sequence[Any]]) -> Finding:
        cell = columns[self._records.names.index(str(error.field))][error.rows[0]]
        if isinstance(cell, str) and notation.is_ambiguous(cell):
            return error._replace(message=f"{shown(cell)} {notation.why_not_a_number(cell)}")
        return error


def _position(find: Callable[[str], float], cell: str) -> float:
    return find(cell.lstrip(" "))


def _number_or_gap(cell: str) -> float:
    if not cell:
        return GAP
    if notation.PLAIN_NUMBER.fullmatch(cell):
        return float(cell)
    if notation.is_gap(cell):
        return GAP
    raise ValueError(cell)


def header(predictor: Predictor, columns: Sequence[str]) -> bytes:
    extra = ["confidence"] if predictor.manifest.classes else ["lower", "upper"]
    added = ["prediction", *extra, "warnings", "error"]
    kept = [f"input_{name}" if name in added else name for name in columns]
    return writer.line([*kept, *added]).encode() + b"\n"


def scored(lines: list[str] | None, answers: Answers) -> bytes:
    """The input's lines, if there are any, each followed by its answer, warnings and error."""
    if labels := [writer.cell(text) for text in answers.labels.text]:
        first, second = [labels[at] for at in answers.best()], CONFIDENCE.whole(answers).decode().split(",")
    else:
        first = VALUE.whole(answers).decode().split(",")
        second = [","] * len(first) if answers.intervals is None else INTERVAL.whole(answers).decode().split("],[")
    ends = [",,\n"] * len(first)
    for row, text in _by_row(answers.warnings).items():
        ends[row] = f",{text},\n"
    for row, text in _by_row(answers.errors).items():
        first[row], second[row], ends[row] = "", "" if labels else ",", f",,{text}\n"
    commas = [","] * len(first)
    columns = [*([] if lines is None else [lines, commas]), first, commas, second, ends]
    return "".join(chain.from_iterable(zip(*columns, strict=True))).encode(errors="replace")


def _by_row(findings: list[Finding]) -> dict[int, str]:
    texts = defaultdict(list)
    for each in findings:
        text = f"{each.code}: {each.field + ' ' if each.field else ''}{each.message}"
        for row in each.rows:
            texts[row].append(text)
    cell = lru_cache(writer.cell)
    return {row: cell("; ".join(listed)) for row, listed in texts.items()}
