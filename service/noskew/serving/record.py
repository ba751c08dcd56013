"""What is known of a request. Once finished, it is the event that counts, drift and logs follow."""

from collections.abc import Sequence

from msgspec import Struct

from noskew.preprocessing.batch import spans
from noskew.serving.deployment import Deployment
from noskew.serving.scored import ScoredRows, common_version

CLIENT_LEFT = 499  # nginx's status for a request that got no reply


class RequestRecord(Struct, gc=False):
    """One request, or several that the fast lane answered together.

    Three requests of two rows each have three `request_ids`, the `row_counts` 2, 2 and 2, and six
    rows in that order.
    """

    request_ids: list[bytes]
    method: str
    path: str
    started: float  # by time.perf_counter
    route: str = "other"  # a template, so that metrics have few labels
    deployment: Deployment | None = None  # of a request that takes rows
    scored: Sequence[ScoredRows] = ()  # its rows and their answers, in order
    status: int = CLIENT_LEFT
    is_trial: bool = False
    headers: Sequence[dict[bytes, bytes]] = ()  # of each request that takes rows
    row_counts: Sequence[int] = ()  # may be left out if there is one request

    def rows_of_each(self) -> Sequence[int]:
        return self.row_counts or [sum(each.count for each in self.scored)]

    def versions(self, live: int) -> list[int]:
        """Of each request: a canary's if that answered all of its rows, and otherwise `live`."""
        of_rows = [x for each in self.scored for x in each.versions or [live] * each.count]
        if self.status != 200 or not of_rows:
            return [live] * len(self.request_ids)
        return [common_version(of_rows[rows]) or live for rows in spans(self.rows_of_each())]
