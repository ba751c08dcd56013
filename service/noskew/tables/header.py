"""Finds where a table starts among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from noskew.errors import listing
from noskew.schema import name_key
from noskew.tables import notation
from noskew.tables.options import ReadOptions, unreadable
from noskew.tables.table import Cell

HEAD_ROWS = 200  # among which the header must stand
_EXAMPLE_ROWS = 20  # under a row, which show what data looks like

Row = Sequence[Cell]

_COMMENT_SIGN = re.compile(r"#\s+(?!of\b)")
_RULE = re.compile(r"[-:+ ]+")
_AMOUNT = re.compile(r"(?!1/|10\^|1?[,.']?000\b)[0-9]")
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[°%²³µ$€£¥].*|"
    r"\w{1,4}/\w{1,5}(?<!n/a)|[kcmn]?m[23]?|[kmµ]?g|m?l|m?s|[kmg]?wh?|[hkm]?pa|k?hz|m?[av]"
    r"|units?|count|n|no\.|pcs|years?|yrs?|months?|days?|h|hours?|min|sec|deg.*|k|c|t|tons?|ha"
    r"|eur|usd|gbp|chf|pln|sek|nok|dkk|inr|jpy|cny|kr|euros?|dollars?|percent|pct|ppm|ppb|bar|psi"
    r"|lbs?|oz|ft|feet|in|inch(?:es)?|mi|miles|mph|mpg|kmh|kph|rpm|b?hp|ps|nm|cc|sq ?(?:ft|m)|mmhg"
    r"|met(?:er|re)s?|grams?|int(?:eger)?|float|double|number|numeric|continuous"
    r"|acres?|zł|kč|qm|stk\.?|stück|anzahl|jahre|ans|años|anos|кв\.? ?м|к?[мг]|шт\.?|руб\.?|лет"
    r"|万?[元円]|(?:平方|千|厘)?米|公[里斤]|㎡|[岁歳个]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Start:
    """Where a table starts. Positions count the rows that were searched, from 0."""

    names: list[str]
    first_row: int
    notes: dict[str, str]


def filled(row: Row) -> int:
    return sum(cell != "" and not (isinstance(cell, str) and cell.isspace()) for cell in row)


def commonest(counts: Sequence[int]) -> int:
    """The commonest count but zero, and of equally common ones the highest."""
    tally = Counter(filter(None, counts))
    return max(tally, key=lambda count: (tally[count], count), default=0)


def best_row(rows: Sequence[Row], wanted: Sequence[str]) -> tuple[int, int]:
    """The first full row with most of the wanted names, and how many of them it has."""
    if len(wanted) > 1 and set(rows[0]).issuperset(wanted):
        return 0, len(wanted)
    keys = set(map(name_key, wanted))
    if len(keys) > 1 and keys <= _keys_in(rows[0]):
        return 0, len(keys)
    counts = list(map(filled, rows))
    full = 0.75 * commonest(counts)
    best, best_score = 0, (0, 0.0)
    for at, row in enumerate(rows):
        score = len(keys & _keys_in(row)), min(counts[at], full)
        if score > best_score:
            best, best_score = at, score
            if score == (len(keys), full):
                break
    return best, best_score[0]


def _keys_in(row: Row) -> set[str]:
    cells = [*row, *(str(cell).lstrip("#") for cell in row[:1])]
    return {name_key(str(cell)[:200]) for cell in cells}


def find_start(rows: Sequence[Row], wanted: Sequence[str], options: ReadOptions) -> Start:
    if options.columns:
        return _start_with_columns(rows, options.columns, options)
    at, matches = best_row(rows, wanted)
    if _lacks_header(rows, at, matches, wanted):
        first = rows[best_row(rows, ())[0]]
        raise unreadable(
            f"the file has no header: it starts with {listing(first, 6)}. "
            f"Name its {len(first)} columns with {options.spell('columns', 'A,B,...')}"
        )
    names = _without_comment_sign([str(cell).strip() for cell in rows[at]], wanted)
    notes = {}
    above = sum(1 for row in rows[:at] if filled(row))
    if above:
        notes["title"] = f"what stands above the header is left out (rows: {above})"
    return _after_units(rows, Start(names, at + 1, notes))


def _start_with_columns(rows: Sequence[Row], columns: Sequence[str], options: ReadOptions) -> Start:
    """The user names the columns. A header that the file has anyway is no row of data."""
    width = commonest(list(map(len, rows)))
    used = commonest([_used_length(row) for row in rows])
    if not used <= len(columns) <= width:
        option = options.spell("columns", "A,B,...")
        raise unreadable(f"the file has {used} columns, and {option} names {len(columns)}")
    names = list(columns)
    at, matches = best_row(rows, names)
    if matches < len(set(names)):
        at = next(at for at, row in enumerate(rows) if filled(row) and not _is_title(row, width))
        below = _examples(rows, at + 1)
        words = [cell for cell in _over_numbers(rows[at], below) if not _is_missing(cell)]
        if len(words) < 2 or any(map(notation.is_number, rows[at])) or _recurs(rows[at], below):
            above = sum(1 for row in rows[:at] if filled(row))
            notes = {"title": f"what stands above the table is left out (rows: {above})"}
            return Start(names, at, notes if above else {})
    note = f"the file's own header, {listing(rows[at], 4)}, is left out"
    return _after_units(rows, Start(names, at + 1, {"header": note}))


def _is_title(row: Row, width: int) -> bool:
    is_comment = str(row[0]).startswith("# ")
    is_lone_text = filled(row) == 1 and not any(map(notation.is_number, row))
    return is_comment or (width > 1 and is_lone_text and (len(row) != width or width > 2))


def _used_length(row: Row) -> int:
    return max((at + 1 for at, cell in enumerate(row) if str(cell).strip()), default=0)


def _without_comment_sign(names: list[str], wanted: Sequence[str]) -> list[str]:
    """NumPy's savetxt starts the header with `# `. A column may also be named `# of rooms`."""
    first = names[0]
    keys = set(map(name_key, wanted)) if first.startswith("#") else None
    if keys is None or name_key(first) in keys:
        return names
    if _COMMENT_SIGN.match(first) or name_key(first[1:]) in keys:
        return [first[1:].lstrip().strip('"'), *names[1:]]
    return names


def _is_missing(cell: Cell) -> bool:
    return isinstance(cell, str) and (notation.is_gap(cell) or notation.is_placeholder(cell))


def _examples(rows: Sequence[Row], start: int) -> list[Row]:
    return [row for row in rows[start : start + _EXAMPLE_ROWS] if filled(row)]


def _over_numbers(row: Row, below: Sequence[Row]) -> list[Cell]:
    """The cells of a row that stand over columns of numbers."""
    found = []
    for at, cell in enumerate(row):
        column = [each[at] for each in below if at < len(each) and not _is_missing(each[at])]
        if sum(map(notation.is_number, column)) > len(column) / 2:
            found.append(cell)
    return found


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether half of the row's cells stand in their column again, in rows that differ."""
    others = [each for each in below if list(each) != list(row)]
    again = [
        any(each[at] == cell for each in others if at < len(each))
        for at, cell in enumerate(row)
        if not _is_missing(cell)
    ]
    return sum(again) >= len(again) / 2 > 0


def _lacks_header(rows: Sequence[Row], at: int, matches: int, wanted: Sequence[str]) -> bool:
    """Whether the best row is data. A name such as `3` or `yes` may match a cell by chance."""
    if matches > 1:
        return False
    row, below = rows[at], _examples(rows, at + 1)
    above = [each for each in rows[:at] if filled(each) >= 0.75 * filled(row)]
    numbers = [cell for cell in row if notation.is_number(cell)]
    if not numbers:
        # A column `lunch` may hold `lunch`, but a header is the first full row, with no name twice.
        names = [cell for cell in row if not _is_missing(cell)]
        is_odd = len(set(names)) < len(names) or bool(above)
        return is_odd and _recurs(row, [*above, *below])
    if _is_series(numbers):
        return False
    if not all(_is_missing(x) or notation.is_number(x) for x in _over_numbers(row, below)):
        return False
    if not matches or any(map(notation.is_number, wanted)):
        return True
    if sum(any(map(notation.is_number, each)) for each in above) > 1:
        return True
    # Columns may be named by wavelengths or years, but a label would stand in other rows too.
    keys = set(map(name_key, wanted))
    return any(name_key(str(cell)) in keys for each in below if each != row for cell in each)


def _is_series(cells: Sequence[Cell]) -> bool:
    """Whether the numbers count up, as the names 0, 1, 2 or 2019, 2020 do."""
    texts = [str(cell).strip() for cell in cells]
    if len(texts) < 2 or not all(text.isascii() and text.isdigit() for text in texts):
        return False
    steps = {int(later) - int(earlier) for earlier, later in pairwise(texts)}
    is_years = len(steps) == 1 and all(1800 <= int(text) <= 2200 for text in texts)
    return (steps == {1} and int(texts[0]) <= 1 and len(texts) > 2) or (is_years and 0 not in steps)


def _is_unit(text: str) -> bool:
    """Such as `kg`, `[m/s]`, `US dollars` or `1000 EUR`, but not the amount `12 kg`."""
    if len(text) >= 30 or _AMOUNT.match(text):
        return False
    return any(map(_UNIT.fullmatch, (text, text.split()[-1])))


def _after_units(rows: Sequence[Row], start: Start) -> Start:
    """Leave out a row such as `m2, count, EUR`, or a rule of dashes, under the header."""
    at = start.first_row
    if at >= len(rows) or not filled(rows[at]) or any(map(notation.is_number, rows[at])):
        return start
    if _RULE.fullmatch("".join(map(str, rows[at]))) and any("---" in str(x) for x in rows[at]):
        note = "the rule under the header is left out"
        return Start(start.names, at + 1, start.notes | {"units": note})
    below = _examples(rows, at + 1)
    words = [str(cell).strip() for cell in _over_numbers(rows[at], below) if not _is_missing(cell)]
    if not any(map(_is_unit, words)):
        return start
    note = f"the row under the header holds units ({listing(words, 4)}), and is left out"
    return Start(start.names, at + 1, start.notes | {"units": note})
