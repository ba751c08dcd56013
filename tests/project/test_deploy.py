import re
import shutil
import socket
import socketserver
import struct
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
import yaml

from noskew.http.server.settings import Settings
from support import CAR, ROOT, SHIPPED, Server, constant_load, eventually, free_port, needs, nginx

DEPLOY = ROOT / "deploy"


def test_the_kubernetes_manifests_fit_the_api_schemas(tmp_path):
    predictor = yaml.safe_load((DEPLOY / "kserve.yaml").read_text())["spec"]["predictor"]
    # Apart from the counts of replicas, KServe's predictor is a pod spec.
    pod = {key: value for key, value in predictor.items() if not key.endswith("Replicas")}
    (tmp_path / "pod.yaml").write_text(
        yaml.safe_dump({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x"}, "spec": pod})
    )
    command = [
        Path(sys.executable).with_name("kubernetes-validate"),
        "--strict",
        DEPLOY / "kubernetes.yaml",
        tmp_path / "pod.yaml",
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.count("passed")) == (0, 5), done.stdout


def test_every_setting_is_documented():
    page = (ROOT / "docs" / "operations.md").read_text()
    assert [
        name for name in Settings.__struct_fields__ if f"`NOSKEW_{name.upper()}`" not in page
    ] == []


def test_kserve_serves_the_folder_that_it_mounts_and_stops_within_its_grace_period(tmp_path):
    predictor = yaml.safe_load((DEPLOY / "kserve.yaml").read_text())["spec"]["predictor"]
    (container,) = predictor["containers"]
    variables = {each["name"]: each.get("value", "secret") for each in container["env"]}
    # KServe mounts storage only for a container of this name that has this variable.
    assert (container["name"], "STORAGE_URI" in variables) == ("kserve-container", True)
    assert variables["NOSKEW_MODELS"] == "/mnt/models"
    settings = {name.removeprefix("NOSKEW_"): value for name, value in variables.items()}
    assert int(settings["SHUTDOWN_DELAY"]) + int(settings["SHUTDOWN_TIMEOUT"]) + 2 < 30

    shutil.copytree(SHIPPED / "car-price", tmp_path / "own")
    with Server(None, **settings | {"MODELS": tmp_path}) as server:
        probe = container["readinessProbe"]["httpGet"]["path"]
        assert server.get(probe).is_success
        server.process.terminate()
        eventually(lambda: server.get(probe).is_error)
        assert server.answer("own", CAR, headers={"x-api-key": "secret"})["version"] == 2


def test_prometheus_sends_the_key_as_the_server_wants_it():
    (job,) = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())["scrape_configs"]
    header = {"authorization": f"{job['authorization']['type']} secret"}
    with Server(api_key="secret") as server:
        assert "noskew_live_version" in server.get(job["metrics_path"], headers=header).text


def nginx_version():
    printed = subprocess.run(["nginx", "-v"], capture_output=True, text=True).stderr
    return tuple(map(int, re.search(r"(\d+)\.(\d+)\.(\d+)", printed).groups()))


@needs("nginx")
def test_a_rolling_restart_behind_nginx_fails_no_request(tmp_path):
    ports = [free_port(), free_port()]
    site = re.sub(r"resolver .*;| resolve(?=;)", "", (DEPLOY / "nginx.conf").read_text())
    for name, port in zip("ab", ports, strict=True):
        site = site.replace(f"replica-{name}:8000", f"127.0.0.1:{port}")
    with ExitStack() as stack:

        def start(port):
            return stack.enter_context(Server(SHIPPED, "--no-auth", port=port))

        replicas = [start(port) for port in ports]
        url = stack.enter_context(nginx(tmp_path, site)) + "/models/car-price/predict"
        with constant_load(url, CAR) as replies:
            for index, port in enumerate(ports):
                eventually(lambda: all(each.metric("noskew_rows_total") > 20 for each in replicas))
                replicas[index].process.terminate()
                assert replicas[index].process.wait(15) == 0
                replicas[index] = start(port)
            eventually(lambda: replicas[1].metric("noskew_rows_total") > 20)
        assert set(replies) == {(200, httpx.post(url, json=CAR, trust_env=False).text)}


class NameServer(socketserver.BaseRequestHandler):
    """Answers every question for an IPv4 address with the server's `answer`."""

    def handle(self):
        query, connection = self.request
        is_for_ipv4 = query[-4:-2] == b"\0\1"
        reply = query[:2] + struct.pack(">5H", 0x8180, 1, is_for_ipv4, 0, 0) + query[12:]
        if is_for_ipv4:
            reply += struct.pack(">3HIH", 0xC00C, 1, 1, 600, 4)
            reply += socket.inet_aton(self.server.answer)
        connection.sendto(reply, self.client_address)


@needs("nginx")
def test_nginx_finds_a_replica_at_its_new_address(tmp_path):
    if nginx_version() < (1, 27, 3):
        pytest.skip("needs nginx 1.27.3")
    with ExitStack() as stack:
        replica = stack.enter_context(Server(SHIPPED, "--no-auth"))
        names = stack.enter_context(socketserver.UDPServer(("127.0.0.1", 0), NameServer))
        names.answer = "127.0.0.2"  # where the replica is not
        threading.Thread(target=names.serve_forever).start()
        stack.callback(names.shutdown)
        site = (DEPLOY / "nginx.conf").read_text().replace(":8000", f":{replica.port}")
        site = site.replace("127.0.0.11", f"127.0.0.1:{names.server_address[1]}")
        url = stack.enter_context(nginx(tmp_path, site)) + "/models/car-price/predict"
        assert httpx.post(url, json=CAR, trust_env=False).status_code == 502
        names.answer = "127.0.0.1"
        eventually(lambda: httpx.post(url, json=CAR, trust_env=False).is_success)
