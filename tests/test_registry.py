"""Versions come and go under load, and no request fails."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import httpx
import numpy as np
import pytest

from noskew import registry
from noskew.artifact import store
from noskew.errors import NotFound
from support import CAR, MPG, SHIPPED, Server, car_version, constant_load, eventually, noskew


@pytest.fixture
def root(tmp_path):
    store.publish(tmp_path / "models", "car", car_version(1)[0])
    return tmp_path / "models"


def answering(server, version):
    """Asked on new connections, which go to each worker in turn."""
    with httpx.Client(trust_env=False, headers={"connection": "close"}) as client:
        eventually(
            lambda: all(
                client.get(f"{server.url}/models/car").json()["version"] == version
                for _ in range(2)
            )
        )


def assert_all_whole(replies):
    """Each answer is the one that its version's own scaler and network give."""
    assert {status for status, _ in replies} == {200}, [
        text for status, text in replies if status != 200
    ][:3]
    seen = {
        (reply["version"], reply["prediction"])
        for reply in (json.loads(text) for _, text in replies)
    }
    assert all(np.float32(prediction) == car_version(version)[1] for version, prediction in seen)
    return {version for version, _ in seen}


@pytest.mark.slow
def test_fifty_swaps_and_rollbacks(root):
    with (
        Server(root, "--workers", 2) as server,
        constant_load(f"{server.url}/models/car/predict", CAR) as replies,
    ):
        for number in range(2, 27):
            store.publish(root, "car", car_version(number)[0])
            store.write_labels(root / "car", {})
            answering(server, number)
            store.write_labels(root / "car", {"default": number - 1})
            answering(server, number - 1)
    assert len(assert_all_whole(replies)) > 20


def flip(path):
    data = bytearray(path.read_bytes())
    data[data.index(b'"mean": ') + 8 if path.suffix == ".json" else len(data) // 2] ^= 1
    path.write_bytes(data)


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_bad_versions_never_answer(root, tmp_path):
    shutil.copytree(SHIPPED / "auto-mpg", root / "other")
    harms = {
        2: (lambda folder: flip(folder / "model.onnx"), "model.onnx does not match its checksum"),
        3: (lambda folder: flip(folder / "manifest.json"), "does not match its own checksum"),
        4: (
            lambda folder: edit(folder / "manifest.json", '"format": 1', '"format": 99'),
            "format 99",
        ),
        5: (lambda folder: (folder / "model.onnx").unlink(), "model.onnx cannot be read"),
    }
    with (
        Server(root, "--workers", 2) as server,
        constant_load(f"{server.url}/models/car/predict", CAR) as replies,
    ):

        def told(reason):
            return sum(reason in line["message"] for line in server.log())

        for number, (harm, reason) in harms.items():
            staged = (
                tmp_path
                / "staged"
                / "car"
                / str(store.publish(tmp_path / "staged", "car", car_version(number)[0]))
            )
            harm(staged)
            staged.rename(root / "car" / str(number))
            eventually(lambda reason=reason: told(reason))
            assert reason in noskew("list", "--models", root).stdout
            assert (
                reason
                in server.post(f"/models/car/predict?version={number}", json=CAR).json()["detail"]
            )
        assert [told(reason) for _, reason in harms.values()] == [1] * 4
        assert server.metric("noskew_failed_loads_total", model="car") == 4

        (slow := root / "car" / "6").mkdir()
        for name, data in car_version(6)[0].items():
            with (slow / name).open("wb", buffering=0) as file:
                file.write(data[:500])
                eventually(
                    lambda name=name: any(
                        f"version 6 is not served: {name}" in x["message"] for x in server.log()
                    )
                )
                file.write(data[500:])
        answering(server, 6)
        shutil.rmtree(slow)
        answering(server, 1)
        shutil.rmtree(root / "car")
        eventually(lambda: server.get("/models/car").json()["labels"] == {} and len(replies) > 50)
        shutil.copytree(SHIPPED / "boston", root / "new")
        eventually(lambda: "/models/new/predict" in server.get("/openapi.json").text)
        assert server.answer("other", MPG)["version"] == server.answer("car", CAR)["version"] == 1
    assert assert_all_whole(replies) <= {1, 6}


def test_a_read_only_folder_swapped_by_symlink(tmp_path):
    for generation in (1, 2):
        for number in range(1, generation + 1):
            store.publish(tmp_path / f"..{generation}", "car", car_version(number)[0])
        subprocess.run(["chmod", "-R", "a-w", tmp_path / f"..{generation}"], check=True)
    (tmp_path / "..data").symlink_to("..1")
    (tmp_path / "car").symlink_to("..data/car")
    before = sorted(tmp_path.rglob("*"))
    with (
        Server(tmp_path) as server,
        constant_load(f"{server.url}/models/car/predict", CAR) as replies,
    ):
        eventually(lambda: replies)
        (tmp_path / "..next").symlink_to("..2")
        (tmp_path / "..next").rename(tmp_path / "..data")
        eventually(lambda: '"version":2' in replies[-1][1])
    assert assert_all_whole(replies) == {1, 2}
    assert sorted(tmp_path.rglob("*")) == before


def test_labels_and_pruning(root):
    for number in range(2, 7):
        store.publish(root, "car", car_version(number)[0])
    noskew("label", "car", "default", 2, "--models", root)
    noskew("label", "car", "canary", 3, "--models", root)
    assert "holds back version 6" in noskew("list", "--models", root).stdout
    for wrong in (["x", 9], ["7", 1], ["x", "--remove"], ["../x", 1], ["x"]):
        noskew("label", "car", *wrong, "--models", root, ok=False)
    with Server(root) as server:
        assert [
            server.answer("car", CAR, params=x)["version"]
            for x in ({}, {"version": "canary"}, {"version": 5})
        ] == [2, 3, 5]
        assert (
            server.post("/v1/models/car/labels/canary:predict", json={"instances": [CAR]}).headers[
                "noskew-version"
            ]
            == "3"
        )
        noskew("prune", "car", "--keep", 1, "--models", root)
        assert store.versions(root / "car") == [2, 3, 6]
        eventually(
            lambda: server.post("/models/car/predict?version=5", json=CAR).status_code == 404
        )
        noskew("label", "car", "default", "--remove", "--models", root)
        answering(server, 6)
    shutil.rmtree(root / "car" / "6")
    assert store.publish(root, "car", {}) == 7, "a number is never used again"


@pytest.mark.parametrize(("pin", "order"), [(None, [4, 3, 2, 1]), (2, [2, 1]), (9, [4, 3, 2, 1])])
def test_preference(pin, order):
    assert registry.preference([1, 2, 3, 4], pin) == order


def test_memory_is_bounded_however_many_versions_are_asked_for(root):
    files = car_version(1)[0]
    for _ in range(30):
        store.publish(root, "car", files)
    found = registry.Registry(root)
    found.refresh()
    assert [found.find("car", version).version for version in range(1, 32)] == list(range(1, 32))
    assert len(found.loaded()) == 9


@pytest.mark.parametrize(
    ("harm", "status"),
    [
        ("pathlib.Path.rename = lambda *_: os.kill(os.getpid(), 9)", -signal.SIGKILL),
        ("os.fsync = lambda _: os.kill(os.getpid(), 9)", -signal.SIGKILL),
        (
            "resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))",
            1,
        ),  # writes fail as on a full disk
    ],
)
def test_a_failed_publish_leaves_no_half_version(root, harm, status):
    script = f"import os, pathlib, resource; from noskew.artifact import store; {harm}\n"
    script += "store.publish(pathlib.Path('.'), 'car', dict(a=b'1', b=bytes(9999)))"
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True).returncode
        == status
    )
    assert store.versions(root / "car") == [1]
    version = store.publish(root, "car", {"c": b""})
    assert [path.name for path in (root / "car" / str(version)).iterdir()] == ["c"]


def test_runs_at_once_get_different_numbers(root):
    with ProcessPoolExecutor(4, get_context("spawn")) as pool:
        assert sorted(
            pool.map(store.publish, [root] * 20, ["car"] * 20, [{"a": bytes(99_999)}] * 20)
        ) == list(range(2, 22))


def has_logged(server, text):
    return any(text in line["message"] for line in server.log())


@pytest.mark.skipif(sys.platform != "linux", reason="changes another process's limit")
def test_running_out_of_open_files_changes_nothing_that_is_served(root):
    store.publish(root, "car", car_version(2)[0])
    store.write_labels(root / "car", {"next": 2, "default": 1})
    with Server(root) as server:
        assert server.answer("car", CAR, params={"version": "next"})["version"] == 2
        limits = server.process.rlimit(resource.RLIMIT_NOFILE)
        server.process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
        eventually(lambda: has_logged(server, "Too many open files"))
        store.publish(root, "new", car_version(1)[0])
        assert server.answer("car", CAR)["version"] == 1
        assert server.answer("car", CAR, params={"version": "next"})["version"] == 2
        server.process.rlimit(resource.RLIMIT_NOFILE, limits)
        eventually(lambda: server.get("/models/new").is_success)
        assert not has_logged(server, "delete")


def test_only_damaged_labels_bring_the_advice_to_delete_them(root):
    (root / "car" / "labels.json").mkdir()
    printed = noskew("list", "--models", root).stdout
    assert "labels.json cannot be read" in printed
    assert "delete" not in printed
    (root / "car" / "labels.json").rmdir()
    (root / "car" / "labels.json").write_text("{")
    assert "fix or delete it" in noskew("list", "--models", root).stdout


def test_a_symlink_loop_hides_no_model(root):
    (root / "loop").symlink_to("loop")
    assert "live" in noskew("list", "--models", root).stdout


@pytest.mark.parametrize("function", ["pathlib.Path.read_bytes", "onnxruntime.InferenceSession"])
def test_a_lack_of_memory_is_logged_and_the_load_is_retried(root, tmp_path, function):
    shortage = tmp_path / "shortage"
    program = f"""
import noskew, onnxruntime, os, pathlib
original = {function}
def failing(first, *arguments, **options):
    if os.path.exists({str(shortage)!r}) and getattr(first, "name", "") != "labels.json":
        raise MemoryError
    return original(first, *arguments, **options)
{function} = failing
from noskew.cli.main import main
main()
"""
    with Server(root, launcher=(sys.executable, "-c", program)) as server:
        shortage.touch()
        store.publish(root, "car", car_version(2)[0])
        eventually(lambda: has_logged(server, "car version 2 is not served"))
        assert server.answer("car", CAR)["version"] == 1
        shortage.unlink()
        answering(server, 2)


def test_the_version_that_was_rolled_back_from_never_answers(root):
    store.publish(root, "car", car_version(2)[0])
    running = registry.Registry(root)
    running.refresh()
    store.write_labels(root / "car", {"default": 1})
    flip(root / "car" / "1" / "model.onnx")
    running.refresh()
    (reason,) = running.reasons_not_served()
    assert "version 1: model.onnx does not match its checksum" in reason
    assert " live " not in noskew("list", "--models", root).stdout
    with Server(root) as restarted:
        assert restarted.get("/health/ready").status_code == 503
        assert restarted.post("/models/car/predict", json=CAR).json()["detail"] == reason
        assert restarted.answer("car", CAR, params={"version": 2})["version"] == 2
        shutil.rmtree(root / "car" / "1")
        eventually(lambda: has_logged(restarted, "there is no version 1"))
        assert restarted.get("/health/ready").status_code == 503
        noskew("label", "car", "default", "--remove", "--models", root)
        eventually(lambda: restarted.get("/health/ready").is_success)


def test_pruning_spares_what_symlinks_lead_to(root):
    car = root / "car"
    for number in range(2, 6):
        store.publish(root, "car", car_version(number)[0])
    (car / "6").symlink_to("2")
    (car / "7").symlink_to(car / "6")
    (car / "8").symlink_to("5")
    (car / "9").mkdir()
    for file in (car / "3").iterdir():
        (car / "9" / file.name).symlink_to(f"../3/{file.name}")
    (root / "other").mkdir()
    (root / "other" / "1").symlink_to("../car/4")
    (root / "alias").symlink_to("car")
    store.write_labels(car, {"old": 7})
    noskew("prune", "car", "--keep", 1, "--models", root)
    assert store.versions(car) == [2, 3, 4, 6, 7, 9]
    assert " bad " not in noskew("list", "--models", root).stdout


def test_a_server_without_a_models_folder_picks_it_up_and_keeps_the_shipped_models(tmp_path):
    with Server(None, cwd=tmp_path) as server:
        assert not (tmp_path / "models").exists()
        store.publish(tmp_path / "models", "car", car_version(1)[0])
        eventually(lambda: server.get("/models/car").is_success)
        assert server.answer("auto-mpg", MPG)["version"] == 1
        assert server.get("/models/auto-mpg/report").is_success
        files, prediction = car_version(5)
        store.publish(tmp_path / "models", "car-price", files)
        eventually(lambda: np.float32(server.answer("car-price", CAR)["prediction"]) == prediction)


def test_with_many_models_a_poll_reads_few_folders_and_an_unknown_name_none(root, monkeypatch):
    for number in range(200):
        shutil.copytree(root / "car", root / f"car{number}")
    found = registry.Registry(root)
    for _ in range(2):
        found.refresh()
    scanned, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: scanned.append(path) or scandir(path))
    with pytest.raises(NotFound, match="and 101 more"):
        found.ready("lorry")
    assert scanned == []
    assert not found.refresh()
    assert len(scanned) <= 51

    store.publish(root, "car7", car_version(2)[0])
    assert found.refresh()
    assert found.ready("car7").version == 2
    for _ in range(2):
        found.refresh()
    flip(root / "car7" / "2" / "model.onnx")  # in place, which the model's folder does not show
    for _ in range(5):
        found.refresh()
    assert found.ready("car7").version == 1
