"""Text whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO

import numpy as np

from noskew.tables import arrays, notation
from noskew.tables.body import Body
from noskew.tables.header import HEAD_ROWS, commonest, filled, find_start
from noskew.tables.notation import Mark
from noskew.tables.options import ReadOptions, unreadable
from noskew.tables.separators import LONGEST_LINE, parser, split_head, tidied
from noskew.tables.table import Block, NumberBlock, Table

_HEAD_CHARACTERS = 1 << 20
_ONLY_NUMBERS = re.compile(r"[-0-9.eE,;|\t]+")


class DelimitedTable(Table):
    unit = "line"
    separator: str

    def __init__(
        self, file: IO[bytes], encoding: str, wanted: Sequence[str], options: ReadOptions
    ) -> None:
        self._file = file
        self._size = file.seek(0, io.SEEK_END)
        self._text = io.TextIOWrapper(file, encoding, newline="")
        self._rewind(0)
        lines = self._first_lines(wanted)
        if not any(line.strip() for line in lines):
            raise unreadable("the file is empty")
        head = split_head(lines, options.columns or wanted)
        if not any(map(filled, head.rows)):
            raise unreadable("the file is empty")
        start = find_start(head.rows, wanted, options)
        super().__init__(start.names, options)
        self.notes |= start.notes
        self.separator = head.separator
        self.usual_mark = "." if self.separator in ", " else None
        self._lines_above = head.starts[start.first_row]
        self._longest_row = len(self.header)
        first_line = "".join(lines[self._lines_above : self._lines_above + 1])
        self._allow_extra_cells(head.rows[start.first_row :], first_line)

    def _first_lines(self, wanted: Sequence[str]) -> list[str]:
        """Enough lines to find the header. Fewer do if the first line has all the names."""
        lines = [self._read(0).lstrip("\ufeff")]
        is_header = bool(wanted) and all(name in lines[0] for name in wanted[:50])
        size = len(lines[0])
        while len(lines) < (21 if is_header else HEAD_ROWS) and size < _HEAD_CHARACTERS:
            line = self._read(0)
            if not line:
                break
            lines.append(line)
            size += len(line) if len(lines) > 3 else 0
        return lines

    def _allow_extra_cells(self, rows: list[list[str]], first_line: str) -> None:
        """Where nearly all rows are longer than the header, find out why."""
        rows = [row for row in rows if any(row)][:20]
        width, usual = len(self.header), commonest(list(map(len, rows)))
        longer = [row for row in rows if len(row) == usual]
        if usual <= width or len(longer) < 0.8 * len(rows):
            return
        if not any(filled(row[width:]) for row in longer):
            if len(longer) > 1:  # each line ends in a separator
                self._longest_row = usual
        elif usual == width + 1 and self._are_row_names([row[0] for row in longer], first_line):
            self.header.insert(0, "")
            self._longest_row = usual
            self.notes["row names"] = "the first cell of each row is its name, as R writes it"

    def _are_row_names(self, cells: list[str], first_line: str) -> bool:
        if len(set(cells)) < len(cells):
            return False
        if first_line.startswith('"'):
            return True
        if self.separator in ",;":  # an unquoted 78,945 in every row would look the same
            return len(cells) > 4 and cells == [str(at + 1) for at in range(len(cells))]
        return all(cell.isdigit() or not notation.is_number(cell) for cell in cells)

    def _rewind(self, lines: int) -> None:
        self._text.seek(0)
        if self._text.read(1) != "\ufeff":
            self._text.seek(0)
        self._line = 0  # how many lines have been read
        for _ in range(lines):
            self._read(0)
        self._line = lines

    def _read(self, size: int) -> str:
        """Whole lines: at least one, and about `size` characters."""
        text = self._text.read(size)
        rest = self._text.readline(LONGEST_LINE)
        if len(rest) == LONGEST_LINE:
            raise unreadable(f"a line after line {self._line} is over 16 MiB long")
        return (text + rest).replace("\0", "")  # fixed-width exports pad text with NUL

    def share_read(self) -> float:
        return self._file.tell() / self._size

    def blocks(self, size: int) -> Iterator[Block]:
        body = Body(self, self._longest_row)
        for text, lines in self._pieces(size):
            yield from self._parse(text, lines, body)
        body.end()

    def blocks_or_numbers(self, size: int, mark: Mark | None) -> Iterator[Block | NumberBlock]:
        body = Body(self, self._longest_row)
        for text, lines in self._pieces(size):
            block = self._numbers(text, lines, mark)
            if block is None:
                yield from self._parse(text, lines, body)
            else:
                self._line += len(lines)
                yield from body.data_follows()
                yield block
        body.end()

    def _pieces(self, size: int) -> Iterator[tuple[str, list[str]]]:
        """Pieces of the text, and their lines without the line ends."""
        self._rewind(self._lines_above)
        for text in iter(lambda: self._read(size), ""):
            plain = text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
            yield text, plain.removesuffix("\n").split("\n")

    def _parse(self, text: str, lines: list[str], body: Body) -> Iterator[Block]:
        first = self._line + 1
        if self.separator != " ":
            try:
                rows = list(parser(lines, self.separator))
            except csv.Error:
                rows = []
            if len(rows) == len(lines):
                self._line += len(lines)
                return body.read(rows, range(first, first + len(lines)), lines)
        return body.read(*self._parse_across_lines(text, len(lines)))

    def _parse_across_lines(self, text: str, count: int) -> tuple[list[list[str]], list[int]]:
        """Rows and their first lines. If the text ends inside quotes, more lines are read."""
        lines = chain(io.StringIO(text, newline=""), iter(lambda: self._read(0), ""))
        parsed = parser(tidied(lines, self.separator), self.separator)
        rows, positions, done = [], [], 0
        try:
            for row in parsed:
                rows.append(row)
                positions.append(self._line + done + 1)
                done = parsed.line_num
                if done >= count:
                    break
        except csv.Error as error:
            line = self._line + done + 1
            message = f"line {line}: a quote is not closed, or is misplaced ({error})"
            raise unreadable(message) from None
        self._line += done
        return rows, positions

    def _numbers(self, text: str, lines: list[str], mark: Mark | None) -> NumberBlock | None:
        """Lines of bare numbers are JSON arrays once bracketed, and simdjson reads those fastest."""
        separator = self.separator
        if not _ONLY_NUMBERS.fullmatch(lines[0]) or mark == separator or separator == " ":
            return None
        foreign = set(".,[]n \t") - {mark, separator}
        if any(character in text for character in foreign):
            return None
        if mark == ",":
            json = "\n".join(lines).replace(",", ".").replace(separator, ",").replace("\n", "],[")
        else:
            json = "],[".join(lines).replace(separator, ",")
        array = f"[[{json}]]".encode(errors="replace")
        found = arrays.numbers(array)
        has_empty_cells = found is None
        if has_empty_cells:
            for empty in (b",,", b",,", b"[,", b",]"):  # one pass fills every other one of a run
                array = array.replace(empty, empty[:1] + b"null" + empty[1:])
            found = arrays.numbers_or_gaps(array)
        if not found or found[1] != (len(lines), len(self.header)):
            return None
        values = np.frombuffer(found[0]).reshape(found[1])
        if has_empty_cells and np.isnan(values).all(axis=1).any():  # a blank row is no row
            return None
        return NumberBlock(values, lines, separator)
