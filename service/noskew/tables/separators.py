"""Splits lines into cells, and decides which separator does that for a file."""

import csv
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from noskew.tables.header import best_row, commonest
from noskew.tables.table import MAX_COLUMNS

LONGEST_LINE = 16 << 20

_SEPARATORS = ",;\t|"
_PADDING_AFTER_QUOTE = {
    separator: re.compile(rf'(?<=[^"{separator}])" ++(?=[{separator}\r\n]|$)')
    for separator in _SEPARATORS
}
_SEVERAL_NUMBERS = re.compile(r"[-+.\deE?]+(?: +[-+.\deE?]+){3,} *")

csv.field_size_limit(max(csv.field_size_limit(), LONGEST_LINE))


def parser(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    """The one parser of delimited text. It raises csv.Error."""
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def tidied(lines: Iterable[str], separator: str) -> Iterable[str]:
    """The lines without the white space that the parser would take for cells or for mistakes."""
    if separator == " ":  # R writes a quote within quotes as \\"
        return (line.replace("\t", " ").replace('\\"', '""').strip() + "\n" for line in lines)
    padding = _PADDING_AFTER_QUOTE[separator]
    return (padding.sub('"', line) if '" ' in line else line for line in lines)


class _Fit(NamedTuple):
    matches: int  # the wanted names in the header, and one more for the right number of columns
    header_width: int
    width: int  # of most rows
    evenness: float  # the share of rows with that width


@dataclass
class Head:
    """The first lines of a file, as one separator splits them."""

    separator: str
    rows: list[list[str]]
    starts: list[int]  # how many lines stand before each row, and last, before the rest

    @classmethod
    def split(cls, lines: list[str], separator: str) -> "Head":
        head = cls(separator, [], [0])
        rows = parser(tidied(lines, separator), separator, strict=False)
        for row in rows:
            is_commented = separator == " " and row[:1] == ["#"] and len(row) > 1
            head.rows.append([f"# {row[1]}", *row[2:]] if is_commented else row[: MAX_COLUMNS + 1])
            head.starts.append(rows.line_num)
        return head

    def fit(self, wanted: Sequence[str], count: int | None) -> _Fit:
        at, matches = best_row(self.rows, wanted)
        lengths = [len(row) for row in self.rows[at:] if row]
        width = commonest(lengths)
        evenness = lengths.count(width) / len(lengths) if width > 1 else 0
        return _Fit(matches + (width == count), len(self.rows[at]), width, evenness)


def split_head(lines: list[str], wanted: Sequence[str], count: int | None) -> Head:
    """By the separator that sets the wanted names apart, and gives rows of even length.

    `count` is the number of columns, if the user has named them.
    """
    text = "".join(lines)
    candidates = []
    for separator in [each for each in _SEPARATORS if each in text] or [","]:
        head = Head.split(lines, separator)
        fit = head.fit(wanted, count)
        if fit.matches >= len(wanted) > 2:  # no other separator can set all names apart
            return head
        candidates.append((head, fit))
    head, fit = max(candidates, key=lambda candidate: _rank(*candidate))
    if fit.matches and fit.header_width == fit.width == 1:
        # One column, whose texts may hold any mark. The lines are split by one that they lack.
        by_comma = Head.split(lines, ",")
        return by_comma if max(map(len, by_comma.rows)) == 1 else Head.split(lines, "\t")
    if " " not in text and "\t" not in text:
        return head
    spaced = Head.split(lines, " ")
    return spaced if _spaces_fit_better(spaced.fit(wanted, count), head, fit) else head


def _rank(head: Head, fit: _Fit) -> tuple[int, bool, float, bool]:
    # In a tie the comma loses, since decimal commas split rows as evenly as the true separator.
    return fit.matches, fit.header_width > 1, round(fit.evenness, 1), head.separator != ","


def _spaces_fit_better(spaces: _Fit, other: Head, fit: _Fit) -> bool:
    """Any title or sentence has spaces, so they count only where they make a table."""
    fits_header = spaces.header_width > 1 and spaces.width - spaces.header_width in (0, 1)
    if not fits_header or spaces.evenness < 0.5 or spaces.matches < fit.matches:
        return False
    if spaces.matches > fit.matches or fit.header_width < 2 or fit.evenness < 0.5:
        return True
    # Old data sets line their columns up with a mix of tabs and spaces.
    joined = sum(any(map(_SEVERAL_NUMBERS.fullmatch, row[:2])) for row in other.rows)
    is_mixed = spaces.evenness > fit.evenness or joined > len(other.rows) / 2
    return other.separator == "\t" and is_mixed
