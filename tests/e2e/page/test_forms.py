"""The form, as it is refused, and as earlier work fills it in."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.page import (
    KEPT,
    PHONE,
    at_both_sizes,
    delete,
    error_of,
    press,
    submitted,
)


@at_both_sizes
def test_a_diagnosis_leads_to_a_repair(page, daemon, earlier):
    page.goto(earlier.diagnosis)
    expect(page.get_by_role("heading", level=1)).to_have_text("acme/tiny for Nepali")
    expect(page.locator("main h2").first).to_contain_text("Nepali (Devanagari): worth a repair")
    press(page, "link", "Repair it…")
    expect(page.get_by_label("news.txt")).to_be_checked()
    expected = earlier.kept | {"model": "acme/tiny", "language": "ne", "kind": "repair"}
    assert submitted(page, daemon, "Repair").items() >= expected.items()

    page.goto(earlier.survey)
    press(page, "link", "Repair Thai")
    expect(page.get_by_label("Script", exact=True)).to_have_value("Thai")
    page.go_back()
    page.get_by_label("Tick Thai").check()
    press(page, "link", "Repair Tamil")
    expect(page.get_by_label("Script", exact=True)).to_have_value("Tamil")
    page.go_back()
    page.get_by_label("Tick Tamil").check()
    press(page, "button", "Repair for those ticked")
    request = submitted(page, daemon, "Repair")
    assert (
        set(request["script"].split(",")) == {"Thai", "Tamil"} and request.items() >= KEPT.items()
    )


@at_both_sizes
def test_a_failure_leads_to_its_form_and_so_does_back(page, daemon, earlier):
    page.goto(earlier.failure)
    expect(page.locator("#log")).to_contain_text("diagnose: stage started")
    press(page, "link", "Change and submit again")
    expect(error_of(page, "model")).to_contain_text("acme/tyny")
    page.get_by_label("Model", exact=True).fill("https://huggingface.co/acme/tiny/tree/main")
    expected = earlier.kept | {"model": "acme/tiny", "language": "ne"}
    assert submitted(page, daemon, "Repair").items() >= expected.items()
    page.go_back()
    expect(page.get_by_label("Model", exact=True)).to_have_value("acme/tiny")
    expect(page.get_by_label("news.txt")).to_be_checked()

    page.go_forward()
    assert daemon.http.get(f"/v1/jobs/{delete(page, 'job')}").status_code == 404


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_each_refusal_comes_into_view_beside_its_field(page, daemon):
    page.get_by_label("Model", exact=True).fill("acme/tiny")
    page.get_by_label("Script", exact=True).fill("Devanagri")
    page.keyboard.press("Enter")
    expect(error_of(page, "script")).to_contain_text("did you mean Devanagari?")

    page.get_by_label("Script", exact=True).fill("Nepali")
    page.get_by_text("More options").click()
    page.get_by_label("Seed").fill("-1")
    page.get_by_text("More options").click()
    page.get_by_label("Model", exact=True).press("Enter")
    expect(error_of(page, "seed")).to_contain_text("greater than or equal to 0")
    page.get_by_label("Seed").fill("")

    uploads = []
    page.route("**/v1/corpora*", lambda route: uploads.append(route), times=1)
    page.get_by_label("Corpus", exact=True).set_input_files(daemon.folder / "ne.txt")
    page.get_by_label("Model", exact=True).press("Enter")
    page.get_by_role("link", name="Batches").click()
    expect(page.get_by_role("heading", name="New batch")).to_be_visible()
    uploads.pop().abort()
    expect(page.locator("#news")).to_contain_text("ne.txt was not uploaded")
    press(page, "link", "Back to the form")
    expect(error_of(page, "corpus")).to_contain_text("ne.txt was not uploaded")
    request = submitted(page, daemon, "Only diagnose")
    assert (request["language"], request["script"], len(request["corpus"])) == ("Nepali", None, 1)
    assert all(re.search("422|ERR_FAILED", fault) for fault in page.faults)
    page.faults.clear()


def test_text_that_is_chosen_now_replaces_the_earlier(page, daemon, earlier):
    page.goto(earlier.diagnosis)
    press(page, "link", "Repair it…")
    page.get_by_label("Corpus", exact=True).set_input_files(daemon.folder / "ne.txt")
    expect(page.get_by_label("news.txt")).not_to_be_checked()
    [source] = submitted(page, daemon, "Only diagnose")["corpus"]
    uploads = daemon.http.get("/v1/corpora").json()["data"]
    assert [each["name"] for each in uploads if each["source"] == source] == ["ne.txt"]
