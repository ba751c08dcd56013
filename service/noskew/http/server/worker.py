"""One process that answers requests: uvicorn's server around the application and the fast lane."""

import asyncio
import logging
import os
import signal
import socket
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import uvicorn

from noskew.http import app, tracing
from noskew.http.server import logs
from noskew.http.server.fast_lane import FastLane
from noskew.http.server.protocol import Connection
from noskew.http.server.settings import Settings
from noskew.http.server.signals import STOP_SIGNALS, Shutdown
from noskew.http.server.supervisor import Channel
from noskew.serving.prediction_log.folder import LogFolder
from noskew.serving.prediction_log.writer import PredictionLog
from noskew.serving.service import Service

BACKLOG = 2048
EXIT_GRACE = 1.0  # seconds that a process gets to exit by itself, after the shutdown timeout
_SHADOW_GRACE = 3.0  # seconds that shadows get at a stop, to score their last rows for the log
_CHECK_INTERVAL = 0.25  # seconds between heartbeats, and between checks of connections' deadlines

log = logging.getLogger("noskew")


class Worker(uvicorn.Server):
    """It has a channel to the supervisor if it is one of several."""

    def __init__(self, service: Service, settings: Settings, channel: Channel | None) -> None:
        self._prediction_log = None
        if settings.log:
            folder = LogFolder(Path(settings.log).absolute(), settings.max_log_bytes)
            self._prediction_log = PredictionLog(folder, service.budget.pacer)
            service.on_answered.append(self._prediction_log.add)
        self._tracing = tracing.from_environment()
        if self._tracing:
            service.on_finished.append(self._tracing.request_finished)
        api = app.create(service, settings)
        config = uvicorn.Config(
            api,
            loop="uvloop",
            http=self._make_protocol,  # type: ignore[arg-type]
            ws="none",
            lifespan="on",
            interface="asgi3",
            log_config=None,
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_graceful_shutdown=settings.shutdown_timeout,
            timeout_lame_duck=settings.shutdown_delay,
        )
        super().__init__(config)
        self.server_state.connections = service.connections
        self._api = api
        self._lane = None
        if settings.fast_lane:
            access, endpoints = api.state.access, api.state.endpoints
            self._lane = FastLane(service, settings, access, endpoints, self.server_state)
        self._service = service
        self._channel = channel
        self._parent_pid = os.getppid()
        self._shutdown = Shutdown(exit_deadline(settings), self._drain)
        self._background_tasks: set[asyncio.Task[None]] = set()

    def _make_protocol(self, **uvicorn_arguments: Any) -> Connection:
        return Connection(self._api, self._lane, **uvicorn_arguments)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Unlike uvicorn's own, this raises no signal again, so a clean stop exits with 0."""
        self._shutdown.listen([signal.SIGTERM] if self._channel else STOP_SIGNALS)
        yield

    def _drain(self) -> None:
        self.should_exit = True
        self._service.draining = True

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._start_task(self._check_periodically())
        if self._channel:
            loop = asyncio.get_running_loop()
            loop.add_reader(self._channel.receiver, self._read_channel, self._channel)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        await super().shutdown(sockets)
        if self._prediction_log:
            try:
                await asyncio.wait_for(self._service.finish_shadows(), _SHADOW_GRACE)
            except TimeoutError:
                log.warning("a shadow is too slow: its last rows are not scored or logged")
            self._prediction_log.close()
        if self._tracing:
            self._tracing.close()

    def _start_task(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    def _read_channel(self, channel: Channel) -> None:
        for connection in channel.receive():
            if connection is None:
                self._service.publish_stats()
            else:
                self._start_task(self._serve_connection(connection))

    async def _serve_connection(self, connection: socket.socket) -> None:
        def create_protocol() -> Connection:
            return self._make_protocol(
                config=self.config, server_state=self.server_state, app_state=self.lifespan.state
            )

        with suppress(OSError):  # the client has left already
            await asyncio.get_running_loop().connect_accepted_socket(create_protocol, connection)

    async def _check_periodically(self) -> None:
        counted_lines = 0
        while True:
            dropped_lines = logs.dropped_lines()
            self._service.stats.count("dropped_log_lines", amount=dropped_lines - counted_lines)
            counted_lines = dropped_lines
            if self._prediction_log:
                for model, rows in self._prediction_log.take_dropped().items():
                    self._service.stats.count("dropped_log_rows", model, amount=rows)
            if self._channel:
                self._channel.beat()
                if os.getppid() != self._parent_pid:  # the supervisor was killed
                    self._shutdown.begin()
            now = asyncio.get_running_loop().time()
            for connection in list(self.server_state.connections):
                if isinstance(connection, Connection):
                    connection.check_deadlines(now)
            await asyncio.sleep(_CHECK_INTERVAL)


def exit_deadline(settings: Settings) -> float:
    return settings.shutdown_delay + settings.shutdown_timeout + EXIT_GRACE
