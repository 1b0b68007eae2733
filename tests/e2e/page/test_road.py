"""The whole road, from a log of requests to a repo on the Hub."""

import re
import zipfile

from playwright.sync_api import expect

from tests.support.browser import MARKUP, assert_fits_a_phone
from tests.support.logs import write_log
from tests.support.model_jobs import sentences
from tests.support.page import (
    KEPT,
    delete,
    press,
    status,
    submitted,
)

TYPED = f"राम र किसान भात खान्छ {MARKUP}"


def test_from_a_log_to_a_repair_and_to_rejecting_one_push_and_approving_another(page, daemon):
    choose_a_model_by_its_cost(page, daemon)
    repair = repair_it(page, daemon)
    read_the_result(page)
    follow_each_next_step(page, daemon, repair)
    reject_the_job_of_a_batch(page, daemon)

    press(page, "link", "Review")
    expect(page.locator(".listing a")).to_contain_text([MARKUP])
    page.locator(".listing a").click()
    assert "acme-repaired/tiny" not in daemon.hub.repos
    page.get_by_role("button", name="Approve and publish").press("Enter")
    expect(page.get_by_role("link", name="acme-repaired/tiny")).to_be_visible()
    assert {"report.html", "saving.svg"} < daemon.hub.repos["acme-repaired/tiny"].files.keys()
    assert "acme-repaired/tiny-chat" not in daemon.hub.repos
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator(".listing")).to_contain_text(MARKUP)


def choose_a_model_by_its_cost(page, daemon):
    lines = (daemon.folder / "ne.txt").read_text("utf-8").splitlines()[:600]
    records = [{"prompt": a, "response": b} for a, b in zip(lines[::2], lines[1::2], strict=True)]
    log = write_log(daemon.folder / "requests.jsonl", records)
    page.get_by_role("link", name="Compare costs…").click()
    page.get_by_label("Other models").fill("acme/tiny-chat")
    page.get_by_label("Model", exact=True).fill(str(daemon.model))
    page.get_by_label("Corpus", exact=True).set_input_files(log)
    page.get_by_label("Prices").fill("1/3, acme/tiny-chat=2/4")
    press(page, "button", "Count the cost")
    expect(page.get_by_role("region", name="Bills").locator("tbody tr")).to_have_count(4)
    expect(page.locator("#bills")).to_contain_text("not quality")
    page.get_by_role("link", name="Repair acme/tiny-chat…").click()
    expect(page.get_by_label("Model", exact=True)).to_have_value("acme/tiny-chat")
    page.go_back()
    page.get_by_role("link", name=f"Repair {MARKUP}…").click()
    expect(page.get_by_label("Script", exact=True)).to_have_value("Devanagari")
    expect(page.get_by_label("requests.jsonl")).to_be_checked()


def repair_it(page, daemon):
    page.get_by_text("More options").press("Enter")
    page.get_by_label("Replay", exact=True).set_input_files(daemon.folder / "en.txt")
    page.get_by_label("Budget seconds").fill("3")
    page.get_by_label("Push to").fill("acme-repaired/tiny")
    page.get_by_label("Hold").check()
    assert_fits_a_phone(page)
    press(page, "button", "Repair")
    expect(page.locator(".stages li")).to_have_count(6)

    # What is typed while the job runs outlives the page's updates.
    page.get_by_label("Playground").fill(TYPED)
    expect(status(page)).to_have_text("awaits approval")
    expect(page.get_by_label("Playground")).to_be_focused()
    return page.url.rpartition("/")[2]


def read_the_result(page):
    before, after = (page.get_by_role("region", name=n, exact=True) for n in ("Before", "After"))
    expect(after.locator(".running-text")).to_have_text(TYPED)
    expect(before.locator(".bytes").first).to_have_text("E0")
    expect(after.locator(".chip", has_text="किसान")).to_have_count(1)
    counts = [int(side.locator("h3 b").inner_text()) for side in (before, after)]
    assert counts == [side.locator(".chip").count() for side in (before, after)]
    assert counts[1] < counts[0] - 30

    assert page.locator("main > section").first.get_attribute("id") == "verdict"
    expect(page.locator("#verdict")).to_contain_text("fewer tokens")
    expect(page.locator("#findings")).to_contain_text("marks-split")
    expect(page.locator("#saving svg")).to_contain_text("Floor under the original pattern")
    expect(page.locator("#quality")).to_contain_text("Bits per byte")
    page.get_by_role("heading", name="New tokens").click()
    page.get_by_label("Search the new tokens").fill("किसान")
    expect(page.locator("token-list tbody tr").first).to_contain_text("किसान")
    expect(page.get_by_role("heading", level=1)).to_contain_text(MARKUP)
    assert page.locator("main img, main i").count() == 0
    assert_fits_a_phone(page)

    expect(page.locator("#answers .replies").first).to_be_visible()
    with page.expect_download() as download:
        page.locator("#verdict").get_by_role("link", name="Download").press("Enter")
    assert download.value.suggested_filename.endswith("_-repaired.zip")
    assert b"fewer tokens" in zipfile.ZipFile(download.value.path()).read("report.html")
    assert not re.search("upload:|Redo|lexicon", page.locator("main").text_content())


def follow_each_next_step(page, daemon, repair):
    page.get_by_role("link", name="Train further").click()
    expect(page.get_by_label("Budget seconds")).to_have_value("1 min")
    expect(page.get_by_label("Repair to resume")).to_have_text(f"the repair of {MARKUP}")
    page.get_by_label("Budget seconds").press("Enter")
    expect(page.get_by_role("button", name="Repair", exact=True)).to_be_focused()
    page.go_back()
    page.get_by_role("link", name="Apply to a fine-tune").click()
    page.get_by_label("Fine-tune or adapter").fill("acme/tiny-chat")
    request = submitted(page, daemon, "Repair")
    assert (request["apply"], len(request["corpus"])) == (repair, 1)
    page.goto(f"{daemon.url}/#/jobs/{repair}")
    page.get_by_role("link", name="Evaluate on your own text").click()
    page.get_by_label("Corpus", exact=True).set_input_files(daemon.folder / "ne.txt")
    request = submitted(page, daemon, "Evaluate")
    assert (request["kind"], request["model"]) == ("evaluate", repair)


def reject_the_job_of_a_batch(page, daemon):
    asked = {"models": ["acme/tiny-chat"], "scripts": ["Devanagari"], "hold": True} | KEPT
    asked |= {"corpus": [daemon.upload("\n".join(sentences(300)))], "push": "acme-repaired/{name}"}
    batch = f"{daemon.url}/#/batches/{daemon.http.post('/v1/batches', json=asked).json()['id']}"
    page.goto(batch)
    expect(status(page)).to_have_text("1 held for approval")
    expect(status(page)).to_have_class("badge held")
    press(page, "link", "Review")
    expect(page.locator(".listing a")).to_have_count(2)
    page.locator("#review").get_by_role("link", name="acme/tiny-chat").click()
    page.get_by_label("Reason for your decision").fill(MARKUP)
    press(page, "button", "Reject")
    expect(status(page)).to_have_text("rejected")
    expect(page.locator("#reviews")).to_contain_text(
        re.compile(f"Rejected by operator.*{re.escape(MARKUP)}", re.S)
    )
    assert_fits_a_phone(page)
    delete(page, "job")
    page.goto(batch)
    expect(page.locator("#items [data-column=Status]")).to_have_text("deleted")
    expect(page.get_by_role("link", name="acme/tiny-chat", exact=True)).to_have_count(0)
    assert daemon.http.get(f"/v1/batches/{delete(page, 'batch')}").status_code == 404
