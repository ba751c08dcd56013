"""Writes the log to standard error, as one JSON object per line, and never waits for its reader."""

import json
import logging
import os
import select
import threading
import time
import traceback
from datetime import UTC, datetime
from queue import SimpleQueue

_STDERR = 2
_MAX_QUEUED_LINES = 10_000
_FLUSH_SECONDS = 1.0


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        created = datetime.fromtimestamp(record.created, UTC)
        line = {
            "time": created.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # The exception's own text is left out, because it may quote a request.
            line["exception"] = record.exc_info[0].__name__
            line["trace"] = traceback.format_tb(record.exc_info[2])
        return json.dumps(line)


class _BackgroundHandler(logging.Handler):
    """Queues lines for a thread to write, and drops those for which the queue has no room."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(_JsonFormatter())
        self._queue: SimpleQueue[bytes] = SimpleQueue()
        # Each count has one writer: the holder of the handler's lock, or the thread.
        self._queued = self._overflowed = 0
        self._finished = self._failed = 0
        threading.Thread(target=self._write_forever, name="log", daemon=True).start()

    @property
    def dropped(self) -> int:
        return self._overflowed + self._failed

    def emit(self, record: logging.LogRecord) -> None:
        if self._queue.qsize() >= _MAX_QUEUED_LINES:
            self._overflowed += 1
            return
        try:
            line = self.format(record) + "\n"
        except Exception:
            self.handleError(record)
            return
        self._queued += 1
        self._queue.put(line.encode())

    def flush(self) -> None:
        deadline = time.monotonic() + _FLUSH_SECONDS
        while self._finished < self._queued and time.monotonic() < deadline:
            time.sleep(0.005)

    def _write_forever(self) -> None:
        # A pipe keeps a write of up to PIPE_BUF bytes whole, so that workers' lines do not mix.
        lines: list[bytes] = []
        size = 0
        while True:
            line = self._queue.get()
            if size + len(line) > select.PIPE_BUF:
                self._write(lines)
                lines, size = [], 0
            lines.append(line)
            size += len(line)
            if self._queue.empty():
                self._write(lines)
                lines, size = [], 0

    def _write(self, lines: list[bytes]) -> None:
        unwritten = b"".join(lines)
        while unwritten:
            try:
                unwritten = unwritten[os.write(_STDERR, unwritten) :]
            except BlockingIOError:  # the parent process has made the pipe non-blocking
                select.select([], [_STDERR], [])
            except OSError:  # the reader has gone, or the disk is full
                self._failed += unwritten.count(b"\n")
                break
        self._finished += len(lines)


def _handlers() -> list[_BackgroundHandler]:
    return [each for each in logging.getLogger().handlers if isinstance(each, _BackgroundHandler)]


def configure() -> None:
    """Call once in each process: a forked worker does not inherit the thread that writes."""
    logging.getLogger().handlers = [_BackgroundHandler()]
    logging.captureWarnings(True)
    logging.getLogger("noskew").setLevel(logging.INFO)
    # These log a client's bad input, which the reply to that client already names.
    for library in ("python_multipart", "PIL"):
        logging.getLogger(library).setLevel(logging.CRITICAL)


def dropped_lines() -> int:
    """How many lines this process has dropped because standard error did not take them."""
    return sum(handler.dropped for handler in _handlers())


def flush() -> None:
    """Give queued lines a moment to be written. Python does this itself, except on `os._exit`."""
    for handler in _handlers():
        handler.flush()
