"""noskew serve"""

import ctypes
import gc
import os
import platform
from typing import Any

from noskew.http.server.settings import read_settings

_ARENA_MAX, _MMAP_THRESHOLD, _TRIM_THRESHOLD = -8, -3, -1  # glibc's mallopt parameters


def _tune_allocator() -> None:
    """By default glibc keeps freed bodies and pictures, in a heap per thread, past the budget of bytes in flight."""
    if platform.libc_ver()[0] == "glibc":
        for parameter, value in ((_ARENA_MAX, 1), (_MMAP_THRESHOLD, 2 << 20), (_TRIM_THRESHOLD, 16 << 20)):
            ctypes.CDLL(None).mallopt(parameter, value)


def serve(**options: Any) -> None:
    settings = read_settings(**options)
    # NumPy would start a thread for each of the host's cores, whatever the container's limit.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    _tune_allocator()
    gc.disable()  # the imports make no garbage worth looking for
    from noskew.http.server import startup

    gc.freeze()
    gc.enable()
    startup.serve(settings)
