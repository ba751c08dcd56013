"""What is known of a request. Once finished, it is the event that counts, drift and logs follow."""

from collections.abc import Sequence

from msgspec import Struct

from noskew.predictor.answers import ScoredRows
from noskew.serving.model import ServedModel

CLIENT_LEFT = 499  # nginx's status for a request that got no reply


class RequestRecord(Struct, gc=False):
    """One request, or several that the fast lane answered together.

    Three requests of two rows each have three `request_ids`, and six rows in that order.
    """

    request_ids: list[bytes]
    method: str
    path: str
    started: float  # by time.perf_counter
    route: str = "other"  # a template, so that metrics have few labels
    model: ServedModel | None = None  # the version that answered
    scored: Sequence[ScoredRows] = ()  # its rows and their answers, in order
    status: int = CLIENT_LEFT
    headers: Sequence[dict[bytes, bytes]] = ()  # of each request that takes rows
