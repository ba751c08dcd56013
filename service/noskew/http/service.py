"""One worker's state: its registry, a scorer for each loaded version, and its counts."""

import asyncio
import gc
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

from noskew.errors import NoskewError
from noskew.http.capacity import Capacity
from noskew.http.scoring import Scorer
from noskew.http.server.settings import Settings
from noskew.http.traffic import Board, Traffic
from noskew.predictor import drift
from noskew.predictor.predictor import Predictor
from noskew.registry import Registry, warn_of_failure

_POLL = 0.4  # seconds between looks at the models folder

log = logging.getLogger("noskew")


class Service:
    def __init__(self, settings: Settings, root: Path, threads: int, board: Board | None = None) -> None:
        self.settings, self._board = settings, board
        self._speaks = board is None or board.own == 0  # of what every worker sees alike
        self.traffic = (board and board.read(board.own)) or Traffic()  # a replacement goes on from the last counts
        self.registry = Registry(root, threads, self._failed)
        self.scorers: dict[Predictor, Scorer] = {}
        self.on_change: Callable[[], None] = lambda: None
        self.connections: set[Any] = set()
        self.capacity = Capacity(settings, self.connections)
        self.draining = False
        self._announced: dict[str, int] = {}
        self._failures: dict[str, int] = {}  # written by the registry's thread

    def _failed(self, name: str, version: int | None, reason: str) -> None:
        if self._speaks:
            warn_of_failure(name, version, reason)
            self._failures[name] = self._failures.get(name, 0) + 1

    def start(self) -> None:
        self.registry.refresh()
        self._announce()
        if self._speaks and not self.registry.live():
            log.warning("%s holds no good model yet", self.registry.root)
        gc.freeze()  # collections then skip all that the imports made, which keeps the slowest requests fast

    def _announce(self) -> None:
        for live in self.registry.live() if self._speaks else ():
            if self._announced.get(live.name) != live.version:
                self._announced[live.name] = live.version
                log.info("%s version %d is live", live.name, live.version)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_POLL)
            try:
                changed = await asyncio.to_thread(self.registry.refresh)
            except (OSError, NoskewError):
                log.exception("the models folder cannot be read")
                continue
            loaded = self.registry.loaded()
            if changed or not loaded.issuperset(self.scorers):
                self.scorers = {each: scorer for each, scorer in self.scorers.items() if each in loaded}
                self.on_change()
                self._announce()
            self.post()

    @property
    def ready(self) -> bool:
        return bool(self.registry.live()) and not self.draining

    async def find(self, name: str, selector: str | None) -> Predictor:
        return self.registry.ready(name, selector) or await asyncio.to_thread(self.registry.find, name, selector)

    def scorer(self, predictor: Predictor) -> Scorer:
        if (scorer := self.scorers.get(predictor)) is None:
            scorer = self.scorers[predictor] = Scorer(predictor, self.traffic)
        return scorer

    def _snapshot(self) -> Traffic:
        for name in list(self._failures):
            self.traffic.count("failed_loads", name, "", self._failures.pop(name))
        self.traffic.recent = {(each.name, each.version): scorer.recent.dump() for each, scorer in self.scorers.items()}
        return self.traffic

    def post(self) -> None:
        if self._board:
            self._board.post(self._snapshot())

    async def all_traffic(self) -> list[Traffic]:
        others = await self._board.others() if self._board else []
        return [self._snapshot(), *others]


def drift_report(predictor: Predictor, traffic: list[Traffic]) -> dict[str, Any]:
    key = predictor.name, predictor.version
    report = drift.report(predictor.manifest, [each.recent[key] for each in traffic if key in each.recent])
    return {"model": predictor.name, "version": predictor.version} | report
