"""Lets a canary answer its share of the rows."""

import hashlib
import logging
import random
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from noskew.errors import findings_without
from noskew.predictor.answers import Answers
from noskew.predictor.raw_rows import read_again
from noskew.preprocessing.batch import Batch, RecordId
from noskew.serving.model import ServedModel
from noskew.serving.scored import CanaryRows, ScoredRows

log = logging.getLogger("noskew")


class Canary:
    """The live version scores every row first. So it checks all requests alike, and its answer
    stands wherever the canary refuses a row or fails.
    """

    def __init__(self, live: ServedModel, model: ServedModel, share: float) -> None:
        self.live, self.model = live, model
        self._fraction = share / 100
        self._has_failed = False

    def draw(self) -> bool:
        """Whether a request's rows without an id go to the canary."""
        return random.random() < self._fraction

    def takes(self, record_id: RecordId) -> bool:
        """Every worker and replica agrees on this, and a larger share only adds ids."""
        digest = hashlib.blake2b(f"{self.live.name}:{record_id}".encode(), digest_size=8).digest()
        return int.from_bytes(digest) < self._fraction * 2**64

    def its_rows(self, scored: ScoredRows, draws: Sequence[bool]) -> list[int]:
        """`draws` has, for each row, the draw of its request."""
        refused = {row for error in scored.errors() for row in error.rows}
        ids = scored.ids or [None] * scored.count
        return [
            row
            for row, record_id in enumerate(ids)
            if row not in refused and (draws[row] if record_id is None else self.takes(record_id))
        ]

    def answer_now(self, scored: ScoredRows, rows: list[int]) -> ScoredRows:
        """For so few rows that the call is short."""
        try:
            answers = self.model.runner.predict_now(self._read(scored, rows))
        except Exception:
            return self._give_back(scored, rows)
        return self._merged(scored, rows, answers)

    async def answer(self, scored: ScoredRows, rows: list[int]) -> ScoredRows:
        try:
            answers = await self.model.runner.predict(self._read(scored, rows))
        except Exception:
            return self._give_back(scored, rows)
        return self._merged(scored, rows, answers)

    def _read(self, scored: ScoredRows, rows: list[int]) -> Batch:
        assert scored.sent is not None  # a deployment with a canary keeps its rows
        return read_again(
            scored.sent.take(rows), self.live.predictor.reader, self.model.predictor.reader
        )

    def _give_back(self, scored: ScoredRows, rows: list[int]) -> ScoredRows:
        if not self._has_failed:
            log.exception("the canary of %s failed, and the live version answers", self.live.name)
        self._has_failed = True
        no_answers = scored.alone().take([])
        canary = CanaryRows([], no_answers, scored, rows)
        return ScoredRows(
            scored.answers, scored.start, scored.count, scored.ids, scored.sent, canary
        )

    def _merged(self, scored: ScoredRows, asked: list[int], answers: Answers) -> ScoredRows:
        """The live version's answers, with the canary's in the rows that it could answer."""
        refused = answers.refused()
        good = [at for at in range(len(asked)) if at not in refused]
        rows, answers = [asked[at] for at in good], answers.take(good)
        live = scored.alone()

        outputs = live.outputs.copy()
        outputs[rows] = answers.outputs
        intervals = None if live.intervals is None else live.intervals.copy()
        if intervals is not None:
            intervals[rows] = answers.intervals
        # Each version chooses its classes, since their thresholds may differ.
        chosen = live.predictions().copy()
        chosen[rows] = answers.predictions()
        versions = np.full(scored.count, self.live.predictor.version)
        versions[rows] = self.model.predictor.version

        warnings = findings_without(live.warnings, set(rows))
        warnings += [x._replace(rows=[rows[at] for at in x.rows]) for x in answers.warnings]
        merged = replace(
            live, outputs=outputs, intervals=intervals, warnings=warnings, chosen=chosen
        )
        canary = CanaryRows(rows, answers, scored, [asked[at] for at in refused])
        return ScoredRows(
            merged, 0, scored.count, scored.ids, scored.sent, canary, versions.tolist()
        )
