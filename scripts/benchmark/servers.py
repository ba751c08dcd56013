"""Installs each server in an environment of its own, and runs it on one core, on loopback."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(__file__).resolve().parent / "peers"
SCRATCH = Path(os.environ.get("BENCHMARK_DIR", ROOT / ".benchmark")).absolute()
PYTHON = os.environ.get("BENCHMARK_PYTHON", sys.executable)
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]

_PINS = ["--constraint", str(ROOT / "constraints.txt")]
_UVICORN = ["fastapi", "uvicorn", "uvloop", "httptools"]
_PACKAGES = {
    "noskew": [*_PINS, "--requirement", str(ROOT / "pyproject.toml")],
    "fastapi": [*_PINS, *_UVICORN, "orjson", "onnxruntime"],
    "keras": [*_PINS, *_UVICORN, "tensorflow-cpu"],
    "mosec": [*_PINS, "mosec==0.9.8", "orjson", "onnxruntime"],
    "mlserver": ["mlserver==1.7.1", "uvloop==0.21.0", "httptools", "orjson", "onnxruntime"],
    "joblib": [*_PINS, *_UVICORN, "orjson", "pandas", "scikit-learn", "xgboost-cpu"],
    "mlserver-runtimes": [
        *("mlserver==1.7.1", "mlserver-sklearn==1.7.1", "mlserver-xgboost==1.7.1"),
        *("uvloop==0.21.0", "httptools", "orjson"),
        f"scikit-learn=={metadata.version('scikit-learn')}",  # the pickles are made here
        f"xgboost=={metadata.version('xgboost-cpu')}",
    ],
    "triton": ["nvidia-pytriton==0.7.0", "orjson", "onnxruntime"],
    "skrub": [*_UVICORN, "orjson", "skrub==0.11.0"],
    "tables": ["skrub==0.11.0", "catboost==1.2.10"],
}
_MLSERVER_PYTHON = ">=3.11,<3.13"
# For each model: the widths of its input and output, and the largest batch that it is sent.
_TRITON_SHAPES = {"boston": (13, 1, 1024), "digits": (784, 10, 64)}
_given_ports: set[int] = set()


@dataclass(frozen=True)
class Setup:
    """A server that is given a key checks it, if it can, and reads named records."""

    port: int
    key: str = ""


@dataclass(frozen=True)
class Launch:
    command: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


def free_port() -> int:
    """No port is given twice: a server may not have bound its own when the next one asks."""
    while True:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = int(listener.getsockname()[1])
        if port not in _given_ports:
            _given_ports.add(port)
            return port


def _ask_python(python: str | Path, expression: str) -> str:
    command = [python, "-c", f"import sys, sysconfig; print({expression})"]
    return subprocess.check_output(command, text=True).strip()


@cache
def python_version() -> str:
    return _ask_python(PYTHON, "sysconfig.get_python_version()")


@cache
def install(name: str) -> Path:
    """The environment's folder of programs."""
    folder = SCRATCH / f"{name}-{python_version()}"
    uv = [sys.executable, "-m", "uv", "--quiet"]
    if not folder.exists():
        is_too_new = name.startswith("mlserver") and python_version() not in ("3.11", "3.12")
        python = _MLSERVER_PYTHON if is_too_new else PYTHON
        subprocess.run([*uv, "venv", "--python", python, folder], check=True)
    install = [*uv, "pip", "install", "--compile-bytecode", "--python", str(folder)]
    subprocess.run([*install, *_PACKAGES[name]], check=True)
    return folder / "bin"


def noskew(setup: Setup, models: Path = ROOT / "models") -> Launch:
    """Runs this checkout's source, compiled as installing a wheel would compile it."""
    python = install("noskew") / "python"
    subprocess.run([python, "-m", "compileall", "-q", ROOT / "service"], check=True)
    return Launch(
        [python, "-m", "noskew", "serve", "--models", models, "--port", str(setup.port)],
        {"PYTHONPATH": str(ROOT / "service"), "NOSKEW_API_KEY": setup.key},
    )


def script(setup: Setup, environment: str, file: str) -> Launch:
    """A peer that is one Python file."""
    command = [install(environment) / "python", PEERS / file]
    return Launch([*command, str(setup.port)], {"BENCHMARK_KEY": setup.key})


def mosec(setup: Setup, batching: bool) -> Launch:
    options = ["--address", "127.0.0.1", "--port", str(setup.port)]
    options += ["--log-level", "error", "--timeout", "30000"]
    return Launch(
        [install("mosec") / "python", PEERS / "with_mosec.py", *options],
        {"BENCHMARK_BATCHING": str(int(batching)), "BENCHMARK_KEY": setup.key},
    )


def write_mlserver_settings(
    folder: Path, models: dict[str, Any], setup: Setup, batching: bool
) -> None:
    for name, runtime in models.items():
        model = {"name": name, **runtime}
        if batching:
            model |= {"max_batch_size": 32, "max_batch_time": 0.001}
        (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / name / "model-settings.json").write_text(json.dumps(model))
    settings = {
        "debug": False,
        "parallel_workers": 0,
        "host": "127.0.0.1",
        "http_port": setup.port,
        "grpc_port": free_port(),
        "metrics_endpoint": None,
    }
    (folder / "settings.json").write_text(json.dumps(settings))


def mlserver(setup: Setup, batching: bool) -> Launch:
    folder = SCRATCH / f"mlserver-models-{batching}"
    models = {name: {"implementation": "with_mlserver.Runtime"} for name in ("boston", "digits")}
    write_mlserver_settings(folder, models, setup, batching)
    return Launch(
        [install("mlserver") / "mlserver", "start", folder],
        {"PYTHONPATH": str(PEERS), "BENCHMARK_KEY": setup.key},
    )


def _write_triton_models(folder: Path, reads_records: bool, batching: bool) -> None:
    for name, (inputs, outputs, max_batch) in _TRITON_SHAPES.items():
        input_type = "TYPE_STRING dims: [1]" if reads_records else f"TYPE_FP32 dims: [{inputs}]"
        config = [
            f'backend: "python" max_batch_size: {max_batch} instance_group [{{kind: KIND_CPU}}]',
            f'input [{{name: "input" data_type: {input_type}}}]',
            f'output [{{name: "prediction" data_type: TYPE_FP32 dims: [{outputs}]}}]',
        ]
        if batching:
            config.append("dynamic_batching {}")
        (folder / name / "1").mkdir(parents=True, exist_ok=True)
        (folder / name / "config.pbtxt").write_text("\n".join(config))
        shutil.copy(PEERS / "with_triton.py", folder / name / "1" / "model.py")


def triton(setup: Setup, batching: bool) -> Launch:
    """The server's own binary, which is twice as fast as PyTriton's API around it."""
    python = install("triton") / "python"
    packages = Path(_ask_python(python, "sysconfig.get_path('purelib')"))
    python_home = _ask_python(python, "sys.base_prefix")
    home = packages / "pytriton" / "tritonserver"
    stub = home / "backends" / "python" / "triton_python_backend_stub"
    if not stub.exists():
        shutil.copy(home / "python_backend_stubs" / python_version() / stub.name, stub)
    models = SCRATCH / f"triton-models-{batching}"
    _write_triton_models(models, bool(setup.key), batching)

    options = [f"--model-repository={models}", f"--backend-directory={home / 'backends'}"]
    options += ["--http-address=127.0.0.1", f"--http-port={setup.port}", "--http-thread-count=1"]
    options += ["--allow-grpc=false", "--allow-metrics=false"]
    if setup.key:
        options.append(f"--http-restricted-api=inference:X-API-Key={setup.key}")
    environment = {
        "LD_LIBRARY_PATH": f"{python_home}/lib:{home / 'lib'}",
        "PYTHONHOME": python_home,
        "BENCHMARK_PATH": f"{PEERS}:{packages}",
        "BENCHMARK_KEY": setup.key,
    }
    return Launch([home / "bin" / "tritonserver", *options], environment)


@contextmanager
def running(launch: Launch) -> Iterator[Callable[[], float]]:
    """Yields a function that gives the proportional memory of the server's processes, in MB."""
    no_telemetry = {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}
    models = {"BENCHMARK_MODELS": str(ROOT / "models")}
    with (SCRATCH / "servers.log").open("ab") as log:
        process = psutil.Popen(
            ["taskset", "-c", str(SERVER_CORE), *launch.command],
            env=os.environ | no_telemetry | models | launch.environment,
            cwd=SCRATCH,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )

    def megabytes() -> float:
        family = [process, *process.children(recursive=True)]
        return float(sum(each.memory_full_info().pss for each in family)) / 1e6

    try:
        yield megabytes
    finally:
        process.terminate()
        psutil.wait_procs([process], timeout=5)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
