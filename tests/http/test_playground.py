"""The playground and the docs page, in headless Chromium."""

import json
import re
import shlex
import shutil
import subprocess

import pytest
from msgspec.structs import replace
from onnx import TensorProto, helper
from playwright.sync_api import expect

from browsing import PHONE, SEVEN, chromium, drag, points_on, swipe, visitor
from listings import LISTING, trained
from noskew.artifact import manifest as manifests
from noskew.artifact import store
from noskew.predictor.predictor import Predictor
from noskew.schema import Feature, Histogram, Input
from pages import encoded, inked, stroke
from support import CAR, ROOT, SHIPPED, Server, car_version, eventually, needs, nginx, noskew

pytestmark = needs("chromium")
KEY = "open sesame"


@pytest.fixture(scope="module")
def folder(models, tmp_path_factory):
    """A copy of the session's models, to which tests add their own."""
    return shutil.copytree(models, tmp_path_factory.mktemp("playground") / "models")


@pytest.fixture(scope="module")
def server(folder):
    with Server(folder) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser):
    with visitor(browser) as opener:
        yield opener


def publish_risk(folder, name, classes, **fields):
    """A classifier whose probabilities are the softmax of its fields `a` and `b`."""
    tensors = [
        [helper.make_tensor_value_info(tensor, TensorProto.FLOAT, [None, 2])]
        for tensor in ("input", "prediction")
    ]
    softmax = helper.make_node("Softmax", ["input"], ["prediction"])
    graph = helper.make_graph([softmax], "risk", *tensors)
    opsets = [helper.make_opsetid("", 13)]
    onnx = helper.make_model(graph, ir_version=8, opset_imports=opsets).SerializeToString()
    halves = Histogram([500, 500, 0], edges=[0.0])
    manifest = manifests.Manifest(
        "classification",
        "risk",
        [Feature(field, "number", example=0, histogram=halves) for field in "ab"],
        [Input(0, "value"), Input(1, "value")],
        classes=classes,
        files={"model.onnx": manifests.sha256(onnx)},
        probe_tolerance=1e-3,
        **fields,
    )
    outputs = Predictor(name, 1, manifest, onnx).answer([[1, 2]]).outputs[0].tolist()
    manifest = replace(manifest, probes=[manifests.Probe([1, 2], outputs)])
    store.publish(folder, name, {"manifest.json": manifests.encode(manifest), "model.onnx": onnx})


def field(page, name):
    return page.get_by_label(name, exact=True)


def notes(page, name):
    return page.locator(f"#notes-of-field-{name}")


def fill_in(page, record):
    for name, value in record.items():
        field(page, name).fill(str(value))


def upload(page, name, content):
    file = {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    page.locator("input[type=file]").set_input_files(file)


def expect_price(page, price):
    expect(page.locator("#answer[aria-busy=false] #prediction")).to_have_text(f"{price:,.0f}")


def run_curl(page, folder=None):
    line = page.locator("#curl").text_content()
    assert "trial" not in line
    return json.loads(subprocess.run(line, shell=True, cwd=folder, capture_output=True).stdout)


def test_a_table_by_keyboard(visit, server):
    page = visit(f"{server.url}/#car-price")
    field(page, "years").focus()
    for value in CAR.values():
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.insert_text(str(value))
        page.keyboard.press("Tab")
    expected = server.answer("car-price", CAR)
    expect_price(page, expected["prediction"])
    lower, upper = expected["interval"]
    expect(page.locator("#interval")).to_have_text(f"90% interval: {lower:,.0f} to {upper:,.0f}")
    expect(page.get_by_label("Contributions").locator("li")).to_have_count(8)
    assert run_curl(page) == expected
    expect(page.get_by_text("does not price real cars")).to_be_visible()

    field(page, "km").fill("200000")
    expect(page.locator("#answer")).to_contain_text("km is outside the training range")
    field(page, "km").fill("78,945")
    expect(notes(page, "km")).to_contain_text("must be a finite number")
    expect(page.locator("#prediction")).to_have_count(0)
    expect(notes(page, "km").get_by_role("button")).to_have_text(["78945", "78.945"])
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect_price(page, expected["prediction"])
    field(page, "economy").fill("12,5")
    expect(notes(page, "economy").get_by_role("button")).to_have_text(["12.5"])

    with page.expect_popup() as report:
        page.get_by_text("Training report").click()
    expect(report.value.get_by_alt_text("Learning curves")).to_be_visible()


def test_a_late_reply_is_never_shown_for_newer_inputs(visit, server):
    page = visit(f"{server.url}/#car-price")
    fill_in(page, CAR)
    expect_price(page, server.answer("car-price", CAR)["prediction"])
    held = []
    page.route("**/predict?*", lambda route: held.append(route))
    field(page, "km").fill("60000")
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    expect(page.locator("#prediction")).to_be_hidden()
    expect(page.get_by_label("Contributions")).to_be_hidden()

    field(page, "km").fill("140000")
    with page.expect_request(lambda sent: "140000" in (sent.post_data or "")):
        held[0].continue_()
    expect(page.locator("#prediction")).to_be_hidden()

    # Nor is it shown for another model, which the address now names.
    page.evaluate("location.hash = 'digits'")
    expect(page.locator("#pad")).to_be_visible()
    with page.expect_request_finished(lambda sent: "140000" in (sent.post_data or "")):
        held[1].continue_()
    page.wait_for_event("requestfinished", lambda sent: sent.url.endswith("/status"))
    expect(page.locator("#answer")).to_contain_text("Draw one digit")


def test_users_text_stays_text_and_trials_stay_out_of_drift(visit, server, folder):
    page = visit(f"{server.url}/#sizes")
    page.get_by_label("Common values of <img src=x>").select_option("<b>=1+1</b>")
    expect(field(page, "<img src=x>")).to_have_value("<b>=1+1</b>")
    drag(page, points_on(page.locator("input[type=range]"), [(0.5, 0.5), (0.95, 0.5)]))
    expect(page.locator("#prediction")).to_have_text("<i>large</i>")
    assert page.locator("main img, main b").count() == 0
    field(page, "<img src=x>").fill("Atlantis")
    expect(page.locator("#answer")).to_contain_text("counts as a rare level")

    with page.expect_download() as download:
        upload(page, "sizes.csv", (folder / "sizes.csv").read_bytes())
    assert len(download.value.path().read_text().splitlines()) == 401
    expect(page.locator("#scored")).to_contain_text("Every row was scored")
    upload(page, "odd.csv", b"area,<img src=x>\nfar,Oslo\n9000,Oslo\n9000,Atlantis\n50,Oslo\n")
    expect(page.locator("#scored")).to_contain_text("1 row failed")
    expect(page.locator("#scored")).to_contain_text("2 rows got a warning")
    upload(page, "empty.csv", b"")
    expect(page.locator("#scored")).to_have_text("empty.csv: the file is empty.")

    assert server.get("/models/sizes/drift").json()["rows"] == 0
    assert "<img src=x>" not in server.get("/models/sizes/report").text


def test_a_threshold_is_explained_and_long_labels_stay_whole(visit, server, folder):
    page = visit(f"{server.url}/#risk")
    expect(page.get_by_role("alert")).to_contain_text("risk")
    healthy, ill = 12345678901234567, 12345678901234568
    publish_risk(folder, "risk", [healthy, ill], positive=ill, threshold=0.1)
    field(page, "a").fill("1")
    expect(page.locator("#answer")).to_contain_text(
        f"Not the likeliest class. The probability of {ill}, 26.89%, reaches this model's threshold"
    )
    expect(page.locator("#prediction")).to_have_text(str(ill))
    expect(page.get_by_role("alert")).to_be_hidden()
    field(page, "a").fill("3")
    expect(page.locator("#prediction")).to_have_text(str(healthy))
    expect(page.locator("#answer")).to_contain_text("4.743%, is below")


def test_drawing_and_uploading_a_digit(visit, server, seven, tmp_path):
    page = visit(f"{server.url}/#digits")
    drag(page, points_on(page.locator("#pad"), SEVEN))
    expect(page.locator("#answer[aria-busy=false] #prediction")).to_have_text("7")
    expect(page.get_by_label("Probabilities").locator("li")).to_have_count(10)
    expect(page.get_by_label("What the network saw")).to_be_visible()
    assert run_curl(page)["prediction"] == 7
    page.get_by_text("Clear").click()
    expect(page.locator("#prediction")).to_have_count(0)

    picture = tmp_path / "it's mine.png"
    picture.write_bytes(encoded(inked(stroke(seven))))
    upload(page, picture.name, picture.read_bytes())
    expect(page.locator("#prediction")).to_have_text("7")
    expect(page.get_by_alt_text("The uploaded picture")).not_to_have_js_property("naturalWidth", 0)
    assert run_curl(page, tmp_path)["prediction"] == 7
    upload(page, "empty.png", b"")
    expect(page.locator("#answer")).to_contain_text("the file is empty")
    page.get_by_text("Use the example").click()
    expect(page.get_by_label("The example")).to_be_visible()
    expect(page.locator("#prediction")).to_have_text("7")


def test_a_dark_phone_with_touch(visit, server):
    page = visit(f"{server.url}/#digits", **PHONE, color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 26)")
    pad, drawings = page.locator("#pad"), []
    for resting in (None, *points_on(pad, [(0.9, 0.6)])):
        swipe(page, points_on(pad, SEVEN), resting)
        expect(page.locator("#answer[aria-busy=false] #prediction")).to_have_text("7")
        expect(page.locator("#prediction")).to_be_in_viewport(ratio=1)
        drawings.append(pad.evaluate("pad => pad.toDataURL()"))
        page.get_by_text("Clear").dispatch_event("click")
    assert drawings[0] == drawings[1]

    page.get_by_label("Model").select_option("boston")
    expect(page.locator("#interval")).to_be_in_viewport(ratio=1)
    crim, slider = field(page, "crim"), page.locator("input[type=range]").first
    swipe(page, points_on(slider, [(share / 10, 0.5) for share in range(10)]))
    expect(crim).to_have_value(re.compile(r"^[78]\d"))
    slid = crim.input_value()
    swipe(page, points_on(slider, [(0.3 + step / 200, 0.5 - step) for step in range(8)]))
    eventually(lambda: page.evaluate("scrollY") > 0)
    assert crim.input_value() == slid

    assert page.locator("html").evaluate("page => page.scrollWidth") == 360
    page.get_by_text("In service").dispatch_event("click")
    expect(page.locator("#live")).to_contain_text("Version 1")
    assert page.locator("html").evaluate("page => page.scrollWidth") == 360


def test_the_page_follows_new_versions_and_any_can_be_tried(visit, server, folder):
    page = visit(f"{server.url}/#car-price")
    (first, first_price), (second, second_price) = car_version(1), car_version(2)
    store.publish(folder, "car", first)
    page.get_by_label("Model").select_option("car")
    expect(page.locator("h2")).to_contain_text("carversion 1")
    fill_in(page, CAR)
    expect_price(page, first_price)

    store.publish(folder, "car", second)
    expect(page.locator("h2")).to_contain_text("version 2")
    expect_price(page, second_price)
    expect(field(page, "torque")).to_be_focused()

    page.get_by_text("In service").click()
    expect(page.locator("#commands")).to_contain_text("noskew label car default 1")
    page.get_by_label("Try version 1").click()
    expect(page.locator("h2")).to_contain_text("version 1")
    expect_price(page, first_price)
    assert run_curl(page)["version"] == 1

    page.evaluate("location.hash = 'car?version=9'")
    expect(page.get_by_role("alert")).to_have_text("car has no version 9.")
    expect(page.locator("#prediction")).to_be_hidden()


def test_a_release_by_the_commands_that_the_page_offers(visit, server, folder):
    def run(title):
        line = page.locator(".command", has_text=title).locator("pre").inner_text()
        noskew(*shlex.split(line)[1:], "--models", folder)

    answered = Histogram([500, 500, 0])
    publish_risk(folder, "loan", ["no", "yes"], prediction_histogram=answered)
    store.write_labels(folder / "loan", {"default": 1})
    publish_risk(
        folder, "loan", ["no", "yes"], positive="yes", threshold=0.1, metrics={"accuracy": 0.75}
    )
    page = visit(f"{server.url}/#loan?view=service")
    run("Shadow version 2")
    expect(page.locator("#shadow")).to_contain_text("Version 2")
    expect(page.locator("#versions tbody tr").first).to_contain_text("75.0%")

    # `a` is always above its training median, and for a quarter the two versions disagree.
    rows = [{"a": (1 if n < 50 else 5) + n / 1000, "b": (-1) ** n / 10} for n in range(200)]
    server.answer("loan", rows)
    server.refusal("loan", {"a": "far", "b": 0})
    expect(page.locator("#shadow")).to_contain_text("25.0% of 200 rows got another class")
    expect(page.locator("#live dl")).to_contain_text(re.compile(r"requests2errors1median[\d.]+ ms"))
    expect(page.locator("#drift")).to_contain_text(
        "The last 200 rows differ from the training rows in 1 of 2 fields and in their predictions"
    )
    shares = page.get_by_label("Drift of a").locator("li > :last-child")
    expect(shares).to_have_text(["50 → 0%", "50 → 100%"])
    expect(page.get_by_label("Drift of the predictions")).to_contain_text("no50 → 100%")

    run("Make version 2 a canary")
    expect(page.locator("#canary")).to_contain_text("Answers 10% of requests")
    expect(page.locator("#live")).to_contain_text("Answers 90% of requests")
    run("Promote version 2")
    expect(page.locator("#live")).to_contain_text("Version 2")


@needs("nginx")
def test_behind_nginx_with_a_key_and_a_prefix_and_through_an_outage(visit, tmp_path):
    def enter_key(page, key=KEY):
        page.locator("input[type=password]").fill(key)
        page.keyboard.press("Enter")

    with Server(SHIPPED, api_key=KEY) as server:
        site = re.sub(r"resolver .*;| resolve(?=;)", "", (ROOT / "deploy/nginx.conf").read_text())
        site = re.sub(r"replica-.:8000", f"127.0.0.1:{server.port}", site)
        prefix = "location /ml/ { proxy_pass http://noskew/; }"
        with nginx(tmp_path, site.replace("location / {", prefix + " location / {")) as url:
            page = visit(f"{url}/#car-price")
            expect(page.locator("dialog h2")).to_contain_text("needs")
            enter_key(page, "wrong")
            expect(page.locator("dialog h2")).to_contain_text("refused")
            enter_key(page)
            expect(page.locator("#interval")).to_be_visible()
            assert "sesame" not in page.locator("#curl").inner_text()
            with page.expect_popup() as popup:
                page.get_by_text("Training report").click()
            # The link's tab has the key already, and a stranger to the page is asked for it.
            # The stranger's pages stand under a path prefix.
            stranger = visit(popup.value.url.replace(url, f"{url}/ml"))
            enter_key(stranger)
            for report in (popup.value, stranger):
                curves = report.frame_locator("iframe").get_by_alt_text("Learning curves")
                expect(curves).to_be_visible()
            popup.value.close()

            stranger.goto(f"{url}/ml/docs")
            stranger.locator('[data-path="/models/boston/predict"]').click()
            with stranger.expect_request(f"{url}/ml/models/boston/predict*"):
                stranger.locator("button.execute").click()
            expect(stranger.locator(".live-responses-table")).to_contain_text('"interval"')
            stranger.close()

            server.process.kill()
            server.process.wait()
            fill_in(page, CAR)
            expect(page.locator("#answer")).to_contain_text("502: the server behind it is down")
            expect(page.locator("#prediction")).to_have_count(0)
            expect(page.get_by_role("alert")).to_contain_text("502")

            with Server(SHIPPED, api_key=KEY, port=server.port) as again:
                expected = again.answer("car-price", CAR, headers={"X-API-Key": KEY})
                expect_price(page, expected["prediction"])
                expect(page.get_by_role("alert")).to_be_hidden()
    field(page, "km").fill("60000")
    expect(page.locator("#answer")).to_contain_text("The server cannot be reached")
    expect(page.locator("#prediction")).to_have_count(0)


def test_units_a_date_and_a_name(visit, server, models, folder):
    shutil.copytree(trained(models) / "listings", folder / "listings")
    page = visit(f"{server.url}/#listings")
    expect(page.locator("#answer h3")).to_have_text(re.compile(r"Predicted .*price \(kr\)"))
    expect(page.get_by_text("kmpl or km/kg")).to_be_visible()
    fill_in(page, {name: LISTING[name] for name in ("name", "driven", "economy", "listed")})
    field(page, "fuel").select_option(LISTING["fuel"])
    expect_price(page, server.answer("listings", LISTING)["prediction"])
    expect(page.get_by_label("Contributions").locator("li")).to_have_count(5)
    fill_in(page, {"driven": "9 km", "listed": "soon"})
    expect(notes(page, "driven")).to_contain_text("is in 'km', and not in 'mi.'")
    expect(notes(page, "listed")).to_contain_text("must be a date")
