"""One worker's state: its registry, its served models, its budget and its counts."""

import asyncio
import gc
import logging
from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

from noskew.predictor import drift
from noskew.predictor.predictor import Predictor
from noskew.registry import CANARY, SHADOW, Registry, warn_of_failure
from noskew.serving.answered import AnsweredRows
from noskew.serving.budget import WorkerBudget
from noskew.serving.canary import Canary
from noskew.serving.deployment import Deployment
from noskew.serving.limits import Limits
from noskew.serving.model import ServedModel
from noskew.serving.pacing import Pacer
from noskew.serving.record import RequestRecord
from noskew.serving.shadow import Shadow
from noskew.serving.shared_stats import SharedStats
from noskew.serving.stats import Stats
from noskew.serving.traffic import Traffic

_POLL_SECONDS = 0.4  # between looks at the models folder

log = logging.getLogger("noskew")


class Service:
    def __init__(
        self,
        root: Path,
        limits: Limits,
        threads: int = 1,
        shared_stats: SharedStats | None = None,
        access_log: bool = False,
    ) -> None:
        self.limits = limits
        self.registry = Registry(root, threads, self._load_failed)
        self.connections: set[Any] = set()
        self.budget = WorkerBudget(limits, Pacer(self.connections))
        self.draining = False
        self.on_change: list[Callable[[], None]] = []  # called when other versions answer
        self.on_answered: list[Callable[[AnsweredRows], None]] = []
        self.on_finished: list[Callable[[RequestRecord], None]] = []
        self._shared_stats, self._access_log = shared_stats, access_log
        # All workers see the same folder, so only worker 0 logs and counts what happens in it.
        self._is_primary = shared_stats is None or shared_stats.worker == 0
        # A worker that replaces another goes on from that one's counts.
        inherited = shared_stats.read(shared_stats.worker) if shared_stats else None
        self.stats = inherited or Stats()
        self._has_new_counts = False
        self._served: dict[Predictor, ServedModel] = {}
        self._deployments: dict[tuple[Predictor, bool], Deployment] = {}
        self._traffic = Traffic(self.stats, self.on_answered)
        self._announced: dict[str, int] = {}
        self._failed_loads: list[str] = []  # model names, appended by the registry's thread

    # Versions

    def load_models(self) -> None:
        self.registry.refresh()
        self._announce_versions()
        if self._is_primary and not self.registry.live():
            log.warning("%s holds no good model yet", self.registry.root)
        gc.freeze()  # collections then skip all that the imports made, which shortens their pauses

    async def follow_folder(self) -> None:
        """Swap versions in and out as the models folder changes, until cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                self._apply_change(await asyncio.to_thread(self.registry.refresh))
                if self._has_new_counts or self._failed_loads:
                    self.publish_stats()
            except Exception:  # whatever went wrong, the next look may succeed
                log.exception("the models folder could not be read")

    def _apply_change(self, changed: bool) -> None:
        loaded = self.registry.loaded()
        if changed or not loaded.issuperset(self._served):
            self._served = {each: model for each, model in self._served.items() if each in loaded}
            self._deployments = {}
            for listener in self.on_change:
                listener()
            self._announce_versions()

    def _announce_versions(self) -> None:
        for live in self.registry.live() if self._is_primary else ():
            if self._announced.get(live.name) != live.version:
                self._announced[live.name] = live.version
                log.info("%s version %d is live", live.name, live.version)

    def _load_failed(self, name: str, version: int | None, reason: str) -> None:
        if self._is_primary:
            warn_of_failure(name, version, reason)
            self._failed_loads.append(name)

    @property
    def ready(self) -> bool:
        return bool(self.registry.live()) and not self.draining

    async def find(self, name: str, version: str | None) -> Predictor:
        """The live version, or the one with this number or label, which may have to be loaded."""
        loaded = self.registry.ready(name, version)
        return loaded or await asyncio.to_thread(self.registry.find, name, version)

    def served(self, predictor: Predictor) -> ServedModel:
        if predictor not in self._served:
            self._served[predictor] = ServedModel(predictor, self.limits)
        return self._served[predictor]

    def deployment(self, predictor: Predictor, is_named: bool) -> Deployment:
        """For the requests that name this version, or for those that it answers by default."""
        key = predictor, is_named
        if key not in self._deployments:
            self._deployments[key] = self._deploy(self.served(predictor), is_named)
        return self._deployments[key]

    def _deploy(self, model: ServedModel, is_named: bool) -> Deployment:
        is_logged = bool(self.on_answered)
        state = self.registry.models.get(model.name)
        if is_named or state is None or state.live is not model.predictor:
            return Deployment(model, "named" if is_named else "live", keeps_rows=is_logged)
        rivals = {role: self.served(x.predictor) for role, x in state.rivals.items() if x.predictor}
        canary = shadow = None
        if CANARY in rivals:
            canary = Canary(model, rivals[CANARY], state.canary_share)
        if SHADOW in rivals:
            shadow = Shadow(model, rivals[SHADOW], self._traffic.add_shadow_rows)
        return Deployment(model, "live", canary, shadow, keeps_rows=is_logged or bool(rivals))

    async def finish_shadows(self) -> None:
        for deployment in list(self._deployments.values()):
            if deployment.shadow:
                await deployment.shadow.finish()

    # Counts

    def request_finished(self, record: RequestRecord) -> None:
        """Every request ends here, once."""
        self._has_new_counts = True
        self._traffic.add(record)
        for listener in self.on_finished:
            listener(record)
        for request_id in record.request_ids if self._access_log else ():
            fields = {
                "request_id": request_id.decode(),
                "method": record.method,
                "path": record.path[:300],
                "status": record.status,
                "ms": round((perf_counter() - record.started) * 1e3, 3),
            }
            log.info("request", extra={"fields": fields})

    def _current_stats(self) -> Stats:
        while self._failed_loads:
            self.stats.count("failed_loads", self._failed_loads.pop())
        self.stats.drift_samples = {
            (predictor.name, predictor.version): model.drift_window.sample()
            for predictor, model in self._served.items()
        }
        return self.stats

    def publish_stats(self) -> None:
        self._has_new_counts = False
        if self._shared_stats:
            self._shared_stats.publish(self._current_stats())

    async def stats_of_all_workers(self) -> list[Stats]:
        """Copies, which another thread may read."""
        others = await self._shared_stats.of_other_workers() if self._shared_stats else []
        return [self._current_stats().copy(), *others]


def drift_report(predictor: Predictor, workers: list[Stats]) -> dict[str, Any]:
    key = predictor.name, predictor.version
    samples = [stats.drift_samples[key] for stats in workers if key in stats.drift_samples]
    report = drift.report(predictor, samples)
    return {"model": predictor.name, "version": predictor.version} | report
