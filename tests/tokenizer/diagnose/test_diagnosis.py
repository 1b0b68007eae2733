import json
import unicodedata

import pytest

import tokmend
from tests.support.repairs import edit_json, made_up_text, repair_tokenizer, small_tokenizer
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend import InputError
from tokmend.local import run_job
from tokmend.request import JobRequest

pytestmark = pytest.mark.usefixtures("hub")


@pytest.fixture
def diagnose(tmp_path):
    def run(family, script="Devanagari", text=None, **options):
        model = small_tokenizer(tmp_path / family, family) if isinstance(family, str) else family
        if text:
            options["corpus"] = tmp_path / "corpus.txt"
            options["corpus"].write_text(text, encoding="utf-8")
        return tokmend.diagnose(model, script, **options)

    return run


def codes(diagnosis):
    return {finding.code for finding in diagnosis.findings}


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        ("qwen3", {"marks-split", "joiners-split", "sparse-vocabulary"}),
        ("gpt2", {"marks-split", "joiners-split", "sparse-vocabulary"}),
        ("sentencepiece", {"sparse-vocabulary", "byte-fallback", "special-collision"}),
        ("t5", {"unknown-tokens", "lossy-round-trip", "special-collision"}),
        ("bert", {"unknown-tokens", "lossy-round-trip"}),
    ],
)
def test_each_finding_shows_a_word_of_the_text(diagnose, family, expected):
    text = made_up_text("ne", 200, extra=("गर्\u200dयो", "</s>"))
    found = diagnose(family, text=text)
    assert codes(found) == expected
    for finding in found.findings:
        assert finding.example.text in text or finding.code == "special-collision"
        assert finding.example.pieces


@pytest.mark.parametrize(("pattern", "splits"), [(r"[^\p{Mn}\p{Mc}]+|.", True), (r"\S+", False)])
def test_mark_splitting_is_found_by_behaviour(tmp_path, diagnose, pattern, splits):
    def use(data):
        data["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = pattern

    folder = small_tokenizer(tmp_path / "odd", "qwen3")
    edit_json(folder / "tokenizer.json", use)
    assert ("marks-split" in codes(diagnose(folder))) == splits


def test_arabic_vowel_marks_count_though_the_sample_has_few(diagnose):
    assert "marks-split" in codes(diagnose("qwen3", "Arabic"))
    assert "marks-split" not in codes(diagnose("qwen3", "Cyrillic"))


@pytest.mark.parametrize(
    ("options", "unties"),
    [({}, True), ({"new_rows": "mean"}, False), ({"tokenizer_only": True}, False)],
)
def test_the_forecast_counts_the_head_that_fitted_rows_untie(tmp_path, diagnose, options, unties):
    found = diagnose(tiny_model(tmp_path / "model", "qwen3"), text=made_up_text("ne"), **options)
    untouched, *_, last = found.forecast
    rows = found.source.shape.rows + 2 * last.new_tokens if unties else last.new_tokens
    assert (untouched.added_parameters, last.added_parameters) == (0, rows * 32)


def test_the_forecast_prices_each_size(tmp_path, diagnose):
    model = tiny_model(tmp_path / "model", "qwen3", tied=False)
    found = diagnose(model, text=made_up_text("ne"), price=2.0)
    untouched, *_, last = found.forecast
    assert (untouched.new_tokens, untouched.saving, untouched.added_parameters) == (0, 0, 0)
    assert last.added_parameters == last.new_tokens * 32 * 2
    assert last.added_parameter_share == last.added_parameters / found.source.shape.parameters
    left = 1 - last.saving
    assert left < 0.2
    assert last.cost_per_1000_pages == pytest.approx(untouched.cost_per_1000_pages * left)
    assert last.kv_bytes_per_page == pytest.approx(untouched.kv_bytes_per_page * left, rel=1e-3)
    assert last.context_characters == pytest.approx(untouched.context_characters / left, rel=1e-2)
    assert found.recommendation.new_tokens in [point.new_tokens for point in found.forecast]


def test_an_extended_tokenizer_is_shown_to_sit_on_its_floor(tmp_path, diagnose):
    source = small_tokenizer(tmp_path / "source", "qwen3")
    text, options = made_up_text("ta"), {"regex": "keep", "new_tokens": 5000}
    extended, _ = repair_tokenizer(source, tmp_path / "job", "Tamil", text, **options)
    before, after = (diagnose(each, "Tamil", text) for each in (source, extended))
    assert after.above_floor < 0.05 < 1 < before.above_floor
    assert after.pattern_share > 0.9 > before.pattern_share


def test_with_no_script_the_worst_served_is_diagnosed(tmp_path, diagnose):
    repaired, _ = repair_tokenizer(small_tokenizer(tmp_path / "source", "qwen3"), tmp_path / "job")
    found = diagnose(repaired, None)
    order = [rank.script for rank in found.ranking]
    assert ",".join(found.scripts) == order[0]
    assert len(set(order)) == len(order) < 20 and "Dogra" not in order
    assert order.index("Tamil") < order.index("Cyrillic") < order.index("Devanagari")


@pytest.mark.parametrize(
    ("text", "script", "language"),
    [
        (made_up_text("mr", 40), "Devanagari", "mr"),
        (made_up_text("pl", 40), "Latin", "pl"),
        ("".join(f"total_{n} = sum(items[:{n}])\n" for n in range(50)), "Latin", "en"),
    ],
    ids=["marathi", "polish", "code"],
)
def test_a_users_own_text_names_its_script_and_is_measured_whole(diagnose, text, script, language):
    found = diagnose("qwen3", None, text)
    assert (found.scripts, found.language, found.measured_on) == ((script,), language, "corpus")
    assert found.characters == len(text.replace("\n", ""))


def test_text_in_another_script_does_not_dilute_the_targets_saving(tmp_path, diagnose):
    nepali = made_up_text("ne", 600)
    english = "".join(f"{n}: {line} (नेपाल)\n" for n, line in enumerate(ENGLISH * 150))
    alone, mixed = (diagnose("qwen3", text=text) for text in (nepali, english + nepali))
    assert mixed.tokens == pytest.approx(alone.tokens, rel=0.001)
    assert mixed.forecast[-1].saving == pytest.approx(alone.forecast[-1].saving, abs=0.01)
    assert alone.forecast[-1].saving_on_all_text is None
    assert 0 < mixed.forecast[-1].saving_on_all_text < mixed.forecast[-1].saving - 0.2
    out, report = repair_tokenizer(tmp_path / "qwen3", tmp_path / "job", text=english + nepali)
    point = next(p for p in mixed.forecast if p.new_tokens == mixed.recommendation.new_tokens)
    savings = [1 - n.after / n.before for n in (report.rebuild.target, report.rebuild.all_text)]
    assert savings == pytest.approx([point.saving, point.saving_on_all_text], abs=0.005)
    assert "Tokens on all held-out text" in (out / "README.md").read_text("utf-8")


@pytest.mark.parametrize("copies", [1, 500])
def test_three_sentences_are_too_little_text_to_tell(diagnose, copies):
    advice = diagnose("qwen3", text=made_up_text("ne", 3) * copies).recommendation
    assert (advice.action, advice.new_tokens) == ("too-little-text", None)
    assert "30 kB or more is needed" in advice.message


@pytest.mark.parametrize(
    ("family", "script", "text", "named"),
    [
        ("gpt2", "Hangul", unicodedata.normalize("NFD", made_up_text("ko", 40)), "NFD"),
        ("qwen3", "Hangul", unicodedata.normalize("NFD", made_up_text("ko", 40)), None),
        ("gpt2", "Hangul", made_up_text("ko", 40), None),
        ("gpt2", "Arabic", "ﺍﻟﺴﻼﻡ ﻋﻠﻴﻜﻢ\n", "presentation"),
        ("gpt2", "Myanmar", "ျမန္မာႏိုင္ငံသည္ အေရွ႕ေတာင္အာရွတြင္ တည္ရွိသည္။\n", "Zawgyi"),
        ("gpt2", "Myanmar", made_up_text("my", 40), None),
    ],
    ids=["NFD", "NFD that is normalised", "NFC", "shaped", "Zawgyi", "Burmese"],
)
def test_text_that_is_not_spelled_as_usual_gets_a_finding(diagnose, family, script, text, named):
    found = diagnose(family, script, text)
    messages = [each.message for each in found.findings if each.code == "unusual-spelling"]
    assert [named in message for message in messages] == [True] * bool(named)


def test_a_repair_tells_of_unusual_spelling_in_its_first_stage_and_on_its_card(tmp_path):
    corpus, steps = tmp_path / "ko.txt", []
    corpus.write_text(unicodedata.normalize("NFD", made_up_text("ko", 200)), encoding="utf-8")
    model = str(small_tokenizer(tmp_path / "source", "gpt2"))
    request = JobRequest(model=model, script="Hangul", corpus=[str(corpus)], tokenizer_only=True)
    run_job(request, tmp_path / "out", lambda stage: lambda s, *_, **__: steps.append((stage, s)))
    assert [stage for stage, step in steps if "(NFD)" in step] == ["diagnose"]
    assert "> The corpus is in decomposed" in (tmp_path / "out/README.md").read_text("utf-8")


def test_a_byte_model_has_nothing_to_repair(tmp_path):
    (tmp_path / "tokenizer_config.json").write_text(
        json.dumps({"tokenizer_class": "ByT5Tokenizer"})
    )
    found = tokmend.diagnose(tmp_path, "Thai")
    assert (found.family, found.recommendation.action) == ("bytes", "nothing-to-repair")
    assert found.characters_per_token < 0.4
    with pytest.raises(InputError, match="no vocabulary"):
        repair_tokenizer(tmp_path, tmp_path / "job")
