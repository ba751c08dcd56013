"""What follows a finished request: counts, drift, the prediction log, and shadow traffic."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from noskew.predictor.answers import Answers
from noskew.predictor.raw_rows import raw_fields
from noskew.preprocessing.batch import for_each_row
from noskew.serving.answered import AnsweredRows, Role
from noskew.serving.deployment import Deployment
from noskew.serving.model import ServedModel
from noskew.serving.record import RequestRecord
from noskew.serving.scored import ScoredRows
from noskew.serving.shadow import CopiedRows, Shadow
from noskew.serving.stats import Stats


class Traffic:
    def __init__(self, stats: Stats, on_answered: list[Callable[[AnsweredRows], None]]) -> None:
        self._stats = stats
        self._on_answered = on_answered

    def add(self, record: RequestRecord) -> None:
        """A request's rows count only if it was answered, and was no trial."""
        seconds = perf_counter() - record.started
        deployment = record.deployment
        name = deployment.model.name if deployment else ""
        for version, count in _requests_by_version(record):
            self._stats.count_requests((record.route, name, version, record.status), seconds, count)
        if deployment and record.status == 200 and not record.is_trial:
            for scored in record.scored:
                self._add_rows(deployment, scored, record)

    def _add_rows(self, deployment: Deployment, scored: ScoredRows, record: RequestRecord) -> None:
        live, canary, sent = deployment.model, scored.canary, scored.sent
        of_live = canary.of_live if canary else scored
        answers = of_live.alone()
        if of_live.start == 0:
            self._stats.count("batches", live.name, live.version)
        if sent is None and not answers.errors:
            return self._count(live, answers)

        refused = answers.refused()  # a scored file may have rows that failed
        answered = [row for row in range(scored.count) if row not in refused]
        of_canary = set(canary.rows if canary else ())
        rows = [row for row in answered if row not in of_canary] if canary else answered
        own_answers = answers.take(rows)
        self._count(live, own_answers)
        if sent is None:
            return
        request_ids = for_each_row(record.request_ids, record.row_counts or [scored.count])
        copied = CopiedRows(sent, answers.predictions(), request_ids, time.time())
        self._log(live, live, deployment.role, copied.take(rows), own_answers)
        if canary and deployment.canary:
            rival = deployment.canary.model
            self._add_rival(live, rival, "canary", copied.take(canary.rows), canary.answers)
            self._count_rival(live, rival, "canary", "failed_rows", len(canary.failed))
        shadow = deployment.shadow
        if shadow and answered and not shadow.offer(copied.take(answered)):
            self._count_rival(live, shadow.model, "shadow", "dropped_rows", len(answered))

    def add_shadow_rows(self, shadow: Shadow, rows: CopiedRows, answers: Answers | None) -> None:
        count = len(rows.predictions)
        refused = answers.refused() if answers else set(range(count))
        self._count_rival(shadow.live, shadow.model, "shadow", "failed_rows", len(refused))
        good = [row for row in range(count) if row not in refused]
        if answers and good:
            self._add_rival(
                shadow.live, shadow.model, "shadow", rows.take(good), answers.take(good)
            )

    def _add_rival(
        self, live: ServedModel, rival: ServedModel, role: Role, rows: CopiedRows, answers: Answers
    ) -> None:
        """The rows that a canary or a shadow has scored."""
        if role == "canary":
            self._count(rival, answers)
        else:  # no client got these answers
            rival.drift_window.add(answers.observed, answers.predictions())
        difference = _disagreement(live, rows.predictions, answers)
        self._count_rival(live, rival, role, "compared_rows", len(rows.predictions))
        self._count_rival(live, rival, role, "disagreement", difference)
        self._log(live, rival, role, rows, answers)

    def _count(self, model: ServedModel, answers: Answers) -> None:
        model.drift_window.add(answers.observed, answers.predictions())
        self._stats.count("rows", model.name, model.version, amount=len(answers.outputs))
        for warning in answers.warnings:
            labels = model.name, model.version, warning.code
            self._stats.count("warnings", *labels, amount=len(warning.rows))

    def _count_rival(
        self, live: ServedModel, rival: ServedModel, role: Role, counter: str, amount: float
    ) -> None:
        self._stats.count(counter, live.name, rival.version, role, live.version, amount=amount)

    def _log(
        self, live: ServedModel, model: ServedModel, role: Role, rows: CopiedRows, answers: Answers
    ) -> None:
        if not (self._on_answered and rows.request_ids):
            return
        fields = raw_fields(live.predictor.reader, rows.sent)
        answered = AnsweredRows(
            model.predictor, role, rows.time, rows.request_ids, rows.sent.ids, fields, answers
        )
        for listener in self._on_answered:
            listener(answered)


def _requests_by_version(record: RequestRecord) -> Sequence[tuple[str, int]]:
    """A trial counts for no version."""
    count, deployment = len(record.request_ids), record.deployment
    if deployment is None or record.is_trial:
        return [("", count)]
    if deployment.canary is None:
        return [(deployment.model.version, count)]
    versions = record.versions(deployment.model.predictor.version)
    return list(Counter(map(str, versions)).items())


def _disagreement(live: ServedModel, of_live: NDArray[Any], answers: Answers) -> float:
    """How many rows got another class, or the sum of the absolute differences."""
    names = answers.labels.text
    if not names:
        return float(np.abs(answers.predictions() - of_live).sum(dtype=np.float64))
    live_names = np.array(live.predictor.labels.text)
    return int(np.count_nonzero(np.array(names)[answers.predictions()] != live_names[of_live]))
