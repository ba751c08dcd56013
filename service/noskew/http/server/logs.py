"""One JSON object per line on standard error."""

import json
import logging
import sys
import traceback
from datetime import UTC, datetime


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:  # not the exception's text, which may quote a payload
            line |= {"exception": record.exc_info[0].__name__, "trace": traceback.format_tb(record.exc_info[2])}
        return json.dumps(line)


def configure() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    logging.getLogger("noskew").setLevel(logging.INFO)
    for library in ("python_multipart", "PIL"):  # they log a client's bad input, which its reply tells of
        logging.getLogger(library).setLevel(logging.CRITICAL)
