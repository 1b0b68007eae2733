"""A job's own screen."""

import re
import shutil

from playwright.sync_api import expect

from tests.support.browser import assert_fits_a_phone
from tests.support.model_jobs import sentences
from tests.support.page import (
    status,
)


def test_training_is_watched_cancelled_and_retried(page, daemon):
    page.get_by_label("Model", exact=True).fill("acme/tiny")
    page.get_by_label("Script", exact=True).fill("Devanagari")
    page.get_by_label("Corpus", exact=True).set_input_files(daemon.folder / "ne.txt")
    page.get_by_text("More options").press("Enter")
    page.get_by_label("Replay", exact=True).set_input_files(daemon.folder / "en.txt")
    page.get_by_label("Budget seconds").fill("100")
    page.get_by_role("button", name="Repair", exact=True).click()
    expect(page.locator("#stages svg")).to_contain_text("Training loss")
    assert_fits_a_phone(page)
    for button, outcome in (("Cancel", "cancelled"), ("Retry", "running"), ("Cancel", "cancelled")):
        page.get_by_role("button", name=button).dblclick(delay=150)
        expect(status(page)).to_have_text(outcome)
    expect(page.locator("[aria-current=step] b")).to_have_text("calibrate")


def test_a_job_without_a_push_is_published_later_and_reads_right_to_left(page, daemon):
    source = shutil.copytree(daemon.model, daemon.model.with_name("plain"), dirs_exist_ok=True)
    corpus = daemon.upload("\n".join(f"كتب الطالب {n} درسا" for n in range(300)))
    job = daemon.submit(model=str(source), script="Arabic", corpus=[corpus], tokenizer_only=True)
    page.goto(f"{daemon.url}/#/jobs/{job}")
    expect(status(page)).to_have_text("succeeded")
    page.get_by_label("Playground").fill("كتب الطالب 12")
    chips = page.get_by_role("region", name="After", exact=True).locator(".chip")
    expect(chips).to_have_text(["كتب", "الطالب", "", "1", "2"])
    first, second, _, one, two = (chip.bounding_box()["x"] for chip in chips.all())
    assert first > second > two > one

    page.route("**/playground", lambda route: route.abort(), times=1)
    page.get_by_label("Playground").fill("كتب")
    expect(page.get_by_text("does not answer")).to_be_visible()
    expect(chips).to_have_text(["كتب"])
    expect(page.get_by_text("does not answer")).to_be_hidden()
    assert "ERR_FAILED" in page.faults.pop()

    playground, before = page.get_by_label("Playground"), page.locator(".running-text").first
    for size, shown, text in (
        (6000, before, "a" * 6000),
        (20_001, page.locator("#playground"), "takes 20,000"),
    ):
        playground.clear()
        page.keyboard.insert_text("a" * size)
        expect(shown).to_contain_text(text)
    assert "422" in page.faults.pop()

    page.get_by_label("Push to").fill("acme-repaired/plain")
    page.get_by_label("Push to").press("Enter")
    expect(page.get_by_role("link", name="acme-repaired/plain")).to_be_visible()


def test_three_sentences_are_too_little_to_tell(page, daemon):
    corpus = [daemon.upload("\n".join(sentences(3)))]
    job = daemon.submit(model="acme/tiny", language="ne", kind="diagnose", corpus=corpus)
    page.goto(f"{daemon.url}/#/jobs/{job}")
    expect(page.locator("#verdict")).to_contain_text(
        re.compile("too little text.* is needed", re.S)
    )
    expect(page.locator("main .succeeded")).to_have_count(0)
