"""Starts uvicorn: alone, or as workers that a supervisor hands their connections."""

import logging
import os
import resource
import socket
from contextlib import suppress
from pathlib import Path

from noskew.errors import NoskewError
from noskew.http.server import logs
from noskew.http.server.settings import Settings, cpu_quota
from noskew.http.server.supervisor import Channel, Supervisor
from noskew.http.server.worker import BACKLOG, EXIT_GRACE, Worker, exit_deadline
from noskew.registry import served_folders
from noskew.serving.prediction_log import folder as log_folder
from noskew.serving.service import Service
from noskew.serving.shared_stats import SharedStats

_MACOS_MAX_OPEN_FILES = 10_240  # macOS reports no hard limit, but may refuse more than this

log = logging.getLogger("noskew")


def _raise_open_file_limit() -> None:
    """Each connection is an open file, and the usual soft limit is only 1,024, or 256 on macOS."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MACOS_MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else hard
    if soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _listen(host: str, port: int) -> socket.socket:
    is_ipv6 = ":" in host
    try:
        return socket.create_server(
            (host, port),
            family=socket.AF_INET6 if is_ipv6 else socket.AF_INET,
            backlog=BACKLOG,
            dualstack_ipv6=is_ipv6 and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise NoskewError(f"cannot listen on {host} port {port}: {reason}") from None


def serve(settings: Settings) -> None:
    logs.configure()
    _raise_open_file_limit()
    root, fallback = served_folders(settings.models)
    if settings.log:
        log_folder.prepare(Path(settings.log))
    listener = _listen(settings.host, settings.port)
    cpus = cpu_quota() or 1
    workers = settings.workers or cpus
    threads = max(1, cpus // workers)

    host = f"[{settings.host}]" if ":" in settings.host else settings.host
    url = f"http://{host}:{listener.getsockname()[1]}"
    fields = {"url": url, "workers": workers, "threads": threads}
    log.info("listening on %s", url, extra={"fields": fields})

    def run_worker(shared_stats: SharedStats | None, channel: Channel | None) -> None:
        service = Service(root.absolute(), settings, threads, shared_stats, settings.access_log)
        service.registry.fall_back_to(fallback)
        Worker(service, settings, channel).run([] if channel else [listener])

    if workers == 1:
        run_worker(None, None)
    else:
        supervisor = Supervisor(listener, workers, run_worker)
        supervisor.run(settings.shutdown_delay, exit_deadline(settings) + EXIT_GRACE)
