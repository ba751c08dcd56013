"""A table file in a request's body or in a multipart form. Opening and reading it block."""

import io
import re
from contextlib import ExitStack
from dataclasses import replace

from noskew.predictor.predictor import Predictor
from noskew.predictor.table_input import TableInput
from noskew.tables.json_records import STARTS_AS_JSON
from noskew.tables.options import ReadOptions
from noskew.tables.reader import BINARY_SIGNATURES

_CHARSET = re.compile(r';\s*charset="?([^\s;"]+)', re.IGNORECASE)
_DELIMITED_TYPES = ("text/csv", "application/csv", "text/tab-separated-values", "text/tsv")
JSON_LINES_TYPES = (
    b"application/jsonl",  # and application/jsonlines
    b"application/x-jsonl",
    b"application/ndjson",
    b"application/x-ndjson",
)
_OTHER_TYPES = (
    *map(bytes.decode, JSON_LINES_TYPES),
    "application/vnd.ms-excel",  # which browsers on Windows give to CSV too
    "application/vnd.openxmlformats",
    "application/vnd.apache.parquet",
    "application/x-parquet",
    "application/gzip",
    "application/zip",
)


def is_table_file(content_type: str, body: bytes | bytearray) -> bool:
    """Whether a table model should read this body as a file. JSON is JSON under any usual type."""
    kind = content_type.lstrip().lower()
    if kind.startswith(_DELIMITED_TYPES):
        return not STARTS_AS_JSON.match(body[:4096].decode("utf-8-sig", "replace"))
    return kind.startswith(_OTHER_TYPES) or body.startswith(BINARY_SIGNATURES)


def open_table_file(
    predictor: Predictor, content: bytes, content_type: str, options: ReadOptions
) -> TableInput:
    """The file's `header` and its `blocks(size)`. Both may raise InvalidInput or TooLarge.

    `options` must have `max_bytes`. Then all is held in memory, and there is nothing to close.
    """
    charset = _CHARSET.search(content_type)
    # Some clients say us-ascii of any text.
    if options.encoding is None and charset and "ascii" not in charset[1].lower():
        options = replace(options, encoding=charset[1])
    return TableInput(predictor, io.BytesIO(content), options, ExitStack())
