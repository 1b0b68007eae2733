"""Real Chromium, and pages that fail their test on a console error or a request to another host."""

import contextlib

from playwright.sync_api import expect, sync_playwright

from tests.support.daemon import program

MARKUP = "<img src=x onerror=alert(1)>"
PATIENCE_MS = 120_000
_OFFLINE = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@contextlib.contextmanager
def chromium():
    path = program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_OFFLINE)


@contextlib.contextmanager
def strict_page(browser, origin):
    """`page.faults` lists what went wrong. A test that expects a fault takes it out."""
    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        page = context.new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.faults = faults = []
        own = (origin, f"blob:{origin}", "data:")
        page.on("console", lambda m: m.type in ("error", "warning") and faults.append(m.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda r: r.url.startswith(own) or faults.append(r.url))
        yield page
        assert faults == []


def assert_fits_a_phone(page):
    wide = page.viewport_size
    page.set_viewport_size({"width": 320, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    page.set_viewport_size(wide)
