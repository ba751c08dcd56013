"""Counts a worker's traffic in plain dictionaries, and shares the counts with the other workers on demand."""

import asyncio
import mmap
import struct
import time
import zlib
from bisect import bisect_left
from collections.abc import Callable

import msgspec

BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
_SLOT = 64 << 20  # address space only: pages that are never written take no memory
_HEAD = struct.Struct("<dII")  # when, length, checksum
_PATIENCE = 2.0  # seconds to wait for a worker that is busy or being replaced


class Traffic(msgspec.Struct):
    # (route, model, status) -> requests per latency bucket, then the sum of their seconds
    requests: dict[tuple[str, str, int], list[float]] = {}
    counts: dict[tuple[str, str, str], int] = {}  # (what, model, code)
    recent: dict[tuple[str, int], tuple[bytes, bytes]] = {}  # (model, version) -> drift.Recent.dump()

    def count(self, what: str, model: str, code: str = "", amount: int = 1) -> None:
        key = what, model, code
        self.counts[key] = self.counts.get(key, 0) + amount

    def request(self, route: str, model: str, status: int, seconds: float) -> None:
        key = route, model, status
        if (tally := self.requests.get(key)) is None:
            tally = self.requests[key] = [0.0] * (len(BUCKETS) + 2)
        tally[bisect_left(BUCKETS, seconds)] += 1
        tally[-1] += seconds


class Board:
    """Memory that all workers share, made before they fork. Each writes its own slot, and reads all."""

    def __init__(self, workers: int, nudge: Callable[[int], None]) -> None:
        self._slots = [mmap.mmap(-1, _SLOT) for _ in range(workers)]
        self._nudge = nudge
        self.own = 0

    def post(self, traffic: Traffic) -> None:
        data = msgspec.msgpack.encode(traffic)
        if _HEAD.size + len(data) > _SLOT:
            data = msgspec.msgpack.encode(Traffic(traffic.requests, traffic.counts))
        slot = self._slots[self.own]
        slot[_HEAD.size : _HEAD.size + len(data)] = data
        _HEAD.pack_into(slot, 0, time.monotonic(), len(data), zlib.crc32(data))

    def read(self, worker: int, since: float = 0) -> Traffic | None:
        """None if the slot is older than `since`, or is being written."""
        when, length, checksum = _HEAD.unpack_from(self._slots[worker])
        if when <= since or zlib.crc32(data := self._slots[worker][_HEAD.size : _HEAD.size + length]) != checksum:
            return None
        return msgspec.msgpack.decode(data, type=Traffic)

    async def others(self) -> list[Traffic]:
        """Ask the other workers to post now, so that no count is stale and none seems to fall."""
        asked, found = time.monotonic(), []
        workers = [worker for worker in range(len(self._slots)) if worker != self.own]
        for worker in workers:
            self._nudge(worker)
        for worker in workers:
            while not (traffic := self.read(worker, asked)) and time.monotonic() < asked + _PATIENCE:
                await asyncio.sleep(0.002)
            found.append(traffic or self.read(worker) or Traffic())
        return found
