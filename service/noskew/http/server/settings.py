"""The server's settings: NOSKEW_* variables, which command-line options override."""

import ipaddress
import math
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec

from noskew.errors import NoskewError
from noskew.serving.limits import MIB, Amount, Count, Limits


class Settings(Limits, frozen=True):
    models: str | None = None
    host: str = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=0, le=65535)] = 8000
    workers: Count | None = None
    api_key: str = ""
    no_auth: bool = False
    cors_origins: str = ""
    access_log: bool = False
    log: str | None = None
    max_log_bytes: Annotated[int, msgspec.Meta(ge=MIB)] = 1024 * MIB
    fast_lane: bool = True

    max_header_bytes: Count = 32 * 1024
    header_timeout: Amount = 10
    body_timeout: Amount = 20
    idle_timeout: Amount = 75
    shutdown_timeout: Count = 25
    shutdown_delay: Annotated[int, msgspec.Meta(ge=0)] = 0


def read_settings(**options: Any) -> Settings:
    given: dict[str, Any] = {
        name: os.environ.get(f"NOSKEW_{name.upper()}", "").strip()
        for name in Settings.__struct_fields__
    }
    # Kubernetes sets this for a Service that is named noskew.
    if given["port"].startswith("tcp://"):
        del given["port"]
    given |= {name: value for name, value in options.items() if value is not None}
    given = {name: value for name, value in given.items() if value != ""}
    try:
        settings = msgspec.convert(given, Settings, strict=False)
    except msgspec.ValidationError as error:
        reason, _, name = str(error).rstrip("`").partition(" - at `$.")
        raise NoskewError(
            f"the setting {name} (NOSKEW_{name.upper()}) is wrong: {reason}"
        ) from None
    if not (settings.api_key or settings.no_auth or _is_loopback(settings.host)):
        raise NoskewError(
            f"{settings.host} is open to other machines: set NOSKEW_API_KEY, or pass --no-auth"
        )
    return settings


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def cpu_quota(
    root: Path = Path("/sys/fs/cgroup"), own: Path = Path("/proc/self/cgroup")
) -> int | None:
    """The whole CPUs that this process's cgroup, or one above it, is limited to."""
    limits = []
    for line in own.read_text().splitlines() if own.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # cgroup v1 names its controllers, and v2 does not.
        files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        group = Path(path.lstrip("/"))
        mount = root / "cpu" if controllers else root
        for folder in [mount / each for each in (group, *group.parents)]:
            if (folder / files[0]).exists():
                quota, period = " ".join((folder / name).read_text() for name in files).split()
                if quota.isdigit():
                    limits.append(max(1, math.floor(int(quota) / int(period))))
    return min(*limits, len(os.sched_getaffinity(0))) if limits else None
