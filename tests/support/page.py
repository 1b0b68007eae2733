"""What a user does on the web page."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import assert_fits_a_phone

KEPT = {"new_tokens": 50, "tokenizer_only": True, "price": 0.5}
DESKTOP, PHONE = {"width": 1200, "height": 900}, {"width": 360, "height": 700}
at_both_sizes = pytest.mark.parametrize(
    "page", [DESKTOP, PHONE], ids=["desktop", "phone"], indirect=True
)


def status(page):
    return page.locator("#head .badge")


def press(page, role, name):
    """Press what must be on the first screen, or a scroll straight down from it."""
    control = page.get_by_role(role, name=name, exact=True)
    box = control.bounding_box()
    assert box["x"] + box["width"] <= page.viewport_size["width"]
    control.click()


def submitted(page, daemon, button, route="jobs"):
    """Submit the form, and return the request that it made. The work itself is called off."""
    assert_fits_a_phone(page)
    press(page, "button", button)
    page.wait_for_url(re.compile(rf"#/{route}/\w+$"))
    made = daemon.http.post(f"/v1/{route}/{page.url.rpartition('/')[2]}/cancel").json()
    return made["request"]


def error_of(page, field):
    error = page.locator(f"#{field}-error")
    expect(error).to_be_in_viewport(ratio=1)
    return error


def delete(page, kind):
    """Delete the job or the batch that is shown, and return its id."""
    deleted = page.url.rpartition("/")[2]
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name=f"Delete this {kind}").click()
    expect(page.get_by_role("heading", name=f"New {kind}")).to_be_visible()
    return deleted
