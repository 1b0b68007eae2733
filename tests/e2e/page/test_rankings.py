"""From a batch's ranking to repairs."""

import re

from playwright.sync_api import expect

from tests.support.browser import assert_fits_a_phone
from tests.support.page import (
    KEPT,
    at_both_sizes,
    press,
    status,
    submitted,
)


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


def test_two_ticked_rows_are_two_repairs(page, daemon, earlier):
    arabic = daemon.upload("\n".join(f"كتب الطالب {n} درسا جديدا في المدرسة" for n in range(900)))
    corpus = [*earlier.kept["corpus"], arabic]
    asked = {"org": "acme", "scripts": ["Devanagari", "Arabic"], "include": ["tiny*"]}
    asked |= KEPT | {"corpus": corpus, "dry_run": True}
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
    pairs = submitted(page, daemon, "Repair all", "batches")["pairs"]
    unpinned = {re.sub(r"@\w+", "", pair) for pair in pairs}
    assert unpinned == {"acme/tiny=Devanagari", "acme/tiny-chat=Arabic"}
