"""Working the workbench in a real browser, as a reader does. Positions are level-0 pixels."""

import os
import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright


@contextmanager
def chromium():
    path = os.environ.get("MACN_TEST_BROWSER") or shutil.which("chromium") or shutil.which("google-chrome")
    assert path, "Put Chromium on PATH, or name it in MACN_TEST_BROWSER."
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


class Bench:
    """`actions` counts keys, clicks and strokes. Moving the pointer is none."""

    def __init__(self, page):
        self.page, self.actions = page, 0

    def open(self, address, case=None):
        self.page.goto(f"{address}#case={case}" if case else address)
        expect(self.page.locator("#slide")).to_have_attribute("data-tool", "select")
        self.settle()
        return self

    def settle(self):
        """Wait until all is saved and drawn."""
        expect(self.page.locator("#saved")).to_have_text("Saved")
        self.page.wait_for_function("() => [...document.querySelectorAll('#gallery img')].every(each => each.complete)")
        self.page.evaluate("() => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")

    @property
    def current(self):
        return self.page.locator("#case").get_attribute("data-current")

    @property
    def gallery(self):
        return self.page.locator("#gallery b").all_text_contents()

    @property
    def view(self):
        return [float(value) for value in self.page.locator("#slide").get_attribute("data-view").split()]

    @property
    def counts(self):
        return [self.page.locator(f"#count-{what}").text_content() for what in ("ducts", "tracts", "with-duct")]

    def on_screen(self, place):
        (x, y, width, _), frame = self.view, self.page.locator("#slide").bounding_box()
        return frame["x"] + (place[0] - x) * frame["width"] / width, frame["y"] + (place[1] - y) * frame[
            "width"
        ] / width

    def press(self, *keys, at=None):
        if at:
            self.page.mouse.move(*self.on_screen(at))
        for key in keys:
            self.page.keyboard.press(key)
            self._done()

    def click(self, target, shift=False):
        """On a place of the slide, or on what a selector finds."""
        if shift:
            self.page.keyboard.down("Shift")
        if isinstance(target, str):
            self.page.click(target)
        else:
            self.page.mouse.click(*self.on_screen(target))
        self.page.keyboard.up("Shift")
        self._done()

    def drag(self, *places):
        first, *others = map(self.on_screen, places)
        self.page.mouse.move(*first)
        self.page.mouse.down()
        for place in others:
            self.page.mouse.move(*place, steps=4)
        self.page.mouse.up()
        self._done()

    def sign(self, name):
        self.click("#sign")
        self.page.fill("#reader", name)
        self.page.keyboard.press("Enter")
        expect(self.page.locator("#signing")).to_be_hidden()
        self.page.wait_for_timeout(100)
        self._done()

    def _done(self):
        self.actions += 1
        self.settle()
