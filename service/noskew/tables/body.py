"""Tells the rows of data under a header from blank rows, repeated headers and a footer."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from noskew.errors import shown
from noskew.tables import notation
from noskew.tables.header import Row, filled
from noskew.tables.options import unreadable
from noskew.tables.table import Block, Table, check_cell_count

_LONGEST_FOOTER = 100  # rows
_CELLS_AT_ONCE = 1 << 20
_REMARK = re.compile(
    r"[#*(\[©※`\x1a]|--|==|__|//|[^:]{1,40}(?::\s|:$|：)"
    r"|(?:copyright|end of|(?:generated|exported|printed) (?:on|at|by)|[0-9]+ (?:rows|records))\b"
    r"|(?:end|eof)$",
    re.IGNORECASE,
)
_SENTENCE = re.compile(r"(?:\S+\s+){3}\S")


class Body:
    """One pass over the rows. It keeps its state between blocks, so their size does not matter."""

    def __init__(self, table: Table, longest_row: int) -> None:
        """Rows may have up to `longest_row` cells, if those beyond the header are empty."""
        self._table = table
        self._width = len(table.header)
        self._longest_row = longest_row
        self._names = set(filter(None, table.header))
        self._first_cells = self._names | {f"\ufeff{table.header[0]}", f"# {table.header[0]}", ""}
        self._remarks: list[tuple[int, Row]] = []  # a footer, unless data follows
        self._after_blank = False
        self._row_count = 0

    def read(self, rows: Sequence[Row], positions: Sequence[int]) -> Iterator[Block]:
        if self._table.separator and set(map(len, rows)) == {self._width}:
            columns: list[Any] = list(zip(*rows, strict=True))
            is_plain = self._first_cells.isdisjoint(map(str.strip, columns[0]))
            if is_plain and not self.may_end_a_footer(rows[-1]):
                yield from self.data_follows()
                yield Block(columns, positions)
                return
        kept: list[tuple[int, Row]] = []
        for position, row in zip(positions, rows, strict=True):
            if not filled(row):
                self._after_blank = True
                continue
            if self._is_header(row, position):
                note = f"{self._table.unit} {position} repeats the header; such rows are left out"
                self._table.notes.setdefault("repeated header", note)
            elif self._is_remark(row, self._after_blank or bool(self._remarks)):
                self._remarks.append((position, row))
                if len(self._remarks) > _LONGEST_FOOTER:
                    kept.append(self._remarks.pop(0))
            else:
                kept += self._remarks
                self._remarks.clear()
                kept.append((position, row))
            self._after_blank = False
        self._row_count += len(kept)
        check_cell_count(self._row_count * self._width, self._table.options)
        step = max(1, _CELLS_AT_ONCE // self._width)
        for start in range(0, len(kept), step):
            yield self._block(kept[start : start + step])

    def may_end_a_footer(self, row: Row) -> bool:
        return self._is_remark(row, is_set_apart=True)

    def data_follows(self) -> Iterator[Block]:
        """Give back the rows that were held as a possible footer."""
        held, self._remarks, self._after_blank = self._remarks, [], False
        if held:
            yield self._block(held)

    def end(self) -> None:
        if self._remarks:
            position, row = self._remarks[0]
            where = f"from {self._table.unit} {position} on"
            self._table.notes["footer"] = f"the footer is left out, {where}: {shown(row[0])}"

    def _is_header(self, row: Row, position: int) -> bool:
        first = str(row[0]).strip()
        if first not in self._first_cells:
            return False
        cells = [first.lstrip("\ufeff").removeprefix("# "), *(str(x).strip() for x in row[1:])]
        names = list(filter(None, cells))
        if len(self._names) < 2 or set(names) != self._names:
            return False
        if all(map(notation.is_number, names)):  # under the header 0,1,2 a row may be 0,1,2
            return False
        if names != list(filter(None, self._table.header)):
            where = f"{self._table.unit} {position}"
            raise unreadable(f"{where} repeats the header in another order: split the file there")
        return True

    def _is_remark(self, row: Row, is_set_apart: bool) -> bool:
        """Whether the row is like `Source: own survey`, which is a footer if no data follows."""
        first = row[0]
        if self._width < 2 or not isinstance(first, str) or not first.strip():
            return False
        count = filled(row)
        is_label = first.endswith(":") and count == 2 < self._width  # Source:,own survey
        if is_label and not notation.is_number(row[1]):
            return True
        if count > 1 and len(row) == self._width and count > self._width / 2:
            return False
        numbers = sum(map(notation.is_number, row))
        if numbers > 1 or notation.is_number(first):
            return False
        text = first.strip()[:200]
        if _REMARK.match(text) or _SENTENCE.match(text):
            is_alone = count == 1 and self._width > 2 and bool(_REMARK.match(text))
            return is_set_apart or is_alone or (len(row) < self._width and not numbers)
        return is_set_apart and (count == 1 or (not numbers and len(row) != self._width))

    def _block(self, kept: list[tuple[int, Row]]) -> Block:
        width = self._width
        rows, misfits = [], {}
        for at, (_, row) in enumerate(kept):
            if len(row) != width:
                reason = self._misfit(row)
                if reason:
                    misfits[at] = reason
                row = [*row[:width], *[""] * (width - len(row))]
            rows.append(row)
        return Block(list(zip(*rows, strict=True)), [position for position, _ in kept], misfits)

    def _misfit(self, row: Row) -> str | None:
        """An empty cell too many is refused too, since a stray separator may have pushed it out."""
        extra = list(row[self._width :])
        reason = f"has {len(row)} cells, and the header has {self._width}"
        if filled(extra):
            return f"{reason}; the extra ones are {extra}"[:500]
        if len(row) > self._longest_row:
            return f"{reason}; an extra separator may have shifted them"
        return reason if any(self._table.header[len(row) :]) else None
