"""Reads delimited text block by block, from the header that it finds under any title."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO

from noskew.errors import InvalidInput
from noskew.schema import name_key

_DELIMITERS = ",;\t|"
_HEAD_LINES = 60
_LONGEST_LINE = 1 << 20
MAX_COLUMNS = 10_000


@dataclass(frozen=True)
class Lines:
    text: str
    lines: list[str]  # without their ends


@dataclass(frozen=True)
class Rows:
    """Rows that are not blank, and the line on which each starts."""

    cells: list[list[str]]
    lines: list[int]


def _encoding(file: IO[bytes]) -> str:
    telling = next((block for block in iter(lambda: file.read(1 << 16), b"") if not block.isascii()), b"")
    if not telling:
        return "utf-8"
    from bs4.dammit import UnicodeDammit  # slow to import, and most files are ASCII

    start = max(0, file.tell() - len(telling))
    file.seek(start)
    sample = file.read(1 << 17)
    if len(sample) == 1 << 17:  # so that it does not end inside a character
        sample = sample[: len(sample.rstrip(bytes(range(128, 256)))) & ~1]
    return str(UnicodeDammit(sample, user_encodings=["utf-8", "windows-1252"]).original_encoding)


def find_header(rows: Sequence[Sequence[str]], wanted: Iterable[str]) -> tuple[tuple[int, float], int]:
    """How well the best row does as a header, and its position: the first full row with the wanted names."""
    keys = set(map(name_key, wanted))
    filled = [sum(map(bool, map(str.strip, row))) for row in rows]
    full = 0.75 * max(Counter(filter(None, filled)).items(), key=lambda pair: pair[::-1], default=(0, 0))[0]
    best: tuple[tuple[int, float], int] = (0, 0), 0
    for at, (row, count) in enumerate(zip(rows, filled, strict=True)):
        if (score := (len(keys.intersection(name_key(cell[:200]) for cell in row)), min(count, full))) > best[0]:
            best = score, at
            if score == (len(keys), full):
                break
    return best


class Reader:
    """A delimited file whose header should hold the wanted names. The file must be seekable."""

    def __init__(self, file: IO[bytes], wanted: Sequence[str]) -> None:
        if b"\0" in (start := file.read(1024)) and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise InvalidInput("this is binary data, not CSV: save it as CSV first", "invalid_csv")
        if start.lstrip().startswith((b'{"', b'[{"')):
            raise InvalidInput("this is JSON, not CSV: save it as CSV first", "invalid_csv")
        file.seek(0)
        encoding = _encoding(file)
        file.seek(0)
        self._text = io.TextIOWrapper(file, encoding, newline="")
        self._start = self.line = 0  # lines handed out so far
        head = list(islice(io.StringIO(self._read(1 << 16), newline=""), _HEAD_LINES))
        if not any(line.strip() for line in head):
            raise InvalidInput("the file is empty", "invalid_csv")
        head[0] = head[0].lstrip("\ufeff")
        tried = []
        for delimiter in _DELIMITERS:
            tried.append(self._header(head, delimiter, wanted))
            if tried[-1][0][0] == len(wanted) > 1:  # it parts all the names, as no other can
                break
        _, self.delimiter, self.header, self.line = max(tried, key=lambda found: found[0])
        if len(self.header) > MAX_COLUMNS:
            raise InvalidInput(f"the file has more than {MAX_COLUMNS:,} columns", "invalid_csv")
        self._padding = re.compile(rf'(?<=[^"{self.delimiter}])" ++(?=[{self.delimiter}\r\n]|$)')
        self._text.seek(0)
        for _ in islice(self._text, self.line):
            pass

    @staticmethod
    def _header(
        head: list[str], delimiter: str, wanted: Sequence[str]
    ) -> tuple[tuple[int, float], str, list[str], int]:
        rows, ends = [], []
        reader = csv.reader(head, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in reader:
                rows.append(row[: MAX_COLUMNS + 1])
                ends.append(reader.line_num)
        except csv.Error:
            pass  # another delimiter may do better, and `rows` names the line if none does
        score, at = find_header(rows, wanted)
        return score, delimiter, [cell.strip() for cell in rows[at]] if rows else [], ends[at] if rows else 0

    def _read(self, size: int) -> str:
        """Whole lines."""
        try:
            text = self._text.read(size) + (rest := self._text.readline(_LONGEST_LINE))
        except UnicodeError:
            message = f"the file mixes text encodings after line {self.line}: save it as UTF-8"
            raise InvalidInput(message, "invalid_csv") from None
        if len(rest) == _LONGEST_LINE:
            raise InvalidInput(f"a line after line {self.line} is over 1 MiB long", "invalid_csv")
        return text

    def blocks(self, size: int) -> Iterator[Lines]:
        """About `size` characters at a time. Give a block to `rows` unless each of its lines is one row."""
        while text := self._read(size):
            plain = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
            lines = plain.split("\n")
            if not lines[-1]:
                lines.pop()
            self._start = self.line
            self.line += len(lines)
            yield Lines(text, lines)

    def rows(self, block: Lines) -> Rows:
        """Parse the latest block, reading on if it ends inside quotes."""
        source = chain(io.StringIO(block.text, newline=""), iter(lambda: self._read(0), ""))
        # Spaces after a closing quote are harmless; anything else there means that a quote was left open.
        tidy = (self._padding.sub('"', line) if '" ' in line else line for line in source)
        reader = csv.reader(tidy, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        rows, done = Rows([], []), 0
        try:
            for row in reader:
                if "".join(row).strip():
                    rows.cells.append(row)
                    rows.lines.append(self._start + done + 1)
                if (done := reader.line_num) >= len(block.lines):
                    break
        except csv.Error as error:
            message = f"line {self._start + done + 1}: a quote is not closed, or is misplaced ({error})"
            raise InvalidInput(message, "invalid_csv") from None
        self.line = self._start + done
        return rows

    def misfit(self, row: list[str]) -> str | None:
        """Why a row does not fit the header. Empty cells at the end, of either, do not count."""
        if any(cell.strip() for cell in row[len(self.header) :]) or any(self.header[len(row) :]):
            return f"has {len(row)} cells, and the header has {len(self.header)}"
        return None
