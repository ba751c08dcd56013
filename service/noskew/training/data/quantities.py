"""Finds the units of a column such as `51,000 mi.`, and reads its numbers."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from noskew.errors import shown
from noskew.preprocessing.columns.base import UnusualCell
from noskew.preprocessing.columns.quantity import NO_UNIT, Units
from noskew.tables.notation import WrittenNumber
from noskew.tables.number_format import AMBIGUOUS, decimal_advice
from noskew.tables.survey import certain_mark
from noskew.tables.table import Cell
from noskew.tables.units import likely_mark, parse_quantity, split_magnitude, unit_key
from noskew.training.data.columns import Column
from noskew.training.data.levels import RARE
from noskew.training.data.sources import SourceColumn

_MOST_UNITS = 4
_FEWEST_ROWS = 3  # of a unit beside the commonest; with fewer it may be a typo
_FEW_LEVELS = 12
_SAMPLE_CELLS = 300


def find_units(column: Column, is_asked: bool = False) -> list[str]:
    """The commonest first, or none if it is no column of numbers with units.

    If the user has asked for numbers, any number of other cells may stand among them.
    """
    has_symbol = column.number_format.currency or column.number_format.is_percent
    if not (has_symbol or _may_have_units(column.words)):
        return []
    counts = column.cell_counts
    rows_by_unit: Counter[str] = Counter()
    bare: dict[Cell, float] = {}
    sizes, others = [], []
    for cell, count in counts.items():
        written = parse_quantity(cell) if isinstance(cell, str) else None
        if written and written.unit:
            rows_by_unit[written.unit] += count
            sizes.append(_size(written))
        elif written or not isinstance(cell, str):
            bare[cell] = _size(written) if written else abs(float(cell))
        else:
            others.append(cell)
    groups, has_magnitudes = _group(rows_by_unit, has_bare=any(bare.values()))
    ranked = sorted(groups.values(), key=Counter.total, reverse=True)[:_MOST_UNITS]
    kept = ranked[:1] + [each for each in ranked[1:] if each.total() >= _FEWEST_ROWS]
    units = [each.most_common(1)[0][0] for each in kept]
    if not units or (has_symbol and not column.has_strays):
        return units

    unit_rows = sum(each.total() for each in kept)
    bare_rows = sum(counts[cell] for cell in bare)
    bare_sizes = [size for size in bare.values() if size]
    if unit_rows < 0.1 * (unit_rows + bare_rows) and not (has_magnitudes and unit_rows >= RARE):
        return []  # typos such as 12o, which say nothing of the other cells' unit
    if bare_rows >= RARE and bare_sizes and not has_magnitudes:
        most_times = 2 if bare_rows > unit_rows else 20
        if not 1 / most_times < np.median(sizes) / np.median(bare_sizes) < most_times:
            return []  # such as 850 beside 1.2 kg, which are not in one unit
    if is_asked:
        return units
    words = [cell for cell in others if not any(map(str.isdigit, cell))]
    word_rows = sum(counts[cell] for cell in words) if len(words) <= 3 else 0
    if unit_rows + bare_rows < 0.9 * (column.filled - word_rows) or unit_rows < 0.1 * word_rows:
        return []
    has_common_word = any(counts[cell] >= RARE for cell in others)
    if len(counts) <= _FEW_LEVELS and (len(units) > 1 or has_common_word or bare_sizes):
        return []  # levels, such as 1 day, 2 weeks and never
    return units


def _may_have_units(words: list[str]) -> bool:
    sample = list(islice(words, _SAMPLE_CELLS))
    return sum(parse_quantity(word) is not None for word in sample) > len(sample) / 4


def _size(written: WrittenNumber) -> float:
    return max(map(abs, written.values.values()))


def _group(rows_by_unit: Counter[str], has_bare: bool) -> tuple[dict[str, Counter[str]], bool]:
    """The spellings of each unit, and whether magnitudes were taken out of them.

    That is done where a unit comes in several, as in `€500K` and `€1.2M`. In a column of only
    `5.5 Lakh`, or of `300 K`, the word is the unit.
    """
    factors: dict[str, set[float]] = defaultdict(set)
    for unit in rows_by_unit:
        factor, base = split_magnitude(unit)
        factors[unit_key(base)] |= {factor, 1.0} if has_bare else {factor}
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for unit, rows in rows_by_unit.items():
        base = split_magnitude(unit)[1]
        name = base if len(factors[unit_key(base)]) > 1 else unit
        groups[unit_key(name)][name] += rows
    return groups, any(len(each) > 1 for each in factors.values())


def read_units(column: SourceColumn, units: Sequence[str]) -> SourceColumn:
    """The column with its cells in these units as numbers. Bare numbers are in the first."""
    parsed = [parse_quantity(cell) if isinstance(cell, str) else None for cell in column.cells]
    with_unit = [each for each in parsed if each and each.unit]
    options = column.number_format.options
    shown_mark = options.decimal or certain_mark(with_unit)
    mark = shown_mark or likely_mark(with_unit) or column.number_format.mark
    reader = Units(units)
    numbers, refusals = column.numbers.copy(), dict(column.refusals)
    places = np.full(len(parsed), NO_UNIT)
    note = None
    is_strict = options.decimal or any(each.is_ambiguous for each in with_unit)
    for at, (cell, written) in enumerate(zip(column.cells, parsed, strict=True)):
        if written is None or (not written.unit and units[0] == "%"):
            continue
        if is_strict and mark and mark not in written.values:  # 98,00 kr among 90,000 kr is a slip
            numbers[at] = np.nan
            refusals[cell] = "is not written like the other numbers of its column"
            continue
        try:
            numbers[at], places[at] = reader.read(written, mark)
            refusals.pop(cell, None)
        except UnusualCell as unusual:
            advice = f"; {decimal_advice(options)}" if unusual.message == AMBIGUOUS else ""
            numbers[at], refusals[cell] = np.nan, unusual.message + advice
            continue
        has_magnitude = written.unit and unit_key(written.unit) != unit_key(units[places[at]])
        has_thousands = written.is_ambiguous and (mark == "," or "," in str(cell))
        if note is None and (
            has_magnitude or has_thousands or (written.is_ambiguous and not shown_mark)
        ):
            note = f"{shown(str(cell).strip())} is read as {numbers[at]:.15g}"
    return replace(
        column,
        number_format=replace(column.number_format, mark=mark, note=note),
        numbers=numbers,
        refusals=refusals,
        units=units,
        unit_places=places,
    )
