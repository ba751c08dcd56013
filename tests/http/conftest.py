"""The HTTP tests run twice: with the fast lane, and with FastAPI alone."""

from functools import partial

import pytest

from support import Server


@pytest.fixture(scope="session", params=[True, False], ids=["fast lane", "no fast lane"])
def serve(request):
    return partial(Server, fast_lane=request.param)


@pytest.fixture(scope="session")
def server(serve, models):
    with serve(models) as running:
        yield running
