"""Lets any worker read the counts of all, through shared memory."""

import asyncio
import mmap
import struct
import time
import zlib
from collections.abc import Callable

import msgspec

from noskew.serving.stats import Stats

_SLOT_BYTES = 64 << 20  # address space only: pages that are never written take no memory
_HEADER = struct.Struct("<dII")  # the time of writing, the length and the checksum
_TIMEOUT = 2.0  # seconds to wait for a worker that is busy or being replaced


class SharedStats:
    """Made before the workers fork. Each writes its own slot, and reads all."""

    def __init__(self, worker_count: int, ask_to_publish: Callable[[int], None]) -> None:
        self._slots = [mmap.mmap(-1, _SLOT_BYTES) for _ in range(worker_count)]
        self._ask_to_publish = ask_to_publish
        self.worker = 0  # the number of the worker that holds this copy

    def publish(self, stats: Stats) -> None:
        data = msgspec.msgpack.encode(stats)
        if _HEADER.size + len(data) > _SLOT_BYTES:
            data = msgspec.msgpack.encode(Stats(stats.requests, stats.counts))
        slot = self._slots[self.worker]
        slot[_HEADER.size : _HEADER.size + len(data)] = data
        _HEADER.pack_into(slot, 0, time.monotonic(), len(data), zlib.crc32(data))

    def read(self, worker: int, newer_than: float = 0) -> Stats | None:
        """None if the slot is too old, or is being written."""
        slot = self._slots[worker]
        written_at, length, checksum = _HEADER.unpack_from(slot)
        if written_at <= newer_than:
            return None
        data = slot[_HEADER.size : _HEADER.size + length]
        return msgspec.msgpack.decode(data, type=Stats) if zlib.crc32(data) == checksum else None

    async def of_other_workers(self) -> list[Stats]:
        """Ask them to publish now, so that no count is stale and none seems to fall."""
        asked_at = time.monotonic()
        others = [worker for worker in range(len(self._slots)) if worker != self.worker]
        for worker in others:
            self._ask_to_publish(worker)
        return [await self._wait_for(worker, asked_at) for worker in others]

    async def _wait_for(self, worker: int, asked_at: float) -> Stats:
        while time.monotonic() < asked_at + _TIMEOUT:
            stats = self.read(worker, newer_than=asked_at)
            if stats:
                return stats
            await asyncio.sleep(0.002)
        return self.read(worker) or Stats()
