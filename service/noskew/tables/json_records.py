"""JSON Lines, and a JSON array of objects. Both are read one record at a time."""

import io
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import IO, Any

from noskew.errors import shown
from noskew.tables.options import ReadOptions, unreadable
from noskew.tables.table import MAX_COLUMNS, Block, Table, check_cell_count, to_cells

# Under a comment or a code fence it is JSON too, so that the refusal gives the true reason.
STARTS_AS_JSON = re.compile(r'\s*(?:(?://|```).*\n\s*){0,9}(?:\{\s*["}]|\[\s*(?:\{|\[|\]\s*$))')

_CHUNK = 1 << 16
_LONGEST_RECORD = 16 << 20
_BETWEEN_RECORDS = re.compile(r"[\s,\ufeff]*")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {shown(key)} stands twice")
            seen.add(key)
    return record


_CHECKING_DECODER = json.JSONDecoder(object_pairs_hook=_object)
_DECODER = json.JSONDecoder()


class JsonTable(Table):
    """The columns are the keys of all records. A key that a record lacks is a missing value."""

    unit = "line"
    usual_mark = "."

    def __init__(self, file: IO[bytes], encoding: str, options: ReadOptions) -> None:
        self._text = io.TextIOWrapper(file, encoding)
        names: dict[str, Any] = {}
        count = 0
        for _, record in self._records(_CHECKING_DECODER):
            names.update(record)
            count += 1
            if len(names) > MAX_COLUMNS:
                break
        if not names:
            raise unreadable("the file has no records")
        if count == 1 and any(isinstance(value, dict | list) for value in names.values()):
            raise unreadable(
                "the JSON is one nested object: write one object for each row, "
                "as pandas does with to_json(orient='records')"
            )
        check_cell_count(count * len(names), options)
        self._keys = list(names)
        super().__init__([name.strip() for name in names], options)

    def blocks(self, size: int) -> Iterator[Block]:
        records = self._records(_DECODER)
        for part in iter(lambda: list(islice(records, self._rows_in(size))), []):
            columns = [to_cells([record.get(key) for _, record in part]) for key in self._keys]
            yield Block(columns, [line for line, _ in part])

    def _records(self, decoder: json.JSONDecoder) -> Iterator[tuple[int, dict[str, Any]]]:
        """Each record, and the line on which it starts."""
        self._text.seek(0)
        text, at, line, in_array = "", 0, 1, False
        while True:
            between = _BETWEEN_RECORDS.match(text, at)
            start = between.end() if between else at
            line += text.count("\n", at, start)
            at = start
            if at == len(text):
                text, at = self._text.read(_CHUNK), 0
                if text:
                    continue
                if in_array:
                    raise unreadable(f"the JSON array is cut short at line {line}")
                return
            if text[at] == ("]" if in_array else "["):
                in_array, at = not in_array, at + 1
                continue
            if text[at] != "{":
                found = shown(text[at : at + 30].partition("\n")[0])
                raise unreadable(f"line {line} is not a JSON object: it has {found}")
            try:
                record, end = decoder.raw_decode(text, at)
            except (ValueError, RecursionError) as error:
                # The record may only be cut off by the end of the chunk.
                rest = text[at:]
                more = self._text.read(_CHUNK + len(rest)) if len(rest) < _LONGEST_RECORD else ""
                if not more or not isinstance(error, json.JSONDecodeError):
                    reason = getattr(error, "msg", error)
                    raise unreadable(f"the record on line {line} is not JSON: {reason}") from None
                text, at = rest + more, 0
                continue
            yield line, record
            line += text.count("\n", at, end)
            at = end
