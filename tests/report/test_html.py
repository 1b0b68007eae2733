import xml.etree.ElementTree as ET

import pytest
from playwright.sync_api import expect

from tests.support.browser import MARKUP, assert_fits_a_phone, chromium, strict_page
from tests.support.reports import WEIGHTS, sample_report
from tokmend.report import Report
from tokmend.report.html import CHART, REPORT_HTML, charts, chips, report_files
from tokmend.report.html.plot import round_ticks
from tokmend.report.tokenizer import ForecastPoint, NewToken, NewTokens

HOSTILE = f"</script></title></pre>\"'{MARKUP}"
FREE_TEXT = {"model", "corpus", "sources", "pieces", "message", "detail", "explanation", "method"}
FREE_TEXT |= {"prompt", "before", "after", "source", "replay_source", "scripts", "script", "name"}


def report_with_forecast():
    report = sample_report()
    unknown = dict.fromkeys(ForecastPoint.model_fields)
    points = tuple(
        ForecastPoint(**unknown | {"new_tokens": size, "tokens": n, "saving": 1 - n / 20_000})
        for size, n in ((0, 20_000), (250, 9_000), (1000, 5_000))
    )
    diagnosis = report.diagnosis.model_copy(update={"forecast": points})
    return report.model_copy(update={"diagnosis": diagnosis})


def poisoned(value, field=""):
    if isinstance(value, dict):
        return {key: poisoned(item, key) for key, item in value.items()}
    if isinstance(value, tuple):
        return [poisoned(item, field) for item in value]
    return value + HOSTILE if isinstance(value, str) and field in FREE_TEXT else value


def test_a_model_that_cannot_write_the_language_gets_no_green_light(tmp_path):
    report = sample_report(
        calibration=WEIGHTS["calibration"] | {"steps": 0},
        initialization=WEIGHTS["initialization"] | {"loss_ratio": 1.7},
    )
    (path := tmp_path / REPORT_HTML).write_text(report_files(report, None)[REPORT_HTML], "utf-8")
    with chromium() as browser, strict_page(browser, path.as_uri()) as page:
        page.goto(path.as_uri())
        expect(page.locator(".decision.unmeasured")).to_contain_text("Neither model can write")
        expect(page.locator("#verdict")).not_to_contain_text("Ship it")


def test_the_file_stands_alone_and_its_text_stays_text(tmp_path):
    report = Report.model_validate(poisoned(report_with_forecast().model_dump()))
    texts = [HOSTILE, *(f"नेपाल{n}" for n in range(30))]
    tokens = [
        NewToken(id=400 + n, text=text, kind="new", count=100 - n, old_ids=(1, 2))
        for n, text in enumerate(texts)
    ]
    listed = NewTokens(total_count=9000, tokens=tokens).model_dump_json().encode()
    path = tmp_path / REPORT_HTML
    path.write_text(report_files(report, listed)[REPORT_HTML], "utf-8")
    with chromium() as browser, strict_page(browser, path.as_uri()) as page:
        page.goto(path.as_uri())
        sections = ("verdict", "findings", "quality", "answers", "skills", "new-tokens", "origin")
        for section in sections:
            expect(page.locator(f"#{section}")).to_contain_text(HOSTILE)
        assert page.locator("img").count() == 0
        expect(page.locator("#verdict")).to_have_css("border-radius", "12px")
        expect(page.locator("#answers .replies").first).to_be_visible()
        expect(page.locator("#checks table").first).to_be_hidden()
        for fold in page.locator(".fold:not([open]) > summary").element_handles():
            fold.click()
        assert_fits_a_phone(page)

        rows = page.locator("token-list tbody tr")
        expect(rows).to_have_count(10)
        page.get_by_role("button", name="Show more").click()
        expect(rows).to_have_count(31)
        for query, found in (("पाल29", "नेपाल29"), ("405", "नेपाल4")):
            page.get_by_label("Search the new tokens").fill(query)
            expect(rows.locator(".chip")).to_have_text([found])


def test_the_chart_is_an_image_that_places_the_repair_under_the_old_floor():
    image = ET.fromstring(report_files(report_with_forecast(), None)[CHART])
    heights = {}
    for path in image.iter("{http://www.w3.org/2000/svg}path"):
        end = path.get("d").removesuffix("h0").rpartition(" ")[2].partition("H")[0]
        heights.setdefault(path.get("class"), []).append(float(end))
    zero, whole = heights["grid"][0], heights["grid"][-1]
    shares = {name: (zero - found[0]) / (zero - whole) for name, found in heights.items()}
    expected = {"grid": 0, "floor": 0.5, "new-floor": 0.15, "result": 0.25, "curve": 0.25}
    assert shares == pytest.approx(expected, abs=0.001)


def test_there_is_no_chart_without_a_curve():
    assert list(report_files(sample_report(weights=False), None)) == [REPORT_HTML]
    assert charts.loss_chart([(0, 5.0), (1, float("nan"))]) is None
    assert "Training loss" in charts.loss_chart([(0, 5.0), (0, 5.0)])


def test_ticks_are_round_and_enclose_the_range():
    assert round_ticks(0, 171) == [0, 50, 100, 150, 200]
    assert round_ticks(4.93, 5.21) == [4.9, 5.0, 5.1, 5.2, 5.3]


@pytest.mark.parametrize(
    ("piece", "parts"),
    [
        (" <0xE0><0xA4>", [(" ", "text"), ("E0 A4", "bytes")]),
        ("्\u200d", [("्", "mark"), ("ZWJ", "sign")]),
        ("पर्\u200dयो", [("पर्\u200dयो", "text")]),
        ("\u202e.\n", [("U+202E", "sign"), (".", "text"), ("↵", "sign")]),
    ],
)
def test_a_chip_shows_what_cannot_be_seen(piece, parts):
    ((_, (chip,)),) = chips.runs([piece], "ltr")
    assert [(part.text, part.kind) for part in chip.parts] == parts


def test_arabic_chips_keep_their_joins_and_english_its_direction():
    runs = chips.runs(["ك", "َ", "تا", "ب", " Open", " Source", " في"], "rtl")
    assert [(way, len(run)) for way, run in runs] == [("rtl", 4), ("ltr", 2), ("rtl", 1)]
    joins = [(chip.joins_previous, chip.joins_next) for chip in runs[0][1]]
    assert joins == [(False, True), (True, True), (True, False), (False, False)]
