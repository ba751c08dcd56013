"""Decides once, before any row is used, how each column of a file writes its numbers.

`1,234` and `1.234` are a thousand times apart in different countries. The evidence is, in order:
the user's option; the column's own cells, such as `1,5` or `1.234.567`; the training range and
the other columns, which must not disagree; and last, that a comma-separated file uses points.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from noskew.errors import shown
from noskew.tables import notation
from noskew.tables.notation import MARKS, Mark, WrittenNumber
from noskew.tables.number_format import AMBIGUOUS, NumberFormat, decimal_advice
from noskew.tables.table import Cell, Table

Range = tuple[float, float]

_CHARACTERS_PER_COLUMN = 600  # in one step of the survey, which makes about 100 rows
_PATIENCE = 200_000  # cells that are searched for a first mark, or a column's first value
_EXAMPLES = 20  # ambiguous cells that are held against the training range
_BARE_NUMBERS = str.maketrans("", "", "0123456789.-\n")
# A point that may be no decimal mark, as in 120.500, 12.05.2020 or "3." for third.
_DOUBTFUL_POINT = re.compile(r"\.(?![0-9][0-9]?$|[0-9]{4,}+$)", re.MULTILINE)
_PADDED = re.compile(r"\n0[0-9]\.")  # a month such as 05.2019, or a time such as 08.30
_LEADING_ZERO = re.compile("0(?<![0-9.,]0)")
_DIGITS_TO_NINES = str.maketrans("012345678\0", "9999999990")
_parse_shape = lru_cache(4096)(notation.parse_number)


class _Tally:
    """What the cells of one column have shown so far."""

    def __init__(self) -> None:
        self.values = 0  # cells that are not missing
        self.numbers = 0  # a bare zero suits any unit, and is not counted
        self.words = 0
        self.units: dict[str, int] = {}  # of the numbers that have one
        self.votes: dict[Mark, int] = {".": 0, ",": 0}  # cells that fit only one mark
        self.grouped: dict[Mark, int] = {".": 0, ",": 0}  # those of them like 1,234.5
        self.is_padded = False
        self.ambiguous = 0
        self.examples: list[tuple[int, str]] = []  # ambiguous, with their lines

    def add(self, cells: Sequence[Cell], positions: Sequence[int]) -> None:
        text = _one_per_line(cells)
        points = text.count(".")
        if points and _PADDED.search("\n" + text):
            self.is_padded = True
        if not text.translate(_BARE_NUMBERS) and not (points and _DOUBTFUL_POINT.search(text)):
            values = len(cells) - cells.count("")
            self.values += values
            self.numbers += values - cells.count("0")
            self.votes["."] += points
            return
        # Cells are judged by their shape, such as 99,999, since a column has only a few shapes.
        text = _LEADING_ZERO.sub("\0", text)
        shapes = text.translate(_DIGITS_TO_NINES).split("\n")
        ambiguous_shapes = set()
        for shape, count in Counter(shapes).items():
            if notation.is_gap(shape):
                continue
            self.values += count
            number = _parse_shape(shape) if len(shape) < 100 else None
            if number is None:
                self.words += count
                continue
            self.numbers += count if shape != "0" else 0
            if number.unit:
                self.units[number.unit] = self.units.get(number.unit, 0) + count
            if number.is_ambiguous:
                self.ambiguous += count
                ambiguous_shapes.add(shape)
            elif len(number.values) == 1:
                [mark] = number.values
                self.votes[mark] += count
                self.grouped[mark] += count if number.has_groups else 0
        if ambiguous_shapes and len(self.examples) < _EXAMPLES:
            rows = [row for row, shape in enumerate(shapes) if shape in ambiguous_shapes]
            self.examples += [(positions[row], str(cells[row])) for row in rows[:_EXAMPLES]]

    @property
    def speaks_for_the_file(self) -> bool:
        """Whether the column holds amounts, whose marks the other columns should share."""
        return self.numbers > self.words and not self.is_padded

    @property
    def currency(self) -> str:
        """The commonest one."""
        signs = [unit for unit in self.units if unit != "%"]
        return max(signs, key=self.units.__getitem__) if signs else ""

    @property
    def own_mark(self) -> Mark | None:
        return _shown_mark(self.votes, self.grouped, self.ambiguous)

    def mark_by_range(self, training_range: Range | None) -> Mark | None:
        """The mark under which the ambiguous cells are like the training values, if only one is."""
        if training_range is None:
            return None
        low, high = training_range
        numbers = list(filter(None, (notation.parse_number(cell) for _, cell in self.examples)))
        for slack in (1, 10):
            lowest, highest = min(low * slack, low / slack), max(high * slack, high / slack)
            inside = {
                mark: sum(lowest <= number.values[mark] <= highest for number in numbers)
                for mark in MARKS
            }
            fitting = [mark for mark in MARKS if inside[mark] > len(numbers) / 2]
            if fitting:
                return fitting[0] if len(fitting) == 1 else None
        return None


def _shown_mark(
    votes: Mapping[Mark, int], grouped: Mapping[Mark, int], ambiguous: int
) -> Mark | None:
    """The mark that a column shows in too many cells for them to be slips."""
    mark = _leader(votes["."], votes[","])
    if mark is None:
        return None
    is_enough = (
        grouped[mark] >= 2
        or (votes[mark] >= 5 and votes[mark] >= 0.05 * ambiguous)
        or (votes[mark] >= 2 and votes[mark] >= 0.5 * ambiguous)
    )
    return mark if is_enough else None


def certain_mark(numbers: Sequence[WrittenNumber]) -> Mark | None:
    """The same, for cells that are parsed already, such as `7,4 lt`."""
    sure = [each for each in numbers if len(each.values) == 1]
    votes = Counter(mark for each in sure for mark in each.values)
    grouped = Counter(mark for each in sure if each.has_groups for mark in each.values)
    return _shown_mark(votes, grouped, sum(each.is_ambiguous for each in numbers))


def _one_per_line(cells: Sequence[Any]) -> str:
    """A number of a typed format is written as 9, since it says nothing about marks."""
    with suppress(TypeError):
        text = "\n".join(cells)
        if text.count("\n") < len(cells):
            return text
    return "\n".join(cell.replace("\n", " ") if isinstance(cell, str) else "9" for cell in cells)


def _leader(points: int, commas: int) -> Mark | None:
    """The mark with at least four votes in five."""
    if points >= 4 * commas:
        return "." if points else None
    return "," if commas >= 4 * points else None


def number_formats(table: Table, ranges: Mapping[int, Range | None]) -> dict[int, NumberFormat]:
    """The format of each column in `ranges`, which gives training ranges by position.

    The file is read in steps of a fixed size until nothing is left open, so the result depends
    neither on the route nor on the size of the blocks that are scored.
    """
    tallies = [_Tally() for _ in table.header]
    formats: dict[int, NumberFormat] = {}
    rows = 0
    for block in table.blocks(_CHARACTERS_PER_COLUMN * len(tallies)):
        fitting = block.without_misfits()
        for tally, cells in zip(tallies, fitting.columns, strict=True):
            tally.add(cells, fitting.positions)
        rows += len(block.positions)
        formats = _decide(table, tallies, ranges)
        if any(each.doubt for each in formats.values()):
            continue
        lacks_mark = table.usual_mark is None and not any(x.mark for x in formats.values())
        lacks_values = not all(tallies[at].values for at in ranges)
        if rows * len(tallies) >= _PATIENCE or not (lacks_mark or lacks_values):
            return formats
    return formats or _decide(table, tallies, ranges)


def _decide(
    table: Table, tallies: list[_Tally], ranges: Mapping[int, Range | None]
) -> dict[int, NumberFormat]:
    speaking = [tally.votes for tally in tallies if tally.speaks_for_the_file]
    points, commas = (sum([votes[mark] for votes in speaking]) for mark in MARKS)
    formats = {}
    for place, training_range in ranges.items():
        tally = tallies[place]
        mark = table.options.decimal or tally.own_mark
        if mark is None:
            others: dict[Mark, int] = {
                ".": max(0, points - tally.votes["."]),
                ",": max(0, commas - tally.votes[","]),
            }
            mark = _mark_from_outside(table, tally, others, training_range)
        has_groups = sum(tally.grouped.values()) > 1
        formats[place] = decided = NumberFormat(
            table.options,
            mark,
            is_strict=bool(table.options.decimal or tally.ambiguous or has_groups),
            is_percent=tally.units.get("%", 0) > tally.numbers / 2,
            currency=tally.currency,
        )
        if tally.examples:
            _explain(decided, table, table.header[place], *tally.examples[0])
    return formats


def _mark_from_outside(
    table: Table, tally: _Tally, other_votes: Mapping[Mark, int], training_range: Range | None
) -> Mark | None:
    """The mark of a column whose own cells do not show it."""
    by_file = _leader(other_votes["."], other_votes[","])
    if by_file:
        # One cell is enough only if the separator points the same way.
        suggested = "," if table.separator == ";" else "."
        votes = other_votes[by_file] + (by_file == suggested)
        if votes < 2 or votes < min(5, 0.05 * tally.ambiguous):
            by_file = None
    if not tally.examples:
        return by_file or table.usual_mark
    # The format explains a bare 1.234, but a quoted "1,234" is as usual in either notation.
    has_commas = any("," in cell for _, cell in tally.examples)
    by_format = None if has_commas else table.usual_mark
    by_file = by_file or by_format
    by_range = tally.mark_by_range(training_range)
    if by_file and by_range and by_file != by_range:
        return None
    return by_file or by_range


def _explain(decided: NumberFormat, table: Table, name: str, position: int, cell: str) -> None:
    """Say what was made of a column's first ambiguous cell, unless it is a usual 1.234."""
    where = f"{table.unit} {position}: {shown(cell.strip())} in column {shown(name)}"
    number = notation.parse_number(cell)
    if decided.mark is None:
        decided.doubt = f"{where} {AMBIGUOUS}; {decimal_advice(table.options)}"
    elif number and (decided.mark == "," or "," in cell):
        decided.note = f"{where} is read as {number.values[decided.mark]:.15g}"
