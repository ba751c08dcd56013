"""Text whose cells are set apart by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import IO

from noskew.errors import shown
from noskew.schema import name_key
from noskew.tables import notation
from noskew.tables.body import Body
from noskew.tables.header import HEAD_ROWS, commonest, filled, find_start
from noskew.tables.options import ReadOptions, unreadable
from noskew.tables.plain_lines import PlainBlock, Selection, read_plain
from noskew.tables.separators import LONGEST_LINE, parser, split_head, tidied
from noskew.tables.table import Block, Table

_HEAD_CHARACTERS = 1 << 20
_SPLIT_THOUSANDS = re.compile(r"(?<=,)[^\w,]?[1-9][0-9]{0,2},[0-9]{3}(?:\.[0-9]+)?(?=,)")
_SPLIT_DECIMALS = re.compile(r"(?<=,)-?[0-9]+,[0-9]+(?=,)")
_DECIMAL_POINT = re.compile(r"[0-9]\.[0-9]")


def _refuse_split_numbers(rows: list[list[str]]) -> None:
    """A number with an unquoted comma in every row pushes an empty last cell out of each."""
    lines = [f",{','.join(row)}" for row in rows]
    has_points = any(map(_DECIMAL_POINT.search, lines))
    for pattern in [_SPLIT_THOUSANDS] if has_points else [_SPLIT_THOUSANDS, _SPLIT_DECIMALS]:
        found = list(filter(None, map(pattern.search, lines)))
        if len(found) == len(lines):
            raise unreadable(
                f"the rows have more cells than the header, so {shown(found[0][0])} may be one "
                "number that shifts the rest. If so, put quotes around such numbers; "
                "if not, end the header with as many commas as the rows end with"
            )


def _with_line_feeds(text: str) -> str:
    """Each line ends in a line feed, and in nothing else."""
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.endswith("\n") else text + "\n"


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
        head = split_head(lines, options.columns or wanted, len(options.columns or ()) or None)
        if not any(map(filled, head.rows)):
            raise unreadable("the file is empty")
        start = find_start(head.rows, wanted, options)
        super().__init__(start.names, options)
        self.notes |= start.notes
        self.separator = head.separator
        self.usual_mark = "." if self.separator in ", " else None
        self._lines_above = head.starts[start.first_row]
        self._longest_row = len(self.header)
        header_and_first_row = lines[max(0, self._lines_above - 1) : self._lines_above + 1]
        is_quoted = all(line.startswith('"') for line in header_and_first_row)
        self._allow_extra_cells(head.rows[start.first_row :], wanted, is_quoted)

    def _first_lines(self, wanted: Sequence[str]) -> list[str]:
        """Enough lines to find the header. Fewer do if the first line has all the names."""
        lines = [self._read(0).lstrip("\ufeff")]
        unseen = [name for name in wanted[:50] if name not in lines[0]]
        spelled = name_key(lines[0][:_HEAD_CHARACTERS]) if unseen else ""
        is_header = len(wanted) > 2 and all(name_key(name) in spelled for name in unseen)
        size = len(lines[0])
        while len(lines) < (21 if is_header else HEAD_ROWS) and size < _HEAD_CHARACTERS:
            line = self._read(0)
            if not line:
                break
            lines.append(line)
            size += len(line) if len(lines) > 3 else 0
        return lines

    def _allow_extra_cells(
        self, rows: list[list[str]], wanted: Sequence[str], is_quoted: bool
    ) -> None:
        """Where nearly all rows are longer than the header, find out why."""
        rows = [row for row in rows if any(row)][:20]
        width, usual = len(self.header), commonest(list(map(len, rows)))
        longer = [row for row in rows if len(row) == usual]
        if usual <= width or len(longer) < 0.8 * len(rows):
            return
        if not any(filled(row[width:]) for row in longer):
            if len(longer) > 1:
                # A wanted last column would not have been empty in every row.
                is_last_wanted = name_key(self.header[-1]) in map(name_key, wanted)
                if self.separator == "," and not is_last_wanted:
                    _refuse_split_numbers(longer)
                self._longest_row = usual
                self.notes["line ends"] = "the rows end in a separator that the header lacks"
        elif usual == width + 1 and self._are_row_names([row[0] for row in longer], is_quoted):
            self.header.insert(0, "")
            self._longest_row = usual
            self.notes["row names"] = "the first cell of each row is its name, as R writes it"

    def _are_row_names(self, cells: list[str], is_quoted: bool) -> bool:
        if len(set(cells)) < len(cells):
            return False
        if is_quoted:
            return True
        if self.separator in ",;":  # an unquoted 78,945 in every row would look the same
            return len(cells) > 4 and cells == [str(at + 1) for at in range(len(cells))]
        are_names = all(cell.isdigit() or not notation.is_number(cell) for cell in cells)
        return are_names and len(cells) > 2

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
        for text in self._pieces(size):
            yield from self._parse(text, body)
        body.end()

    def blocks_for_scoring(self, size: int, selection: Selection) -> Iterator[Block | PlainBlock]:
        """The same rows as `blocks` gives, but read faster where their lines are regular."""
        body = Body(self, self._longest_row)
        # Under a header such as `id,2019,2020`, a repeated header would pass for a row.
        names = [self.header[place] for place in selection.numbers]
        has_shortcut = self.separator not in (" ", selection.mark) and not all(
            map(notation.is_number, names)
        )
        for text in self._pieces(size):
            block = self._plain(text, selection, body) if has_shortcut else None
            if block is None:
                yield from self._parse(text, body)
            else:
                self._line += len(block.numbers)
                yield from body.data_follows()
                yield block
        body.end()

    def _pieces(self, size: int) -> Iterator[str]:
        self._rewind(self._lines_above)
        return iter(lambda: self._read(size), "")

    def _plain(self, text: str, selection: Selection, body: Body) -> PlainBlock | None:
        text = _with_line_feeds(text)
        block = read_plain(text, self.separator, len(self.header), selection)
        last_line = text[text.rfind("\n", 0, -1) + 1 :]
        if block is None or body.may_end_a_footer(next(parser([last_line], self.separator))):
            return None
        return block

    def _parse(self, text: str, body: Body) -> Iterator[Block]:
        lines = _with_line_feeds(text).split("\n")[:-1]
        first = self._line + 1
        if self.separator != " ":
            try:
                rows = list(parser(lines, self.separator))
            except csv.Error:
                rows = []
            if len(rows) == len(lines):
                self._line += len(lines)
                return body.read(rows, range(first, first + len(lines)))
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
