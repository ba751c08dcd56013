"""The versions that one URL's requests go to."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from noskew.preprocessing.batch import Batch
from noskew.serving.answered import Role
from noskew.serving.budget import Reservation
from noskew.serving.canary import Canary
from noskew.serving.model import ServedModel
from noskew.serving.scored import ScoredRows
from noskew.serving.shadow import Shadow


@dataclass(frozen=True, eq=False)
class Deployment:
    """A URL that names a version has no canary and no shadow."""

    model: ServedModel
    role: Role = "named"
    canary: Canary | None = None
    shadow: Shadow | None = None
    keeps_rows: bool = False  # as they were sent, for those two or for the log

    async def score(
        self, batches: AsyncIterator[Batch], reservation: Reservation, lenient: bool
    ) -> AsyncIterator[ScoredRows]:
        """Score a request's rows in slices, and let the canary answer its share of them."""
        canary = self.canary
        draw = canary.draw() if canary else False
        async for scored in self.model.score(batches, reservation, lenient, self.keeps_rows):
            rows = canary.its_rows(scored, [draw] * scored.count) if canary else None
            yield await canary.answer(scored, rows) if canary and rows else scored
