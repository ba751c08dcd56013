"""Installs each peer in an environment of its own, and starts servers on one core, on loopback."""

import compileall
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
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parents[2]
PEERS = Path(__file__).resolve().parent / "peers"
WORK = ROOT / ".benchmark"
WIDTHS = {"boston": (13, 1), "digits": (784, 10)}
SERVER_CORE, CLIENT_CORE = sorted(os.sched_getaffinity(0))[:2]
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
_PACKAGES = {
    "noskew": ["--editable", str(ROOT)],
    "fastapi": ["fastapi", "uvicorn", "uvloop", "httptools", "orjson", "onnxruntime"],
    "keras": ["fastapi", "uvicorn", "uvloop", "httptools", "tensorflow-cpu"],
    "mosec": ["mosec==0.9.8", "orjson", "onnxruntime"],
    "mlserver": ["mlserver==1.7.1", "uvloop==0.21.0", "httptools", "orjson", "onnxruntime"],
    "triton": ["nvidia-pytriton==0.7.0", "onnxruntime"],
}


@dataclass(frozen=True)
class Launch:
    command: list[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def install(name: str) -> Path:
    """The environment's folder of programs."""
    folder, uv = WORK / f"{name}-{PYTHON}", [sys.executable, "-m", "uv", "--quiet"]
    if not (folder / "installed").exists():
        pins = [] if name in ("mlserver", "triton") else ["--constraint", str(ROOT / "constraints.txt")]
        python = ">=3.11,<3.13" if name == "mlserver" and sys.version_info >= (3, 13) else sys.executable
        subprocess.run([*uv, "venv", "--clear", "--python", python, folder], check=True)
        subprocess.run(
            [*uv, "pip", "install", "--compile-bytecode", "--python", folder, *pins, *_PACKAGES[name]], check=True
        )
        (folder / "installed").touch()
    return folder / "bin"


def noskew(port: int, models: Path = ROOT / "models") -> Launch:
    compileall.compile_dir(ROOT / "service", quiet=1)  # as installing a wheel would
    return Launch([install("noskew") / "noskew", "serve", "--models", models, "--port", str(port)])


def fastapi(port: int) -> Launch:
    return Launch([install("fastapi") / "python", PEERS / "with_fastapi.py", str(port)])


def empty(port: int) -> Launch:
    return Launch([install("fastapi") / "python", PEERS / "with_nothing.py", str(port)])


def keras(port: int) -> Launch:
    return Launch([install("keras") / "python", PEERS / "with_keras.py", str(port)])


def mosec(port: int, batching: bool) -> Launch:
    options = ["--address", "127.0.0.1", "--port", str(port), "--log-level", "error", "--timeout", "30000"]
    return Launch(
        [install("mosec") / "python", PEERS / "with_mosec.py", *options], {"BENCHMARK_BATCHING": str(int(batching))}
    )


def mlserver(port: int, batching: bool) -> Launch:
    folder = WORK / f"mlserver-models-{batching}"
    for name in WIDTHS:
        (folder / name).mkdir(parents=True, exist_ok=True)
        batches = {"max_batch_size": 32, "max_batch_time": 0.001} if batching else {}
        model = {"name": name, "implementation": "with_mlserver.Runtime"} | batches
        (folder / name / "model-settings.json").write_text(json.dumps(model))
    ports = {"http_port": port, "grpc_port": free_port(), "metrics_endpoint": None}
    (folder / "settings.json").write_text(
        json.dumps({"debug": False, "parallel_workers": 0, "host": "127.0.0.1"} | ports)
    )
    return Launch([install("mlserver") / "mlserver", "start", folder], {"PYTHONPATH": str(PEERS)})


def triton(port: int, batching: bool) -> Launch:
    """The server's own binary, which is twice as fast as PyTriton's API around it."""
    packages = install("triton").parent / "lib" / f"python{PYTHON}" / "site-packages"
    home, folder = packages / "pytriton" / "tritonserver", WORK / f"triton-models-{batching}"
    if not (stub := home / "backends" / "python" / "triton_python_backend_stub").exists():
        shutil.copy(home / "python_backend_stubs" / PYTHON / stub.name, stub)
    for name, (inputs, outputs) in WIDTHS.items():
        (folder / name / "1").mkdir(parents=True, exist_ok=True)
        shutil.copy(PEERS / "with_triton.py", folder / name / "1" / "model.py")
        (folder / name / "config.pbtxt").write_text(
            f'backend: "python" max_batch_size: {1024 if inputs < 100 else 64} instance_group [{{kind: KIND_CPU}}]\n'
            f'input [{{name: "input" data_type: TYPE_FP32 dims: [{inputs}]}}]\n'
            f'output [{{name: "prediction" data_type: TYPE_FP32 dims: [{outputs}]}}]\n'
            + "dynamic_batching {}"
            * batching
        )
    options = [f"--model-repository={folder}", f"--backend-directory={home / 'backends'}", "--http-address=127.0.0.1"]
    options += [f"--http-port={port}", "--allow-grpc=false", "--allow-metrics=false", "--http-thread-count=1"]
    environment = {
        "LD_LIBRARY_PATH": f"{sys.base_prefix}/lib:{home / 'lib'}",
        "PYTHONHOME": sys.base_prefix,
        "BENCHMARK_PATH": f"{PEERS}:{packages}",
    }
    return Launch([home / "bin" / "tritonserver", *options], environment)


@contextmanager
def running(launch: Launch) -> Iterator[Callable[[], float]]:
    """Yields a function that gives the proportional memory of the server's processes, in MB."""
    quiet = {"ORT_DISABLE_TELEMETRY": "1", "OTEL_SDK_DISABLED": "true", "DO_NOT_TRACK": "1"}
    environment = os.environ | quiet | {"BENCHMARK_MODELS": str(ROOT / "models")} | launch.environment
    with (WORK / "servers.log").open("ab") as log:
        command = ["taskset", "-c", str(SERVER_CORE), *launch.command]
        process = psutil.Popen(command, env=environment, cwd=WORK, stdout=log, stderr=log, start_new_session=True)
    try:
        yield lambda: sum(each.memory_full_info().pss for each in [process, *process.children(True)]) / 1e6
    finally:
        process.terminate()
        psutil.wait_procs([process], timeout=5)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
