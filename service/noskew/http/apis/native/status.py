"""GET /models/{name}/status: each version's card and traffic, and the canary and the shadow."""

from collections import Counter
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.errors import BadArtifact
from noskew.registry import CANARY, SHADOW, ModelState
from noskew.serving.stats import Stats, latency_quantile


class VersionStatus(BaseModel):
    """The counts are of all workers, since the server started, without trials."""

    version: int
    state: Literal["live", "canary", "shadow", "staged", "ok", "bad"]
    labels: list[str]
    created: str
    metrics: dict[str, float]
    fault: str | None
    requests: int
    errors: int
    rows: int
    median_ms: float | None
    p99_ms: float | None


class Disagreement(BaseModel):
    """`mean` is the share of rows with another class, or the mean absolute difference."""

    rows: int
    failed: int
    dropped: int
    mean: float | None


class ShadowStatus(BaseModel):
    version: int
    fault: str | None
    disagreement: Disagreement


class CanaryStatus(ShadowStatus):
    share: float


class Status(BaseModel):
    model: str
    live: int | None
    versions: list[VersionStatus]
    canary: CanaryStatus | None
    shadow: ShadowStatus | None


def status(name: str, state: ModelState, faults: dict[int, str], workers: list[Stats]) -> Status:
    """It reads each version's manifest. `faults` says why versions failed to load."""
    counts: Counter[tuple[str, ...]] = Counter()
    for worker in workers:
        counts.update(worker.counts)
    live = state.live.version if state.live else None
    numbers = sorted({*state.versions, live or 0} - {0}, reverse=True)
    versions = [
        VersionStatus(
            **_described(name, state, number, faults.get(number)),
            **_requests(name, str(number), workers),
            rows=counts["rows", name, str(number)],
        )
        for number in numbers
    ]
    rivals: dict[str, Any] = {CANARY: None, SHADOW: None}
    for role, rival in state.rivals.items():
        labels = name, str(rival.version), role, str(live)
        rows = counts["compared_rows", *labels]
        disagreement = Disagreement(
            rows=rows,
            failed=counts["failed_rows", *labels],
            dropped=counts["dropped_rows", *labels],
            mean=counts["disagreement", *labels] / rows if rows else None,
        )
        rivals[role] = {
            "version": rival.version,
            "fault": rival.fault,
            "disagreement": disagreement,
            "share": state.canary_share,
        }
    return Status(model=name, live=live, versions=versions, **rivals)


def _described(name: str, state: ModelState, version: int, fault: str | None) -> dict[str, Any]:
    roles = [role for role, x in state.rivals.items() if x.version == version and x.predictor]
    manifest = None
    if state.live and state.live.version == version:
        manifest, fault, roles = state.live.manifest, None, ["live"]
    else:
        try:
            folder = state.root / name / str(version)
            manifest = manifests.decode(store.read(folder, manifests.MANIFEST))
        except BadArtifact as error:
            fault = str(error)
    otherwise = "staged" if version in state.staged else "ok"
    return {
        "version": version,
        "state": "bad" if fault else [*roles, otherwise][0],
        "labels": [label for label, target in state.labels.items() if target == version],
        "created": manifest.created if manifest else "",
        "metrics": manifest.metrics if manifest else {},
        "fault": fault,
    }


def _requests(name: str, version: str, workers: list[Stats]) -> dict[str, Any]:
    histograms, errors = [], 0
    for worker in workers:
        for (_, model, of_version, code), histogram in worker.requests.items():
            if (model, of_version) == (name, version):
                histograms.append(histogram[:-1])
                errors += int(sum(histogram[:-1])) if code >= 400 else 0
    if not histograms:
        return {"requests": 0, "errors": 0, "median_ms": None, "p99_ms": None}
    buckets = np.sum(histograms, axis=0)
    median, p99 = (1e3 * latency_quantile(buckets, share) for share in (0.5, 0.99))
    return {"requests": int(buckets.sum()), "errors": errors, "median_ms": median, "p99_ms": p99}
