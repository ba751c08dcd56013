"""Excel and OpenDocument workbooks."""

import importlib.util
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path
from typing import IO

import orjson

from noskew.errors import TooLarge, listing, shown
from noskew.tables.archives import scratch_file
from noskew.tables.body import Body
from noskew.tables.header import HEAD_ROWS, Row, best_row, filled, find_start
from noskew.tables.options import ReadOptions, needs_extra, too_large, unreadable
from noskew.tables.table import Block, Table

_CONVERTER = Path(__file__).with_name("workbook_process.py")
_MEMORY_WITHOUT_LIMIT = 8 << 30
_MEMORY_TO_START = 128 << 20


@dataclass
class _Sheet:
    name: str
    offset: int  # of its first row, among the converted lines
    head: list[Row]


class WorkbookTable(Table):
    """The first visible sheet that has the most of the wanted names."""

    def __init__(
        self, file: IO[bytes], wanted: Sequence[str], options: ReadOptions, stack: ExitStack
    ) -> None:
        self._lines = scratch_file(options.max_bytes, stack)
        sheets = _convert(file, self._lines, options.max_bytes)
        sheets = [sheet for sheet in sheets if any(map(filled, sheet.head))]
        if not sheets:
            raise unreadable("the workbook has no visible sheet with anything in it")
        self._sheet = max(sheets, key=lambda sheet: _score(sheet, options.columns or wanted))
        start = find_start(self._sheet.head, wanted, options)
        super().__init__(start.names, options)
        if len(sheets) > 1:
            others = listing((sheet.name for sheet in sheets if sheet is not self._sheet), 5)
            self.notes["sheet"] = f"the sheet {shown(self._sheet.name)} is read, and not {others}"
        self.notes |= start.notes
        self._rows_above = start.first_row

    def blocks(self, size: int) -> Iterator[Block]:
        self._lines.seek(self._sheet.offset)
        lines = takewhile(lambda line: line.startswith(b"["), self._lines)
        rows = map(orjson.loads, islice(lines, self._rows_above, None))
        body = Body(self, longest_row=len(self._sheet.head[0]))
        first = self._rows_above + 1
        for part in iter(lambda: list(islice(rows, self._rows_in(size))), []):
            yield from body.read(part, range(first, first + len(part)))
            first += len(part)
        body.end()


def _score(sheet: _Sheet, wanted: Sequence[str]) -> tuple[int, bool]:
    """A cover sheet may name the target too, but has no table under the name."""
    at, matches = best_row(sheet.head, wanted)
    return matches, filled(sheet.head[at]) > 1 and len(sheet.head) > at + 1


def _convert(file: IO[bytes], lines: IO[bytes], max_bytes: int | None) -> list[_Sheet]:
    """Write the workbook's rows to `lines`, by way of a process whose memory is limited."""
    if importlib.util.find_spec("python_calamine") is None:
        raise needs_extra("Excel")
    memory = _MEMORY_WITHOUT_LIMIT if max_bytes is None else _MEMORY_TO_START + 4 * max_bytes
    command = [sys.executable, "-P", str(_CONVERTER), str(memory)]
    pipe = subprocess.PIPE
    sheets: list[_Sheet] = []
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as process:
        assert process.stdin and process.stdout and process.stderr
        file.seek(0)
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(file.read())
        for line in process.stdout:
            lines.write(line)
            if max_bytes is not None and lines.tell() > max_bytes:
                process.kill()
                raise too_large(max_bytes)
            if not line.endswith(b"\n"):  # the process has died
                break
            if line.startswith(b"{"):
                sheets.append(_Sheet(orjson.loads(line)["name"], lines.tell(), []))
            elif len(sheets[-1].head) < HEAD_ROWS:
                sheets[-1].head.append(orjson.loads(line))
        reason = process.stderr.read().decode(errors="replace").strip()
    if process.returncode < 0 or "MemoryError" in reason or "limit exceeded" in reason:
        raise TooLarge(
            "the workbook needs too much memory; delete any cells that lie far outside its table"
        )
    if process.returncode:
        last_line = reason.rpartition("\n")[2][:200]
        raise unreadable(f"this is not a workbook that can be read: {last_line}")
    return sheets
