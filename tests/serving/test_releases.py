"""Staged versions, canaries and shadows, against running servers."""

import asyncio
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from msgspec.structs import replace

import noskew as library
from made_up_models import publish_table_model, publish_variant
from noskew import registry
from noskew.artifact import store
from noskew.cli.label import label
from noskew.errors import NoskewError
from noskew.serving.budget import Reservation
from noskew.serving.limits import Limits
from noskew.serving.record import RequestRecord
from noskew.serving.service import Service
from support import CAR, HOME, SHIPPED, Server, car_version, eventually, noskew
from wire import post, together


def stage(root, name, version):
    (root / name / str(version) / store.STAGED).touch()


def set_label(root, name, role, version, share=None):
    label(str(root), name, role, version, remove=False, share=share)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("releases")
    publish_table_model(folder, "other")
    return folder


@pytest.fixture(scope="module", params=[True, False], ids=["fast lane", "no fast lane"])
def server(request, root):
    with Server(root, "--workers", 2, fast_lane=request.param) as running:
        yield running


@pytest.fixture
def name(root):
    return f"m{len(store.names(root))}"


def cars(root, name):
    """A live version and a staged one; returns what each answers to CAR."""
    answers = {}
    for number in (1, 2):
        files, answers[number] = car_version(number)
        store.publish(root, name, files | ({store.STAGED: b""} if number == 2 else {}))
    return answers


def status(server, name):
    return server.get(f"/models/{name}/status").json()


def wait_for(server, name, check):
    """Until both workers have seen it: each new connection goes to the next one."""

    def both():
        headers = {"connection": "close"}
        replies = [server.get(f"/models/{name}/status", headers=headers) for _ in range(3)]
        return all(reply.status_code == 200 and check(reply.json()) for reply in replies)

    eventually(both)


def test_a_staged_version_answers_only_by_number_until_it_is_promoted(root, server, name):
    cars(root, name)
    wait_for(server, name, lambda found: len(found["versions"]) == 2)
    assert server.answer(name, CAR)["version"] == 1
    assert server.answer(name, CAR, params={"version": 2})["version"] == 2
    assert [each["state"] for each in status(server, name)["versions"]] == ["staged", "live"]

    set_label(root, name, "default", 2)
    label(str(root), name, "default", None, remove=True, share=None)
    assert registry.live_version(root, name).version == 2  # it is staged no more
    wait_for(server, name, lambda found: found["live"] == 2)


def test_the_commands_show_and_spare_what_is_staged(tmp_path):
    cars(tmp_path, "car")
    done = noskew("label", "car", "canary", 2, "--share", "2.5%", "--models", tmp_path)
    assert "2.5% of the traffic" in done.stdout
    listed = noskew("list", "--models", tmp_path).stdout.splitlines()
    assert listed[1].split()[:4] == ["car", "2", "staged", "canary(2.5%)"]
    assert listed[2].split()[:3] == ["car", "1", "live"]
    assert "kept 1, 2" in noskew("prune", "car", "--keep", 1, "--models", tmp_path).stdout
    store.publish(tmp_path, "car", car_version(3)[0])
    assert registry.live_version(tmp_path, "car").version == 3

    store.publish(tmp_path, "first", car_version(1)[0] | {store.STAGED: b""})
    with pytest.raises(NoskewError, match="noskew label first default 1"):
        library.load("first", tmp_path)


def test_a_released_label_named_canary_gets_no_traffic(tmp_path):
    cars(tmp_path, "car")
    (tmp_path / "car" / "labels.json").write_text('{"default":1,"canary":2}\n')
    known = registry.Registry(tmp_path)
    known.refresh()
    assert known.model("car").rivals == {}
    assert known.find("car", "canary").version == 2


def test_an_id_stays_on_its_side_alone_in_a_batch_and_by_every_route(root, server, name):
    expected = cars(root, name)
    set_label(root, name, "canary", 2, share=30)
    wait_for(server, name, lambda found: found["canary"])
    records = [CAR | {"_id": number} for number in range(400)]

    many = server.answer(name, records)
    sides = many["versions"]
    assert (many["version"], many["ids"]) == (1, list(range(400)))
    assert 90 < sides.count(2) < 150
    np.testing.assert_allclose(many["predictions"], [expected[side] for side in sides], 1e-6)

    with ThreadPoolExecutor(8) as pool:
        singles = list(pool.map(lambda record: server.answer(name, record), records[:60]))
    assert [(x["id"], x["version"]) for x in singles] == list(enumerate(sides[:60]))
    assert [x["prediction"] for x in singles] == many["predictions"][:60]
    assert [x["interval"] for x in singles] == many["intervals"][:60]

    v1 = server.post(f"/v1/models/{name}:predict", json={"instances": records}).json()
    assert v1["versions"] == sides
    chosen = sides.index(2)
    columns = {key: [value] for key, value in records[chosen].items()}
    reply = server.post(f"/v1/models/{name}:predict", json={"inputs": columns})
    assert (reply.headers["noskew-version"], reply.json()["ids"]) == ("2", [chosen])
    tensors = [
        {"name": key, "datatype": "FP64", "shape": [1], "data": x} for key, x in columns.items()
    ]
    v2 = server.post(f"/v2/models/{name}/infer", json={"inputs": tensors}).json()
    assert (v2["model_version"], json.loads(v2["parameters"]["ids"])) == ("2", [chosen])
    text = pd.DataFrame(records).to_csv(index=False)  # the ids are text now
    headers = {"content-type": "text/csv", "accept": "text/csv"}
    scored = server.post(f"/models/{name}/predict", content=text, headers=headers).text
    assert ["version 2" in line for line in scored.splitlines()[1:]] == [x == 2 for x in sides]

    assert server.answer(name, records[chosen], params={"version": 1})["version"] == 1
    found = status(server, name)
    rows = 3 * sides.count(2) + sides[:60].count(2) + 2
    assert found["versions"][0]["rows"] == found["canary"]["disagreement"]["rows"] == rows
    assert server.metric("noskew_rows_total", model=name, version="2") == rows
    assert found["versions"][0]["requests"] == sides[:60].count(2) + 2
    difference = abs(expected[2] - expected[1])
    assert found["canary"]["disagreement"]["mean"] == pytest.approx(difference, 1e-3)


def test_requests_without_an_id_go_whole_and_a_damaged_canary_gives_them_back(root, server, name):
    cars(root, name)
    set_label(root, name, "canary", 2, share=50)
    wait_for(server, name, lambda found: found["canary"])
    replies = [server.answer(name, [CAR] * 3) for _ in range(40)]
    assert {reply["version"] for reply in replies} == {1, 2}
    assert not any("versions" in reply for reply in replies)

    (root / name / "2" / "model.onnx").write_bytes(b"damaged")
    wait_for(server, name, lambda found: "checksum" in (found["canary"]["fault"] or ""))
    assert {server.answer(name, CAR)["version"] for _ in range(20)} == {1}


def two_versions_of_homes(models, root, name):
    """The second spells `town` and orders its levels in another way, and does not know Köln."""
    shutil.copytree(models / "homes" / "1", root / name / "1")
    live = registry.load(root, name, 1)

    def renamed(feature):
        if feature.name != "town":
            return feature
        towns = [town.replace("Köln", "Bonn") for town in reversed(feature.categories)]
        return replace(feature, name="Town", categories=towns, rare=[], example="Ås")

    features = list(map(renamed, live.manifest.features))
    publish_variant(root, live, features=features)
    stage(root, name, 2)
    return library.load(name, root, 2)


def test_a_canary_reads_the_raw_cells_and_leaves_what_it_refuses(models, root, server, name):
    second = two_versions_of_homes(models, root, name)
    set_label(root, name, "canary", 2, share=100)
    wait_for(server, name, lambda found: found["canary"])
    for _ in range(2):  # the second request takes the fast lane
        assert server.answer(name, HOME) == second.predict(HOME)
    koeln = HOME | {"town": "Köln"}
    mixed = server.answer(name, [koeln, HOME | {"area": 900}])
    assert mixed["versions"] == [1, 2]
    assert mixed["predictions"][0] == library.load(name, root).predict(koeln)["prediction"]
    assert [(each["row"], each["code"]) for each in mixed["warnings"]] == [(1, "out_of_range")]
    assert server.answer(name, koeln) == library.load(name, root).predict(koeln)
    assert status(server, name)["canary"]["disagreement"]["failed"] == 2


def test_a_shadow_scores_a_copy_and_changes_no_reply(models, root, server, name):
    second = two_versions_of_homes(models, root, name)
    set_label(root, name, "shadow", 2)
    wait_for(server, name, lambda found: found["shadow"])
    live = library.load(name, root)
    records = [HOME | {"area": area} for area in range(30, 130)]
    for body in [*records[:20], records[20:], HOME | {"town": "Köln"}]:
        assert server.answer(name, body) == live.predict(body)
    server.answer(name, HOME, params={"trial": "true"})
    server.answer(name, HOME, params={"version": 1})

    def finished():
        found = status(server, name)["shadow"]["disagreement"]
        return found if found["rows"] + found["failed"] >= 101 else None

    differences = np.subtract(*(x.predict(records)["predictions"] for x in (live, second)))
    mean = pytest.approx(np.abs(differences).mean(), 1e-4)
    assert eventually(finished) == {"rows": 100, "failed": 1, "dropped": 0, "mean": mean}
    shadow, of_live = status(server, name)["versions"]
    assert (shadow["rows"], of_live["rows"], of_live["requests"]) == (0, 102, 23)
    assert server.get(f"/models/{name}/drift").json()["rows"] == 102


def test_a_slow_shadow_drops_rows_and_holds_no_reply(root, server, name):
    publish_table_model(root, name, width=200)
    publish_table_model(root, name, width=200, matrix_products=4)
    stage(root, name, 2)
    set_label(root, name, "shadow", 2)
    wait_for(server, name, lambda found: found["shadow"])
    body = json.dumps([[1] * 200] * 4000)
    for _ in range(4):  # at 20 ms a row, the shadow would need five minutes for these
        assert server.post(f"/models/{name}/predict", content=body).status_code == 200
    found = status(server, name)["shadow"]["disagreement"]
    assert found["dropped"] > 4000 > found["rows"]
    shutil.rmtree(root / name / "2")
    wait_for(server, name, lambda found: found["shadow"]["fault"])


def test_a_version_that_cannot_take_the_traffic_is_refused_with_the_cause(tmp_path):
    publish_table_model(tmp_path, "m", width=1)
    publish_table_model(tmp_path, "m", width=2)
    stage(tmp_path, "m", 2)
    with pytest.raises(NoskewError, match=r"cannot be the shadow.*does not take: 'x1'"):
        set_label(tmp_path, "m", "shadow", 2)
    store.write_labels(tmp_path / "m", {"canary": 2}, 50)
    known = registry.Registry(tmp_path)
    known.refresh()
    assert known.model("m").rivals["canary"].predictor is None


def test_each_side_of_a_canary_keeps_its_own_threshold(models, root, server, name):
    shutil.copytree(SHIPPED / "digits" / "1", root / name / "1")
    live = registry.load(root, name, 1)
    publish_variant(root, live, threshold=0.0, positive=1)  # so it answers 1 to everything
    stage(root, name, 2)
    set_label(root, name, "canary", 2, share=50)
    wait_for(server, name, lambda found: found["canary"])
    seven = library.load(name, root).card["example"]
    reply = server.answer(name, [seven | {"_id": f"scan-{n}"} for n in range(20)])
    assert reply["predictions"] == [{1: 7, 2: 1}[side] for side in reply["versions"]]
    assert status(server, name)["canary"]["disagreement"]["mean"] == 1


def test_merged_requests_keep_their_own_cells_however_they_are_written(tmp_path):
    for _ in range(2):
        publish_table_model(tmp_path, "m", units=["km"], decimal=".")
    stage(tmp_path, "m", 2)
    set_label(tmp_path, "m", "canary", 2, share=100)
    url = "/v1/models/m:predict"
    bodies = [{"inputs": {"x0": [cell]}} for cell in (2, 4, "9000 km", 6)]
    with Server(tmp_path) as server:
        server.post(url, json=bodies[0])
        replies = together(server, [post(url, body) for body in bodies])
        assert server.metric("noskew_fast_lane_requests_total") == 4
    assert {reply.headers["noskew-version"] for reply in replies} == {"2"}
    assert [json.loads(reply.body)["outputs"][0][0] for reply in replies] == [2, 4, 9000, 6]


@pytest.mark.parametrize("is_pinned", [True, False])
def test_rolling_back_does_not_revive_the_promoted_version_as_a_canary(tmp_path, is_pinned):
    for number in (1, 2):
        store.publish(tmp_path, "car", car_version(number)[0])
    set_label(tmp_path, "car", "default", 1)
    set_label(tmp_path, "car", "canary", 2, share=10)
    set_label(tmp_path, "car", "shadow", 2)
    label(str(tmp_path), "car", "default", 2 if is_pinned else None, not is_pinned, None)
    set_label(tmp_path, "car", "default", 1)
    assert store.labels(tmp_path / "car") == ({"default": 1}, 0)
    with pytest.raises(NoskewError, match="version 1 is live"):
        set_label(tmp_path, "car", "canary", 1, share=10)


def test_a_refused_request_is_no_error_of_the_canary(root, server, name):
    cars(root, name)
    set_label(root, name, "canary", 2, share=100)
    wait_for(server, name, lambda found: found["canary"])
    server.refusal(name, [list(CAR.values())] * 5000 + [[1]])
    assert [each["errors"] for each in status(server, name)["versions"]] == [0, 1]


def test_long_columns_keep_ids_of_64_bits(server):
    ids = [2**60 + number for number in range(30_000)]
    columns = {"x0": [1] * len(ids), "_id": ids}
    assert server.post("/v1/models/other:predict", json={"inputs": columns}).json()["ids"] == ids
    tensors = [
        {"name": key, "datatype": "INT64", "shape": [len(ids)], "data": data}
        for key, data in columns.items()
    ]
    reply = server.post("/v2/models/other/infer", json={"inputs": tensors}).json()
    assert json.loads(reply["parameters"]["ids"]) == ids


def test_a_canary_whose_network_fails_leaves_the_live_answer(tmp_path, monkeypatch):
    expected = cars(tmp_path, "car")
    set_label(tmp_path, "car", "canary", 2, share=100)
    service = Service(tmp_path, Limits())
    service.registry.refresh()
    state = service.registry.model("car")
    monkeypatch.setattr(state.rivals["canary"].predictor, "network", lambda _: 1 / 0)

    async def batches():
        yield state.live.reader.records([CAR])

    async def answer():
        deployment = service.deployment(state.live, is_named=False)
        slices = deployment.score(batches(), Reservation(service.budget, service.limits), False)
        scored = [each async for each in slices]
        record = RequestRecord([b"1"], "POST", "/", 0, "", deployment, scored, 200)
        service.request_finished(record)
        return scored[0].alone().outputs[0, 0]

    assert asyncio.run(answer()) == expected[1]
    counts = service.stats.counts
    assert (counts["rows", "car", "1"], counts["failed_rows", "car", "2", "canary", "1"]) == (1, 1)
