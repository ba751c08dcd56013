"""The walk of docs/releases.md, from a raw file to a promoted second version, as it is written."""

import json
import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

from support import HOME, NOSKEW, ROOT, Server, environment, eventually, homes, needs

COLUMNS = [*HOME, "price"]


def write_files(folder):
    """Prices have risen by a third since the first file."""
    homes(150)[COLUMNS].to_csv(folder / "homes.csv", index=False)
    later = homes(400, seed=1)[6:].rename(columns={"id": "_id"})
    later["price"] = (later["price"] * 4 / 3).round()
    later[:250][["_id", *HOME]].to_csv(folder / "listings.csv", index=False)
    later[:250][["_id", "price"]].to_csv(folder / "sold.csv", index=False)
    later[250:][COLUMNS].to_csv(folder / "recent.csv", index=False)


@needs("curl")
def test_from_a_raw_file_to_a_promoted_second_version(tmp_path):
    walk = re.search(r"```sh\n(.*?)```", (ROOT / "docs" / "releases.md").read_text(), re.DOTALL)[1]
    write_files(tmp_path)
    variables = environment(PATH=f"{Path(NOSKEW).parent}:{environment()['PATH']}")
    printed, server = {}, None

    def status():
        return server.get("/models/homes/status").json()

    def logged_rows():
        return sum(path.read_text().count("\n") for path in tmp_path.glob("predictions/*/*"))

    with ExitStack() as stack:
        for line in walk.splitlines():
            if not line or line.startswith("#"):
                continue
            if line.endswith("&"):
                server = stack.enter_context(Server(None, *line.split()[2:-1], cwd=tmp_path))
                continue
            if "history" in line:
                eventually(lambda: logged_rows() == 250)
            if "/status" in line:
                eventually(lambda: status()["canary"])
            command = ["bash", "-c", line.replace("localhost:8000", server.url if server else "")]
            done = subprocess.run(
                command, cwd=tmp_path, env=variables, capture_output=True, text=True
            )
            assert done.returncode == 0, (line, done.stderr)
            step = line.split()[1].rpartition("/")[2]
            printed[step] = done.stdout
        eventually(lambda: server.answer("homes", HOME)["version"] == 2)

    assert len(json.loads(printed["predict"])["ids"]) == 250
    assert len((tmp_path / "learned.csv").read_text().splitlines()) == 251
    assert "version 2 is better" in printed["compare"]
    before = json.loads(printed["status"])
    assert (before["live"], before["canary"]["share"], before["shadow"]["version"]) == (1, 10, 2)
