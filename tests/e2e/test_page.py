"""The web page in real Chromium, on a real daemon that wants an API key."""

import re
import shutil
import zipfile
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, assert_fits_a_phone, chromium, strict_page
from tests.support.daemon import Daemon, until
from tests.support.hub import StandInHub
from tests.support.logs import requests, write_log
from tests.support.model_jobs import sentences
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend import Client

KEY = "a-key-for-the-page"
KEPT = {"new_tokens": 50, "tokenizer_only": True, "price": 0.5}
DESKTOP, PHONE = {"width": 1200, "height": 900}, {"width": 360, "height": 700}
at_both_sizes = pytest.mark.parametrize(
    "page", [DESKTOP, PHONE], ids=["desktop", "phone"], indirect=True
)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def daemon(browser, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    model = tiny_model(folder / "models" / MARKUP, "qwen3")
    lines = [f"<i>{line}</i> {MARKUP}" for line in sentences(1500)]
    (folder / "ne.txt").write_text("\n".join(lines), "utf-8")
    (folder / "en.txt").write_text("\n".join(f"{n} {ENGLISH[n % 6]}" for n in range(300)), "utf-8")
    with StandInHub() as hub:
        hub.add_model("acme/tiny", model)
        hub.add_model("acme/tiny-chat", model)
        hub.add_model("acme/quantised", files={"model.gguf": "x"})
        with Daemon(folder, hub, api_keys=KEY, allowed_roots=folder / "models") as daemon:
            daemon.hub, daemon.model = hub, model
            yield daemon


@pytest.fixture(scope="module")
def earlier(daemon):
    """Work that has ended, by the address of its page. All of it has the options KEPT."""
    kept = KEPT | {"corpus": [daemon.upload("\n".join(sentences(300)), "news.txt")]}
    jobs = {
        "diagnosis": daemon.submit(model="acme/tiny", language="ne", kind="diagnose", **kept),
        "survey": daemon.submit(model="acme/tiny", kind="diagnose", **KEPT),
        "failure": daemon.submit(model="acme/tyny", language="ne", **kept),
    }
    asked = {"org": "acme", "scripts": ["Devanagari"], "dry_run": True} | kept
    batch = daemon.http.post("/v1/batches", json=asked).json()["id"]
    until(lambda: daemon.http.get(f"/v1/batches/{batch}").json()["status"] == "succeeded")
    pages = {name: f"{daemon.url}/#/jobs/{daemon.wait(job)['id']}" for name, job in jobs.items()}
    return SimpleNamespace(**pages, ranking=f"{daemon.url}/#/batches/{batch}", kept=kept)


@pytest.fixture
def page(browser, daemon, request):
    with strict_page(browser, daemon.url) as page:
        page.set_viewport_size(getattr(request, "param", DESKTOP))
        page.goto(daemon.url)
        page.get_by_role("textbox", name="API key").fill(KEY)
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", level=1)).to_be_focused()
        yield page


def fill_job(page, daemon, model, budget_seconds):
    page.get_by_label("Model", exact=True).fill(str(model))
    page.get_by_label("Script", exact=True).fill("Devanagari")
    page.get_by_label("Corpus", exact=True).set_input_files(daemon.folder / "ne.txt")
    page.get_by_text("More options").press("Enter")
    page.get_by_label("Replay", exact=True).set_input_files(daemon.folder / "en.txt")
    page.get_by_label("Budget seconds").fill(str(budget_seconds))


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


def test_a_repair_from_the_form_to_the_hub(page, daemon):
    fill_job(page, daemon, daemon.model, budget_seconds=3)
    page.get_by_label("Push to").fill("acme-repaired/tiny")
    page.get_by_label("Hold").check()
    assert_fits_a_phone(page)
    press(page, "button", "Repair")
    expect(page.locator(".stages li")).to_have_count(6)

    # What is typed while the job runs outlives the page's updates.
    text = f"किसान भात खान्छ {MARKUP}"
    page.get_by_label("Playground").fill(text)
    expect(status(page)).to_have_text("awaits approval")
    expect(page.get_by_label("Playground")).to_be_focused()
    before, after = (page.get_by_role("region", name=n, exact=True) for n in ("Before", "After"))
    expect(after.locator(".running-text")).to_have_text(text)
    expect(before.locator(".bytes").first).to_have_text("E0")
    expect(after.locator(".chip", has_text="खान्छ")).to_have_count(1)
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

    repair = page.url.rpartition("/")[2]
    assert not re.search("upload:|Redo|lexicon", page.locator("main").text_content())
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

    page.goto(f"{daemon.url}/#/jobs/{repair}")
    assert not daemon.hub.commits
    page.get_by_role("button", name="Approve and publish").press("Enter")
    expect(page.get_by_role("link", name="acme-repaired/tiny")).to_be_visible()
    assert {"report.html", "saving.svg"} < daemon.hub.repos["acme-repaired/tiny"].files.keys()

    page.get_by_role("link", name="Jobs").click()
    expect(page.locator(".listing")).to_contain_text(MARKUP)


def test_training_is_watched_cancelled_and_retried(page, daemon):
    fill_job(page, daemon, "acme/tiny", budget_seconds=100)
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

    page.get_by_label("Push to").fill("acme-repaired/plain")
    page.get_by_label("Push to").press("Enter")
    expect(page.get_by_role("link", name="acme-repaired/plain")).to_be_visible()


@at_both_sizes
def test_a_ranking_leads_to_a_repair_of_one_row_or_of_those_ticked(page, daemon, earlier):
    page.goto(earlier.ranking)
    rows = [re.compile(rf"acme/{name}\s.*%", re.DOTALL) for name in ("tiny", "tiny-chat")]
    expect(page.locator("#items tbody tr")).to_have_text(rows)
    expect(page.locator("#left-out")).to_contain_text("acme/quantised")
    assert_fits_a_phone(page)
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    assert "acme/tiny,Devanagari,forecast" in download.value.path().read_text("utf-8")

    press(page, "link", "acme/tiny-chat")
    expect(page.get_by_role("heading", level=1)).to_have_text("acme/tiny-chat for Devanagari")
    press(page, "link", "Repair it…")
    expect(page.get_by_label("Model", exact=True)).to_have_value(re.compile("acme/tiny-chat@"))

    page.goto(earlier.ranking)
    press(page, "link", "Repair acme/tiny-chat Devanagari")
    request = submitted(page, daemon, "Repair")
    assert request.items() >= (earlier.kept | {"script": "Devanagari", "kind": "repair"}).items()
    assert request["model"].startswith("acme/tiny-chat@")
    expect(page.get_by_role("heading", level=1)).to_have_text("acme/tiny-chat for Devanagari")

    page.goto(earlier.ranking)
    page.locator("#items-ticked").click()
    expect(page.get_by_text("Tick one row")).to_be_in_viewport()
    page.get_by_label("Tick acme/tiny-chat").check()
    page.locator("#items-ticked").click()
    batch = submitted(page, daemon, "Repair all", "batches")
    assert (
        batch.items() >= (earlier.kept | {"models": [request["model"]], "dry_run": False}).items()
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
    address = page.url.rpartition("/")[2]
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete this job").click()
    expect(page.get_by_role("heading", name="New job")).to_be_visible()
    assert daemon.http.get(f"/v1/jobs/{address}").status_code == 404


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


def test_three_sentences_are_too_little_to_tell(page, daemon):
    corpus = [daemon.upload("\n".join(sentences(3)))]
    job = daemon.submit(model="acme/tiny", language="ne", kind="diagnose", corpus=corpus)
    page.goto(f"{daemon.url}/#/jobs/{job}")
    expect(page.locator("#verdict")).to_contain_text(
        re.compile("too little text.* is needed", re.S)
    )
    expect(page.locator("main .succeeded")).to_have_count(0)


def test_two_ticked_rows_are_two_repairs_and_their_batch_follows_them(page, daemon, earlier):
    arabic = daemon.upload("\n".join(f"كتب الطالب {n} درسا جديدا في المدرسة" for n in range(900)))
    corpus = [*earlier.kept["corpus"], arabic]
    asked = {"org": "acme", "scripts": ["Devanagari", "Arabic"], "include": ["tiny*"], "hold": True}
    asked |= KEPT | {"corpus": corpus, "dry_run": True, "push": "acme-repaired/{name}-{script}"}
    ranking = daemon.http.post("/v1/batches", json=asked).json()["id"]
    page.goto(f"{daemon.url}/#/batches/{ranking}")
    expect(status(page)).to_have_text("succeeded")
    items = daemon.http.get(f"/v1/batches/{ranking}").json()["items"]
    alone = daemon.http.get(f"/v1/batches/{earlier.ranking.rpartition('/')[2]}").json()["items"][0]
    assert {item["saving"] for item in items if item["script"] == "Devanagari"} == {alone["saving"]}

    page.get_by_label("Tick acme/tiny Devanagari").check()
    page.get_by_label("Tick acme/tiny-chat Arabic").check()
    page.locator("#items-ticked").click()
    expect(page.get_by_label("acme/tiny-chat for Arabic")).to_be_checked()
    press(page, "button", "Repair all")
    expect(status(page)).to_have_text("2 held for approval")
    expect(status(page)).to_have_class("badge held")
    batch, rows = page.url, page.locator("#items tbody tr")
    expect(rows).to_have_count(2)

    press(page, "link", "acme/tiny")
    playground, before = page.get_by_label("Playground"), page.locator(".running-text").first
    for size, shown, text in (
        (6000, before, "a" * 6000),
        (20_001, page.locator("#playground"), "takes 20,000"),
    ):
        playground.clear()
        page.keyboard.insert_text("a" * size)
        expect(shown).to_contain_text(text)
    assert "422" in page.faults.pop()
    page.get_by_label("Push to").fill("acme-repaired/renamed")
    page.get_by_label("Push to").press("Enter")
    expect(page.locator("#repo")).to_have_text("acme-repaired/renamed")
    assert "tiny-devanagari" not in page.locator("main").text_content()

    page.goto(batch)
    expect(rows.filter(has_text="Devanagari")).to_contain_text("acme-repaired/renamed")
    expect(status(page)).to_have_text("1 held for approval")
    press(page, "link", "Review")
    page.locator("#review").get_by_role("link", name="acme/tiny-chat").click()
    page.get_by_label("Reason for your decision").fill(MARKUP)
    press(page, "button", "Reject")
    expect(status(page)).to_have_text("rejected")
    expect(page.locator("#reviews")).to_contain_text(
        re.compile(f"Rejected by operator.*{re.escape(MARKUP)}", re.S)
    )
    assert_fits_a_phone(page)
    assert "acme-repaired/tiny-chat-arabic" not in daemon.hub.repos
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete this job").click()
    expect(page.get_by_role("heading", name="New job")).to_be_visible()
    page.goto(batch)
    expect(rows.filter(has_text="Arabic").locator("[data-column=Status]")).to_have_text("deleted")
    expect(page.get_by_role("link", name="acme/tiny-chat", exact=True)).to_have_count(0)
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete this batch").click()
    expect(page.get_by_role("heading", name="New batch")).to_be_visible()
    assert daemon.http.get(f"/v1/batches/{batch.rpartition('/')[2]}").status_code == 404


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


def test_from_a_log_to_its_cost_and_a_repair_of_one_model(page, daemon):
    log = write_log(daemon.folder / "log.jsonl", requests(200))
    page.get_by_role("link", name="Compare costs…").click()
    page.get_by_label("Other models").fill("acme/tiny-chat")
    page.get_by_label("Model", exact=True).fill("acme/tiny")
    page.get_by_label("Corpus", exact=True).set_input_files(log)
    page.get_by_label("Prices").fill("1/3, acme/tiny-chat=2/4")
    press(page, "button", "Count the cost")
    expect(page.get_by_role("region", name="Bills").locator("tbody tr")).to_have_count(4)
    expect(page.locator("#bills")).to_contain_text("not quality")
    page.get_by_role("link", name="Repair acme/tiny-chat…").click()
    expect(page.get_by_role("heading", name="New job")).to_be_visible()
    made = submitted(page, daemon, "Repair")
    assert (made["model"], made["kind"], made["script"]) == (
        "acme/tiny-chat",
        "repair",
        "Devanagari",
    )
    assert made["corpus"][0].startswith("upload:")
