"""Scores CSV block by block: rows are decoded for the predictor, and written back beside their answers."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import IO, Any

import numpy as np

from noskew.errors import Finding, InvalidInput, shown
from noskew.predictor.answers import CONFIDENCE, INTERVAL, VALUE, Answers
from noskew.predictor.predictor import Predictor
from noskew.preprocessing.batch import GAP, Batch, Values
from noskew.tables import arrays, notation, writer
from noskew.tables.reader import Lines, Reader

_ONLY_NUMBERS = re.compile(r"[-0-9.eE,;|\t]+")


@dataclass
class Block:
    batch: Batch
    lines: list[str]  # the input's rows, safe to write out


class Sheet:
    """A CSV file whose columns are matched to a model's fields by name."""

    def __init__(self, predictor: Predictor, file: IO[bytes]) -> None:
        if predictor.manifest.image:
            raise InvalidInput("this model takes pictures, not CSV", "invalid_csv")
        self._records = predictor.reader
        self._reader = Reader(file, self._records.names)
        self.header = self._reader.header
        self._places = self._records.locate(self.header)
        self._marks = notation.DecimalMarks(self._reader.delimiter)
        levels = (
            str(level) for each in predictor.manifest.features for level in (*(each.categories or ()), *each.rare)
        )
        self._has_marks = any("," in level or "." in level for level in levels)  # which swapping marks would alter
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
            if block := self._quickly(lines) or self._carefully(lines):
                yield block

    def _quickly(self, block: Lines) -> Block | None:
        """Accept a block of plain rows, or leave it to `_carefully`."""
        text, lines, delimiter, mark = block.text, block.lines, self._reader.delimiter, self._marks.only
        if mark is None or ('"' in text and not self._well_quoted.fullmatch(text)):
            return None
        if mark == ",":
            if "." in text or '"' in text or delimiter == "," or self._has_marks:
                return None
            lines = "\n".join(lines).replace(",", ".").split("\n")
        if (values := self._all_numbers(lines)) is None and (values := self._mixed(lines)) is None:
            return None
        if mark == "." and (values[:9] % 1 > 0).any():
            self._marks.saw_points()
        if delimiter == "," and writer.is_harmless(text):
            return Block(Batch(values), lines)
        bare = delimiter != "," and '"' not in text and f"{delimiter} " not in delimiter.join(["", *lines])
        if bare and writer.is_harmless("\n".join(lines).replace(delimiter, ",")):
            quote = '"' * ("," in text)
            joined = f"{quote}\n{quote}".join(block.lines).replace(delimiter, f"{quote},{quote}")
            return Block(Batch(values), f"{quote}{joined}{quote}".split("\n"))
        return Block(Batch(values), list(map(writer.line, self._reader.rows(block).cells)))

    def _all_numbers(self, lines: list[str]) -> Values | None:
        """Lines of nothing but numbers are JSON arrays once bracketed, and simdjson reads those fastest."""
        if not self._records.takes_numbers((len(self._places),)) or not _ONLY_NUMBERS.fullmatch(lines[0]):
            return None
        text, delimiter = "],[".join(lines), self._reader.delimiter
        if delimiter != "," and "," in text.replace("],[", ""):
            return None
        json = f"[[{text}]]".replace(delimiter, ",").encode()
        if self._converters:  # some column may have empty cells
            if json.find(b"n") >= 0:
                return None
            for empty in (b",,", b",,", b"[,", b",]"):  # one pass fills only every other one of a run
                json = json.replace(empty, empty[:1] + b"null" + empty[1:])
        found = (arrays.numbers_or_gaps if self._converters else arrays.numbers)(json)
        if not found or found[1] != (len(lines), len(self.header)):
            return None
        values: Values = np.frombuffer(found[0]).reshape(found[1])[:, self._places]
        return None if self._converters and np.isnan(values).all(axis=1).any() else values  # blank rows are skipped

    def _mixed(self, lines: list[str]) -> Values | None:
        try:
            with warnings.catch_warnings(action="ignore"):  # of blank lines
                table = np.loadtxt(
                    lines, self._dtype, None, self._reader.delimiter, self._converters, quotechar='"', ndmin=1
                )
        except ValueError:
            return None
        values: Values = np.array([table[f"c{place}"] for place in self._places]).T
        if not np.isfinite(values).all():
            gaps, plain = np.isnan(values), [place not in self._converters for place in self._places]
            if np.isinf(values).any() or (gaps & plain).any() or gaps.all(axis=1).any():
                return None
        return values if len(table) == len(lines) else None

    def _carefully(self, block: Lines) -> Block | None:
        rows, width = self._reader.rows(block).cells, len(self.header)
        if not rows:
            return None
        misfits = {}
        for at, row in enumerate(rows):
            if len(row) != width:
                if reason := self._reader.misfit(row):
                    misfits[at] = reason + (f"; the extra ones are {row[width:]}"[:500] if row[width:] else "")
                rows[at] = (row + [""] * width)[:width]
        columns: list[Sequence[Any]] = [[row[place] for row in rows] for place in self._places]
        numeric = [at for at, cells in enumerate(self._records.cells) if not cells.is_text]
        for at, mark in zip(numeric, self._marks.of([columns[at] for at in numeric]), strict=True):
            columns[at] = notation.read_numbers(columns[at], mark)
        batch = self._records.columns(columns)
        batch.errors = [self._reworded(error, columns) for error in batch.errors]
        if misfits:
            batch.refuse(list(misfits))
            kept = (each._replace(rows=[row for row in each.rows if row not in misfits]) for each in batch.errors)
            batch.errors = [each for each in kept if each.rows]
            batch.errors += [Finding([at], None, "wrong_length", reason) for at, reason in misfits.items()]
        return Block(batch, list(map(writer.line, rows)))

    def _reworded(self, error: Finding, columns: list[Sequence[Any]]) -> Finding:
        cell = columns[self._records.names.index(str(error.field))][error.rows[0]]
        if isinstance(cell, str) and notation.is_ambiguous(cell):
            return error._replace(message=f"{shown(cell)} {notation.why_not_a_number(cell)}")
        return error


def _position(find: Callable[[str], Any], cell: str) -> Any:
    return find(cell.lstrip(" "))


def _number_or_gap(cell: str) -> float:
    if cell and not cell.strip("0123456789.-+eE"):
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
    step = 4 if lines is None else 6
    parts = [","] * (step * len(first))
    parts[step - 4 :: step], parts[step - 2 :: step], parts[step - 1 :: step] = first, second, ends
    if lines is not None:
        parts[::step] = lines
    return "".join(parts).encode(errors="replace")


def _by_row(findings: list[Finding]) -> dict[int, str]:
    texts = defaultdict(list)
    for each in findings:
        text = f"{each.code}: {each.field + ' ' if each.field else ''}{each.message}"
        for row in each.rows:
            texts[row].append(text)
    cell = lru_cache(writer.cell)
    return {row: cell("; ".join(listed)) for row, listed in texts.items()}
