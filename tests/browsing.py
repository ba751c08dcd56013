"""Headless Chromium, and what a mouse and fingers do in it."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
SEVEN = [(0.3, 0.25), (0.7, 0.25), (0.45, 0.8)]
PATIENCE_MS = 60_000

expect.set_options(timeout=PATIENCE_MS)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@contextmanager
def visitor(browser):
    """Opens pages, which must raise no error, keep their policy, and ask no other host."""
    faults, contexts = [], []

    def check_request(sent):
        if "127.0.0.1" not in sent.url and not sent.url.startswith("data:"):
            faults.append(sent.url)

    def check_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def visit(url, **options):
        context = browser.new_context(**options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.on("weberror", lambda fault: faults.append(fault.error))
        context.on("request", check_request)
        context.on("console", check_message)
        page = context.new_page()
        page.goto(url)
        return page

    try:
        yield visit
    finally:
        for context in contexts:
            context.close()
    assert faults == []


def points_on(locator, shares):
    """Places in an element, given as shares of its width and height."""
    expect(locator).to_be_visible()
    box = locator.bounding_box()
    return [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in shares]


def drag(page, points):
    page.mouse.move(*points[0])
    page.mouse.down()
    for point in points[1:]:
        page.mouse.move(*point, steps=4)
    page.mouse.up()


def swipe(page, points, resting=None):
    """Moves a finger through the points. A second one may land at `resting` after the first."""
    session = page.context.new_cdp_session(page)

    def touch(kind, *fingers):
        touching = [{"x": x, "y": y, "id": number} for number, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touching})

    touch("touchStart", points[0])
    if resting:
        touch("touchStart", points[0], resting)
    for step, point in enumerate(points[1:], 1):
        trembling = [(resting[0] + step, resting[1])] if resting else []
        touch("touchMove", point, *trembling)
    touch("touchEnd")
