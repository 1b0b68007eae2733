"""One tokenizer for a user's own traffic: several languages, their terms and their chats."""

import random

import pytest

import tokmend
from tests.support.corpora import json_lines
from tests.support.repairs import (
    FAMILIES,
    ids,
    made_up_text,
    raw,
    repair_tokenizer,
    small_tokenizer,
    words_of,
)
from tests.support.tiny_models import tiny_tokenizer
from tokmend import InputError
from tokmend.corpus.prepare import read_corpus
from tokmend.progress import silent
from tokmend.report.tokenizer import NewTokens
from tokmend.request import JobOptions
from tokmend.scripts.target import resolve_target
from tokmend.source.metadata import read_metadata
from tokmend.tokenizer.diagnose.eval_text import EvalText
from tokmend.tokenizer.format.file import read_tokenizer
from tokmend.tokenizer.repair.learn import learn
from tokmend.tokenizer.repair.rebuild import repair
from tokmend.tokenizer.repair.recipe import Recipe
from tokmend.tokenizer.repair.terms import required_additions

LANGUAGES = {"ne": "Nepali", "ta": "Tamil", "bn": "Bangla"}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return tiny_tokenizer(tmp_path_factory.mktemp("source"), "qwen3")


def write(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def test_weights_move_the_saving_and_each_row_holds_on_fresh_text(source, tmp_path):
    files, fresh = [], []
    for code, length in zip(LANGUAGES, (1500, 2500, 4000), strict=True):
        lines = made_up_text(code, length + 300).splitlines()
        files.append(write(tmp_path / f"{code}.txt", "\n".join(lines[300:])))
        fresh.append(lines[:300])
    savings = []
    for weights in ("8,1,1", (1, 1, 8)):
        options = {"corpus": files, "corpus_weights": weights, "new_tokens": 300}
        out, report = repair_tokenizer(
            source, tmp_path / str(len(savings)), None, language="ne,Tamil,bn", **options
        )
        rows = report.rebuild.corpora
        assert [row.language for row in rows] == [*LANGUAGES.values()]
        savings.append([1 - row.after / row.before for row in rows])
        for saving, lines in zip(savings[-1], fresh, strict=True):
            old, new = (read_tokenizer(f / "tokenizer.json").count(lines) for f in (source, out))
            assert saving == pytest.approx(1 - new / old, abs=0.02)
    assert savings[0][0] > savings[1][0] + 0.05 and savings[1][2] > savings[0][2] + 0.05
    assert [row.share for row in rows] == pytest.approx([0.1, 0.1, 0.8])
    assert read_metadata(out)["language"] == [*LANGUAGES]
    assert {each.text for each in report.rebuild.neighbours}.isdisjoint(LANGUAGES.values())
    card = (out / "README.md").read_text("utf-8")
    assert "| CORPUS_2 | Tamil |" in card and str(tmp_path) not in card


def test_a_weight_does_not_make_a_token_of_a_word_that_is_seen_once(source, tmp_path):
    files = [
        write(tmp_path / "small.txt", made_up_text("ne", 30) + "झ्याउकिरी\n"),
        write(tmp_path / "large.txt", made_up_text("ta", 600)),
    ]
    text = read_corpus([*map(str, files)], str, sample_bytes=9999, progress=silent, weights=[9, 1])
    original, target = read_tokenizer(source / "tokenizer.json"), resolve_target(None, "ne,ta")
    plan = learn(original, target, text.split.words, JobOptions()).plan
    tokens = [original.to_bytes(each.token) for each in plan.additions]
    assert " अधिकार".encode() in tokens and not any("झ्याउ".encode() in each for each in tokens)


@pytest.mark.parametrize(
    ("options", "terms", "hint"),
    [
        ({"script": "Devanagari,Tamil"}, "", "no Tamil letters"),
        ({"script": None, "language": "ne,ta"}, "", "no Tamil letters"),
        ({"corpus_weights": "5,3"}, "", "2 weights and corpus has 1"),
        ({"corpus_weights": "0"}, "", "corpus_weights cannot be '0'"),
        ({}, "नेपाल\nAcme", "'Acme' .* --allow-ascii"),
        ({"allow_ascii": True}, "தமிழ்", "'தமிழ்' .* Tamil text; add its language"),
        ({"strategy": "in-place"}, "नेपाल", "extend"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused_by_name(source, tmp_path, options, terms, hint):
    if terms:
        options = options | {"include_tokens": write(tmp_path / "terms.txt", terms)}
    with pytest.raises(InputError, match=hint):
        repair_tokenizer(source, tmp_path, text=made_up_text("ne", 50), **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_each_term_is_one_token_at_any_size(tmp_path, family):
    original = read_tokenizer(small_tokenizer(tmp_path, family) / "tokenizer.json")
    target, terms = resolve_target("Deva"), ["काठमाडौं", "काठ", "अधिकारपत्र", "अधिकार", "झ्याउकिरी"]
    if original.is_bpe:
        terms.append("नेपाल टेलिकम")
    words = words_of(write(tmp_path / "ne.txt", made_up_text("ne", 200)))
    plan = learn(original, target, words, JobOptions()).plan
    fields = {"language": None, "allow_ascii": False, "regex": "scoped", "text_language": None}
    fields |= {"renamed": (), "counted_lines": (), "yardstick": EvalText(kind="corpus", lines=())}
    required = required_additions(original, plan, target, terms)
    for size in (len(plan.additions), 150, 0):
        cut = plan.model_copy(update={"additions": plan.additions[:size]})
        file = repair(original, Recipe(script="Deva", plan=cut, required=required, **fields)).file
        for term in terms:
            assert len(file.encode([term])[0]) == 1
            assert len(file.encode([f"the {term}"])[0]) == len(file.encode(["the"])[0]) + 1


def test_an_ascii_term_gives_up_promise_1_only_for_text_that_holds_it(source, tmp_path):
    terms = write(tmp_path / "terms.txt", "\ufeffAcmePay \r\n\r\nwidth\r\nइसेवा\r\n")
    options = {"include_tokens": terms, "allow_ascii": True, "new_tokens": 50}
    out, report = repair_tokenizer(source, tmp_path, text=made_up_text("ne", 200), **options)
    assert [len(ids(raw(out), text)) for text in ("AcmePay", " AcmePay", " इसेवा")] == [1, 1, 1]
    assert ids(raw(out), "Acme can Pay") == ids(raw(source), "Acme can Pay")
    assert report.promises[0].status == tokmend.verify(out, base=source)[0].status == "waived"


def test_every_neighbour_is_named_and_no_estimate_rests_on_training_text(source, tmp_path):
    text = made_up_text("ne", 400) + made_up_text("mr", 400)
    out, report = repair_tokenizer(source, tmp_path, text=text, language="ne", new_tokens=100)
    estimates = {each.text: each for each in report.rebuild.neighbours}
    assert {"Marathi", "Sanskrit", "Bodo"} <= set(report.rebuild.more_neighbours) - estimates.keys()
    low, high = estimates["Hindi"].change_range
    assert low < estimates["Hindi"].after / estimates["Hindi"].before - 1 < high
    assert "Bodo" in (out / "README.md").read_text("utf-8")


def chats():
    lines, dice = iter(made_up_text("ne", 1200).splitlines()), random.Random(0)
    for number in range(300):
        turns = [{"role": role, "content": next(lines)} for role in ("user", "assistant") * 2]
        if number < 15:
            turns[0]["content"] += f" घनश्याम ढकाल {dice.choice(turns[1]['content'].split())}"
        if number < 3:
            turns[2]["content"] += " झ्याउकिरी" * 40
        yield {"messages": turns}


def test_a_token_needs_many_chats_behind_it_and_a_name_needs_to_be_listed(source, tmp_path):
    log, terms = write(tmp_path / "chats.jsonl", json_lines(chats())), tmp_path / "terms.txt"
    options = {"corpus": log, "new_tokens": 5000, "include_tokens": write(terms, "ढकाल")}
    out, report = repair_tokenizer(source, tmp_path, **options)
    tokens = [token.text.strip() for token in NewTokens.read(out / "new_tokens.json").tokens]
    assert {"अधिकार", "ढकाल"} <= set(tokens)
    assert [token for token in tokens if "झ्याउ" in token or "घनश" in token] == []
    assert report.rebuild.names_left_out == ("घनश्याम",)
    card = (out / "README.md").read_text("utf-8")
    assert "got no token, since they look like names" in card and "घनश्याम" not in card
    assert "300 chats, from 300 conversations" in card and "600 user" in card


def test_a_repair_of_a_repair_lists_every_id_that_has_no_row(source, tmp_path):
    first, _ = repair_tokenizer(source, tmp_path / "1", text=made_up_text("ne", 99), new_tokens=40)
    second, _ = repair_tokenizer(first, tmp_path / "2", text=made_up_text("hi", 99), new_tokens=40)
    size, listed = raw(source).get_vocab_size(), NewTokens.read(second / "new_tokens.json").tokens
    assert sorted(token.id for token in listed) == list(range(size, size + 80))
    assert all(max(token.old_ids) < size for token in listed)
