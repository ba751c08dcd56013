import subprocess
import sys
from pathlib import Path

import httpx
import yaml

from noskew.http.server.settings import Settings
from support import CAR, ROOT, Server, constant_load, eventually, free_port, needs

DEPLOY = ROOT / "deploy"


def test_the_kubernetes_manifests_fit_the_api_schemas(tmp_path):
    predictor = yaml.safe_load((DEPLOY / "kserve.yaml").read_text())["spec"]["predictor"]
    pod = {key: value for key, value in predictor.items() if not key.endswith("Replicas")}  # KServe inlines a pod spec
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
    assert [name for name in Settings.__struct_fields__ if f"`NOSKEW_{name.upper()}`" not in page] == []


@needs("nginx")
def test_a_rolling_restart_behind_nginx_fails_no_request(tmp_path):
    front, ports = free_port(), [free_port(), free_port()]
    site = (DEPLOY / "nginx.conf").read_text().replace("listen 8080", f"listen 127.0.0.1:{front}")
    for name, port in zip("ab", ports, strict=True):
        site = site.replace(f"replica-{name}:8000", f"127.0.0.1:{port}")
    folders = "".join(f"{kind}_temp_path {tmp_path};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {folders} {site} }}"
    )
    replicas = [Server(port=port) for port in ports]
    nginx = subprocess.Popen(["nginx", "-e", tmp_path / "errors", "-c", tmp_path / "nginx.conf"])
    try:
        eventually((tmp_path / "pid").exists)
        url = f"http://127.0.0.1:{front}/models/car-price/predict"
        with constant_load(url, CAR) as replies:
            for at, port in enumerate(ports):
                eventually(lambda: all(each.metric("noskew_rows_total") > 20 for each in replicas))
                with replicas[at] as old:
                    old.process.terminate()
                    assert old.process.wait(15) == 0
                replicas[at] = Server(port=port)
            eventually(lambda: replicas[1].metric("noskew_rows_total") > 20)
        assert set(replies) == {(200, httpx.post(url, json=CAR, trust_env=False).text)}
    finally:
        nginx.terminate()
        nginx.wait()
        for replica in replicas:
            replica.__exit__()
