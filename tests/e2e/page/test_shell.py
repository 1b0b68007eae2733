"""The key, the uploads and the reference."""

import re

from playwright.sync_api import expect

from tests.support.browser import assert_fits_a_phone, strict_page
from tests.support.page import (
    press,
)
from tokmend import Client


def test_uploads_are_listed_and_deleted_and_the_reference_needs_no_other_host(page, daemon):
    daemon.upload("नेपाल", "unused.txt")
    press(page, "link", "Uploads")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "button", "Delete unused.txt")
    expect(page.get_by_text("unused.txt")).to_have_count(0)
    assert_fits_a_phone(page)
    assert "unused.txt" not in daemon.http.get("/v1/corpora").text
    page.goto(f"{daemon.url}/docs")
    expect(page.get_by_text("Reject Job")).to_be_visible()


def test_a_revoked_key_empties_a_page_that_had_nothing_more_to_ask(browser, daemon):
    key = daemon.http.post("/v1/teams/search/keys/ci").json()["key"]
    with Client(daemon.url, key) as team, strict_page(browser, daemon.url) as page:
        job = team.cancel(team.submit("acme/private-name", "Thai").id)
        page.goto(f"{daemon.url}/#/jobs/{job.id}")
        page.get_by_role("textbox", name="API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#team")).to_have_text("search")
        expect(page.get_by_role("button", name="Delete this job")).to_be_visible()
        daemon.http.delete("/v1/teams/search/keys/ci")
        expect(page.get_by_text("refused that key")).to_be_visible()
        assert "private-name" not in page.content()
        assert "401" in page.faults.pop()


def test_the_key_stays_until_another_is_taken_or_it_is_given_up(page, daemon):
    page.get_by_role("button", name="API key").click()
    page.get_by_role("textbox", name="API key").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("refused that key")).to_be_visible()
    page.keyboard.press("Escape")
    page.goto(f"{daemon.url}/#/jobs/job_unknown")
    expect(page.locator("#alert")).to_contain_text("job_unknown")
    page.goto(f"{daemon.url}/#/../healthz")
    expect(page.get_by_role("heading", name="New job")).to_be_visible()

    page.get_by_role("button", name="API key").click()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("#alert")).to_contain_text("signed out")
    expect(page.locator("main > *, dialog[open]")).to_have_count(0)
    assert {re.search(r"\d{3}", fault)[0] for fault in page.faults} == {"401", "404"}
    page.faults.clear()
