"""noskew serve"""

import ctypes
import gc
import os
import platform
from typing import Any

from noskew.http.server.settings import read_settings

# The parameters of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def _tune_allocator() -> None:
    """Make glibc give freed memory back.

    By default it keeps freed bodies and pictures in a heap per thread, and so a worker outgrows
    its memory budget.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, 2 << 20)
        mallopt(_M_TRIM_THRESHOLD, 16 << 20)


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
