"""The project as a new user meets it: the README, an install, and no outbound connection."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from noskew import registry
from noskew.artifact import store
from pages import encoded, inked, stroke
from support import CAR, NOSKEW, ROOT, SHIPPED, Server, environment, homes, needs

SHIPPED_NAMES = ["auto-mpg", "boston", "car-price", "digits", "digits-dense"]
TRACE = [
    "strace",
    "--follow-forks",
    "--seccomp-bpf",
    "--quiet=all",
    "--trace=connect,sendto,sendmmsg",
    "--output",
]


def outbound(trace):
    return [line for line in trace.read_text().splitlines() if "AF_INET" in line]


@needs("curl")
@needs("strace")
def test_the_readme_examples_run_and_connect_to_nothing_else(tmp_path, seven):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    homes(100).to_csv(tmp_path / "homes.csv", index=False)
    homes(9, seed=1).tail(5).to_csv(tmp_path / "new.csv", index=False)
    (tmp_path / "seven.png").write_bytes(encoded(inked(stroke(seven))))
    shutil.copytree(SHIPPED, tmp_path / "models")
    path = f"{Path(NOSKEW).parent}:{environment()['PATH']}"
    printed = []
    with Server(
        tmp_path / "models", "--workers", 2, launcher=[*TRACE, tmp_path / "server", NOSKEW]
    ) as server:
        for language, code in blocks:
            if language == "json":
                assert json.loads(
                    printed[-1], parse_float=lambda x: f"{float(x):.4g}"
                ) == json.loads(code, parse_float=lambda x: f"{float(x):.4g}")
            elif not code.startswith("scripts/"):  # those are how this test was started
                program = [sys.executable] if language == "python" else ["bash", "-e"]
                command = [
                    *TRACE,
                    tmp_path / "trace",
                    *program,
                    "-c",
                    code.replace("localhost:8000", server.url),
                ]
                done = subprocess.run(
                    command,
                    cwd=tmp_path,
                    env=environment(PATH=path),
                    capture_output=True,
                    text=True,
                )
                assert (done.returncode, '"detail"' in done.stdout) == (0, False), done.stderr
                assert "curl" in code or outbound(tmp_path / "trace") == []
                printed.append(done.stdout)
        assert outbound(tmp_path / "server") == []
    assert len(printed) >= 4
    assert len((tmp_path / "scored.csv").read_text().splitlines()) == 6


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_elsewhere_it_serves_the_shipped_models(tmp_path, source):
    uv, copy = [sys.executable, "-m", "uv", "--quiet"], tmp_path / "copy"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    shutil.copytree(SHIPPED / "boston", copy / "models" / "private")
    if source == "wheel":
        subprocess.run([*uv, "build", "--wheel", copy], check=True)
        (package,) = (copy / "dist").glob("*.whl")
    else:
        git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
        for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "copy"]):
            subprocess.run([*git, *arguments], cwd=copy, check=True)
        package = f"git+file://localhost{copy}"
    subprocess.run([*uv, "venv", "--python", sys.executable, tmp_path / "env"], check=True)
    subprocess.run(
        [
            *uv,
            "pip",
            "install",
            "--python",
            tmp_path / "env",
            "-c",
            ROOT / "constraints.txt",
            package,
        ],
        check=True,
    )
    assert sum(path.stat().st_size for path in (tmp_path / "env/lib").rglob("*")) < 300e6
    assert not [
        *(tmp_path / "env").glob("lib/*/*/tensorflow"),
        *(tmp_path / "env").glob("lib/*/*/pandas"),
    ]
    with Server(None, launcher=[tmp_path / "env/bin/noskew"], cwd=tmp_path) as server:
        assert [model["name"] for model in server.get("/models").json()["models"]] == SHIPPED_NAMES
        assert server.answer("car-price", CAR)["version"] == 2
        for path in (
            "/docs",
            "/static/swagger-ui.css",
            "/static/table.js",
            "/openapi.json",
            "/metrics",
            "/models/boston/report",
        ):
            server.get(path).raise_for_status()
    done = subprocess.run(
        [tmp_path / "env/bin/noskew", "train", "x", "--target", "y", "--name", "z"],
        capture_output=True,
        text=True,
    )
    assert "extra `train`" in done.stderr


def test_the_shipped_artifacts_are_whole_and_small():
    size = 0
    for name in SHIPPED_NAMES:
        folder = SHIPPED / name / "1"
        manifest = registry.load(SHIPPED, name, 1).manifest
        contents = [store.read(folder, file, manifest) for file in manifest.files]
        assert len(contents) == (3 if manifest.image else 4), "only a table's model has a scaler"
        size += sum(path.stat().st_size for path in folder.iterdir())
    assert size < 10e6
