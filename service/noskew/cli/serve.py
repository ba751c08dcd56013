"""noskew serve"""

import gc
import os
from typing import Any

from noskew.http.settings import read_settings


def serve(**options: Any) -> None:
    settings = read_settings(**options)
    # NumPy would start a thread for each of the host's cores, whatever the container's limit.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    gc.disable()  # the imports make no garbage worth looking for
    from noskew.http import server

    gc.freeze()
    gc.enable()
    server.serve(settings)
