"""Writes the visible sheets of the workbook on standard input as lines of JSON.

This runs as a process of its own. The library holds a sheet as a full grid, so one stray cell in
a far corner makes it ask for gigabytes, and it ends the process if that fails.
A sheet is a line with its name, and then a line for each row.
"""

import io
import resource
import sys
from contextlib import suppress

import orjson
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum


def _cell(value: object) -> object:
    if isinstance(value, float):  # a workbook does not tell whole numbers from others
        return int(value) if value.is_integer() and abs(value) < 2**53 else value
    return value if type(value) in (str, int) else str(value)


def main(memory_limit: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_DATA, (memory_limit, memory_limit))
    book = CalamineWorkbook.from_filelike(io.BytesIO(sys.stdin.buffer.read()))
    for each in book.sheets_metadata:
        if each.visible != SheetVisibleEnum.Visible or each.typ != SheetTypeEnum.WorkSheet:
            continue
        sheet = book.get_sheet_by_name(each.name)
        if sheet.start is None:
            continue
        sys.stdout.buffer.write(orjson.dumps({"name": each.name}) + b"\n")
        for row in sheet.iter_rows():
            sys.stdout.buffer.write(orjson.dumps(list(map(_cell, row))) + b"\n")


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except CalamineError as error:
        sys.exit(str(error))
