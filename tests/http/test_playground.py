"""The playground and the docs page, in headless Chromium."""

import shutil
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from listings import LISTING, trained
from pages import encoded, inked, stroke
from support import CAR, SHIPPED, Server, needs, nginx

pytestmark = needs("chromium")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SEVEN = [(0.3, 0.25), (0.7, 0.25), (0.45, 0.8)]


@pytest.fixture(scope="module")
def server(models):
    with Server(models) as running:
        yield running


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error and ask for nothing from another host."""
    faults, contexts = [], []

    def visit(url, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda sent: (
                "127.0.0.1" in sent.url or sent.url.startswith("data:") or faults.append(sent.url)
            ),
        )
        page.goto(url)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


def on_pad(page):
    box = page.locator("#pad").bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in SEVEN]


def test_a_table_by_keyboard(visit, server):
    page = visit(f"{server.url}/#car-price")
    page.get_by_label("years").focus()
    for value in CAR.values():
        page.keyboard.press("ControlOrMeta+a")
        page.keyboard.type(str(value))
        page.keyboard.press("Tab")
    expected = server.answer("car-price", CAR)
    expect(page.locator("#prediction")).to_have_text(f"{expected['prediction']:,.0f}")
    expect(page.locator("#interval")).to_contain_text(f"{expected['interval'][0]:,.0f}")
    expect(page.get_by_label("Contributions").locator("li")).to_have_count(8)
    assert str(expected["prediction"]) in subprocess.getoutput(page.locator("#curl").inner_text())
    page.get_by_label("km").fill("900000")
    expect(page.locator("#field-1-notes")).to_contain_text("outside the training range")
    page.get_by_label("km").fill("far")
    expect(page.locator("#field-1-notes")).to_contain_text("must be a finite number")
    expect(page.locator("#prediction")).to_have_count(0)
    with page.expect_popup() as report:
        page.get_by_text("Training report").click()
    expect(report.value.get_by_alt_text("Learning curves")).to_be_visible()


def test_users_text_stays_text_and_files_are_scored(visit, server, models):
    page = visit(f"{server.url}/#sizes")
    page.get_by_label("<img src=x>", exact=True).select_option("<b>=1+1</b>")
    page.get_by_label("area", exact=True).fill("190")
    expect(page.locator("#prediction")).to_have_text("<i>large</i>")
    assert page.locator("main img, main b").count() == 0
    with page.expect_download() as download:
        page.locator("input[type=file]").set_input_files(models / "sizes.csv")
    assert len(download.value.path().read_text().splitlines()) == 401
    page.get_by_text("Check again").click()
    expect(page.locator("#drift")).to_contain_text("the training rows")
    assert "<img src=x>" not in server.get("/models/sizes/report").text


def test_drawing_and_uploading_a_digit(visit, server, seven):
    page = visit(f"{server.url}/#digits")
    start, *rest = on_pad(page)
    page.mouse.move(*start)
    page.mouse.down()
    for point in rest:
        page.mouse.move(*point, steps=8)
    page.mouse.up()
    expect(page.locator("#prediction")).to_have_text("7")
    expect(page.get_by_label("Probabilities").locator("li")).to_have_count(10)
    expect(page.get_by_label("What the network saw")).to_be_visible()
    page.get_by_text("Clear").click()
    expect(page.locator("#prediction")).to_have_count(0)
    page.locator("input[type=file]").set_input_files(
        {"name": "mine.png", "mimeType": "image/png", "buffer": encoded(inked(stroke(seven)))}
    )
    expect(page.locator("#prediction")).to_have_text("7")
    expect(page.locator("#curl")).to_contain_text("@mine.png")


def test_a_dark_phone_with_touch(visit, server):
    page = visit(
        f"{server.url}/#digits",
        viewport={"width": 360, "height": 740},
        has_touch=True,
        color_scheme="dark",
    )
    touch, points = (
        page.context.new_cdp_session(page),
        [[{"x": x, "y": y}] for x, y in on_pad(page)],
    )
    for kind, touching in zip(
        ["touchStart", "touchMove", "touchMove", "touchEnd"], [*points, []], strict=True
    ):
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touching})
    expect(page.locator("#prediction")).to_have_text("7")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 19, 26)")
    page.get_by_label("Model").select_option("boston")
    expect(page.locator("#interval")).to_be_visible()
    assert page.locator("html").evaluate("page => page.scrollWidth") == 360


def test_both_pages_ask_for_the_key_and_the_docs_example_works(visit):
    with Server(SHIPPED, api_key="open sesame") as server:
        page = visit(f"{server.url}/#boston")
        for key in ("wrong", "open sesame"):
            expect(page.locator("dialog h2")).to_contain_text(
                "needs" if key == "wrong" else "refused"
            )
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
        expect(page.locator("#interval")).to_be_visible()
        assert "sesame" not in page.locator("#curl").inner_text()
        page.get_by_text("Training report").click()
        expect(page.frame_locator("iframe").get_by_alt_text("Learning curves")).to_be_visible()

        page = visit(f"{server.url}/docs")
        page.get_by_label("API key").fill("open sesame")
        page.keyboard.press("Enter")
        page.locator('[data-path="/models/boston/predict"]').click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"interval"')


@needs("nginx")
def test_the_docs_example_works_behind_a_path_prefix(visit, server, tmp_path):
    site = f"server {{ listen 8080; location /ml/ {{ proxy_pass {server.url}/; }} }}"
    with nginx(tmp_path, site) as url:
        page = visit(f"{url}/ml/docs")
        page.locator('[data-path="/models/boston/predict"]').click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"interval"')


def test_units_a_date_and_a_name(visit, models):
    with Server(trained(models)) as server:
        page = visit(f"{server.url}/#listings")
        expect(page.locator("#prediction")).to_be_visible()
        expect(page.get_by_text("Predicted price (kr)")).to_be_visible()
        expect(page.get_by_text("kmpl or km/kg")).to_be_visible()
        for name in ("name", "driven", "economy", "listed"):
            page.get_by_label(name, exact=True).fill(LISTING[name])
        page.get_by_label("fuel").select_option(LISTING["fuel"])
        expected = server.answer("listings", LISTING)["prediction"]
        expect(page.locator("#prediction")).to_have_text(f"{expected:,.0f}")
        expect(page.get_by_label("Contributions").locator("li")).to_have_count(5)
        page.get_by_label("driven").fill("9 km")
        page.get_by_label("listed").fill("soon")
        expect(page.locator("#field-1-notes")).to_contain_text("is in 'km', and not in 'mi.'")
        expect(page.locator("#field-3-notes")).to_contain_text("must be a date")
