"""Takes answered rows on the event loop, and has a thread write them, so that no request waits."""

import asyncio
import logging
import math
import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress

from msgspec.structs import replace

from noskew.serving.answered import AnsweredRows
from noskew.serving.pacing import Pacer
from noskew.serving.prediction_log.folder import LogFolder
from noskew.serving.prediction_log.lines import encode
from noskew.serving.scored import ScoredRows

_SLICE_VALUES = 8192  # are encoded in one go, which takes a millisecond or two
_VALUES_BESIDE_FIELDS = 10  # in each line
_MOST_WAITING_BYTES = 64 << 20
# All in seconds.
_GATHER_SECONDS = 0.05
_WRITE_EVERY = 0.05
_WARN_EVERY = 60.0
_LONGEST_CLOSE = 3.0

log = logging.getLogger("noskew")

Version = tuple[str, int]  # of a model


class PredictionLog:
    """One for each worker. Only its own thread touches the disk."""

    def __init__(self, folder: LogFolder, pacer: Pacer) -> None:
        self._folder, self._pacer = folder, pacer
        # Not yet encoded: batches that can be encoded together, and slices of large requests.
        self._gathered: dict[tuple[object, ...], list[AnsweredRows]] = defaultdict(list)
        self._gathered_values = 0
        self._has_timer = False
        self._slices: deque[tuple[AnsweredRows, int, int]] = deque()
        self._lock = threading.Lock()  # guards the next four, and is never held during a write
        self._waiting: dict[Version, list[bytes]] = defaultdict(list)
        self._unwritten_bytes = self._unwritten_rows = 0  # waiting, or being written
        self._dropped: Counter[str] = Counter()
        self._warned_at = -math.inf
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._write_until_closed, daemon=True)
        self._thread.start()

    def add(self, rows: AnsweredRows) -> None:
        """Few rows are gathered, since a slice of many is encoded much faster than each batch.

        A large request's slices take turns with the worker's other heavy work. The next large
        request is parsed behind them, so rows cannot pile up here.
        """
        count = len(rows.request_ids)
        row_values = len(rows.fields) + rows.answers.outputs.shape[1] + _VALUES_BESIDE_FIELDS
        step = max(1, _SLICE_VALUES // row_values)
        if count > step:
            for start in range(0, count, step):
                self._slices.append((rows, start, step))
                self._pacer.call_in_turn(self._queue_next_slice)
            return
        if not self._has_timer:
            self._has_timer = True
            asyncio.get_running_loop().call_later(_GATHER_SECONDS, self._on_timer)
        self._gathered[rows.predictor, rows.role, *rows.fields].append(rows)
        self._gathered_values += count * row_values
        if self._gathered_values >= _SLICE_VALUES:
            self._queue_gathered()

    def _on_timer(self) -> None:
        self._has_timer = False
        self._queue_gathered()

    def _queue_gathered(self) -> None:
        gathered, self._gathered, self._gathered_values = self._gathered, defaultdict(list), 0
        for batches in gathered.values():
            self._queue(batches)

    def _queue_next_slice(self) -> None:
        if self._slices:
            self._queue([_section(*self._slices.popleft())])

    def _queue(self, batches: list[AnsweredRows]) -> None:
        predictor, count = batches[0].predictor, sum(len(each.request_ids) for each in batches)
        if self._unwritten_bytes >= _MOST_WAITING_BYTES:
            return self._drop(predictor.name, count, "the disk is too slow")
        try:
            lines = encode(batches)
        except Exception as error:  # the log must never fail a request
            return self._drop(predictor.name, count, f"{type(error).__name__} while encoding")
        with self._lock:
            self._waiting[predictor.name, predictor.version].append(lines)
            self._unwritten_bytes += len(lines)
            self._unwritten_rows += count

    def _drop(self, model: str, count: int, reason: str) -> None:
        with self._lock:
            self._dropped[model] += count
        if time.monotonic() > self._warned_at + _WARN_EVERY:
            self._warned_at = time.monotonic()
            log.warning("the prediction log is dropping rows: %s", reason)

    def take_dropped(self) -> Counter[str]:
        """By model, the rows that were dropped since the last call."""
        with self._lock:
            dropped, self._dropped = self._dropped, Counter()
        return dropped

    def close(self) -> None:
        """Write all that is left, unless the disk takes too long."""
        self._queue_gathered()
        while self._slices:
            self._queue_next_slice()
        self._closing.set()
        self._thread.join(_LONGEST_CLOSE)
        if self._unwritten_rows:
            log.warning("the disk is too slow: up to %d rows are not logged", self._unwritten_rows)

    def _write_until_closed(self) -> None:
        with suppress(OSError):
            self._folder.mend()
        while not self._closing.wait(_WRITE_EVERY):
            self._write_waiting()
        self._write_waiting()

    def _write_waiting(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, defaultdict(list)
        for (model, version), chunks in waiting.items():
            for lines in _pieces(chunks, self._folder.piece_bytes):
                count = lines.count(b"\n")
                try:
                    self._folder.append(model, version, lines)
                except OSError as error:
                    self._drop(model, count, error.strerror or str(error))
                with self._lock:
                    self._unwritten_bytes -= len(lines)
                    self._unwritten_rows -= count


def _section(rows: AnsweredRows, start: int, count: int) -> AnsweredRows:
    part = slice(start, start + count)
    request_ids = rows.request_ids[part]
    return replace(
        rows,
        request_ids=request_ids,
        ids=rows.ids and rows.ids[part],
        fields={name: cells[part] for name, cells in rows.fields.items()},
        answers=ScoredRows(rows.answers, start, len(request_ids)).alone(),
    )


def _pieces(chunks: list[bytes], size: int) -> Iterator[bytes]:
    """Whole lines, up to `size` bytes at a time. A longer line is a piece of its own."""
    lines = b"".join(chunks)
    chunks.clear()
    start = 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + size) + 1 or lines.index(b"\n", start) + 1
        yield lines[start:end]
        start = end
