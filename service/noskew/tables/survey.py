"""Decides once, before any row is used, how each column of a file writes its numbers.

`1,234` and `1.234` are a thousand times apart in different countries. The evidence is, in order:
the user's option; the column's own cells, such as `1,5` or `1.234.567`; the training range and
the other columns, which must not disagree; and last, that a comma-separated file uses points.
"""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from noskew.errors import shown
from noskew.tables import notation
from noskew.tables.notation import MARKS, Mark
from noskew.tables.number_format import AMBIGUOUS, NumberFormat, decimal_advice
from noskew.tables.table import Cell, Table

Range = tuple[float, float]

_CHARACTERS_PER_COLUMN = 600  # in one step of the survey, which makes about 100 rows
_PATIENCE = 200_000  # cells that are searched for a first mark, or a column's first value
_BARE_NUMBERS = str.maketrans("", "", "0123456789.-\n")
_THREE_DECIMALS = re.compile(r"\.[0-9]{3}(?![0-9])")
_LEADING_ZERO = re.compile("0(?<![0-9.,]0)")
_DIGITS_TO_NINES = str.maketrans("012345678\0", "9999999990")
_parse_shape = lru_cache(4096)(notation.parse_number)


@dataclass
class _Tally:
    """What the cells of one column have shown so far."""

    has_values: bool = False
    words: int = 0
    units: Counter[str] = field(default_factory=Counter)  # of all numbers
    votes: Counter[Mark] = field(default_factory=Counter)  # cells that fit only one mark
    grouped: Counter[Mark] = field(default_factory=Counter)  # those of them like 1,234.5
    ambiguous: int = 0
    examples: list[tuple[int, str]] = field(default_factory=list)  # ambiguous, with their lines

    def add(self, cells: Sequence[Cell], positions: Sequence[int]) -> None:
        text = _one_per_line(cells)
        self.has_values = self.has_values or not all(map(notation.is_gap, text.split("\n")))
        if not text.translate(_BARE_NUMBERS) and not _THREE_DECIMALS.search(text):
            self.units[""] += len(cells) - cells.count("") - cells.count("0")
            self.votes["."] += text.count(".")
            return
        # Cells are judged by their shape, such as 99,999, since a column has only a few shapes.
        text = _LEADING_ZERO.sub("\0", text)
        shapes = text.translate(_DIGITS_TO_NINES).split("\n")
        ambiguous_shapes = set()
        for shape, count in Counter(shapes).items():
            number = _parse_shape(shape) if len(shape) < 100 else None
            if number is None:
                self.words += 0 if notation.is_gap(shape) else count
                continue
            self.units[number.unit] += count if shape != "0" else 0
            if number.is_ambiguous:
                self.ambiguous += count
                ambiguous_shapes.add(shape)
            elif len(number.values) == 1:
                [mark] = number.values
                self.votes[mark] += count
                self.grouped[mark] += count if number.has_groups else 0
        if ambiguous_shapes and len(self.examples) < 50:
            rows = [row for row, shape in enumerate(shapes) if shape in ambiguous_shapes]
            self.examples += [(positions[row], str(cells[row])) for row in rows[:50]]

    @property
    def is_numeric(self) -> bool:
        return self.units.total() > self.words

    @property
    def own_mark(self) -> Mark | None:
        """The mark that the column shows in too many cells for them to be slips."""
        mark = _leader(self.votes)
        if mark is None:
            return None
        votes = self.votes[mark]
        is_enough = (
            self.grouped[mark] >= 2
            or (votes >= 5 and votes >= 0.05 * self.ambiguous)
            or (votes >= 2 and votes >= 0.5 * self.ambiguous)
        )
        return mark if is_enough else None

    def mark_by_range(self, training_range: Range | None) -> Mark | None:
        """The mark under which the ambiguous cells are like the training values, if only one is."""
        if training_range is None or not self.examples:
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


def _one_per_line(cells: Sequence[Any]) -> str:
    """A number of a typed format is written as 9, since it says nothing about marks."""
    with suppress(TypeError):
        text = "\n".join(cells)
        if text.count("\n") < len(cells):
            return text
    return "\n".join(cell.replace("\n", " ") if isinstance(cell, str) else "9" for cell in cells)


def _leader(votes: Mapping[Mark, int]) -> Mark | None:
    """The mark with at least four votes in five."""
    points, commas = votes.get(".", 0), votes.get(",", 0)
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
        lacks_values = any(not tallies[at].has_values for at in ranges)
        if rows * len(tallies) >= _PATIENCE or not (lacks_mark or lacks_values):
            return formats
    return formats or _decide(table, tallies, ranges)


def _decide(
    table: Table, tallies: list[_Tally], ranges: Mapping[int, Range | None]
) -> dict[int, NumberFormat]:
    numeric = [tally for tally in tallies if tally.is_numeric]
    file_votes = {mark: sum(tally.votes[mark] for tally in numeric) for mark in MARKS}
    formats = {}
    for place, training_range in ranges.items():
        tally = tallies[place]
        mark = table.options.decimal or tally.own_mark
        if mark is None:
            others = {each: max(0, file_votes[each] - tally.votes[each]) for each in MARKS}
            mark = _mark_from_outside(table, tally, others, training_range)
        currencies = [unit for unit, _ in tally.units.most_common() if unit not in ("", "%")]
        formats[place] = decided = NumberFormat(
            table.options,
            mark,
            is_strict=bool(table.options.decimal or tally.ambiguous or tally.grouped.total() > 1),
            is_percent=tally.units["%"] > tally.units.total() / 2,
            currency=currencies[0] if currencies else "",
        )
        if tally.examples:
            _explain(decided, table, table.header[place], *tally.examples[0])
    return formats


def _mark_from_outside(
    table: Table, tally: _Tally, other_votes: Mapping[Mark, int], training_range: Range | None
) -> Mark | None:
    """The mark of a column whose own cells do not show it."""
    by_file = _leader(other_votes)
    if by_file:
        # One cell is enough only if the separator points the same way.
        suggested = "," if table.separator == ";" else "."
        votes = other_votes[by_file] + (by_file == suggested)
        if votes < 2 or votes < min(5, 0.05 * tally.ambiguous):
            by_file = None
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
