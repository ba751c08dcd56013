import io
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from noskew.tables.options import Expected, ReadOptions
from noskew.tables.reader import open_table
from noskew.tables.survey import number_formats


@pytest.fixture
def read():
    """Reads a whole file, in blocks of two sizes that must agree."""

    def in_blocks(size, content, expected, ranges, options):
        source = io.BytesIO(content) if isinstance(content, bytes) else content
        with ExitStack() as stack:
            table = open_table(source, expected, options, stack)
            formats = number_formats(table, dict(enumerate(map(ranges.get, table.header))))
            found = SimpleNamespace(header=table.header, rows=[], lines=[], misfits=[])
            for block in table.blocks(size):
                found.misfits += [block.positions[row] for row in block.misfits]
                found.rows += map(list, zip(*block.without_misfits().columns, strict=True))
                found.lines += block.without_misfits().positions
        found.notes = " | ".join(table.notes.values())
        found.doubts = " | ".join(each.doubt for each in formats.values() if each.doubt)
        found.numbers, found.refused = {}, {}
        for place, name in enumerate(table.header):
            values, found.refused[name] = formats[place].read([row[place] for row in found.rows])
            found.numbers[name] = [None if value != value else value for value in values.tolist()]
        return found

    def read(content, names=("price",), categories=(), ranges=None, **options):
        content = content.encode() if isinstance(content, str) else content
        arguments = content, Expected(names, categories), ranges or {}, ReadOptions(**options)
        found = in_blocks(1 << 20, *arguments)
        assert in_blocks(1, *arguments) == found
        return found

    return read
