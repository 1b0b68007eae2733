"""The lesson that has a note found in a long document."""

import random
from dataclasses import replace
from itertools import groupby, islice

import pytest
import torch

from tests.support.teaching import classroom_of
from tokmend.model.data import sources
from tokmend.model.data.collator import Example, collate
from tokmend.model.data.sources import lookups
from tokmend.model.recipes import RECIPES


@pytest.fixture(scope="module")
def material(taught):
    material = classroom_of(taught).material
    return replace(material, preset=replace(material.preset, row_tokens=15, examples=6))


def test_what_an_answer_is_given_is_read_and_not_scored(material):
    examples = [Example([3, 4], [5, 6, 7], given=frozenset({0, 2})), Example([3, 8], [9, 5])]
    batch = collate(examples, material.pieces, torch.device("cpu"))
    assert batch.ids.tolist() == [[4, 5, 6, 7], [8, 9, 5, 0]]
    assert batch.ids[batch.is_scored].tolist() == [5, 8, 9]
    assert batch.labels.tolist() == batch.whole.tolist() == [6, 9, 5]


@pytest.mark.parametrize("writes", [True, False])
@pytest.mark.parametrize("is_chat", [True, False])
def test_all_that_is_scored_follows_its_label_in_the_document(material, is_chat, writes):
    material = replace(material, chat=material.chat if is_chat else None, writes_new_tokens=writes)
    decode, new = material.student.tokenizer.decode, set(material.pieces.of)
    examples = [each for [each] in islice(lookups(material, random.Random(0)), 8)]
    assert len(examples) == 8
    for example in examples:
        runs = groupby(zip(example.answer, example.is_scored, strict=True), lambda pair: pair[1])
        parts = [decode([token for token, _ in run]).strip() for _, run in runs]
        labels, starts = parts[::2], parts[1::2]
        assert len(set(labels)) == 2 and all(starts)
        for label, start in zip(labels, starts, strict=True):
            assert f"{label} {start}" in decode(example.prompt)
        assert new & set(example.prompt)
    assert any(new & set(each.answer) for each in examples) == writes


@pytest.mark.parametrize("source", [lookups, sources.echoes, sources.requests])
def test_a_special_tokens_name_in_the_corpus_stays_text(material, source, monkeypatch):
    end, tokenizer = material.chat.turn_end, material.student.tokenizer
    name = tokenizer.id_to_token(end)
    monkeypatch.setattr(sources, "_words", lambda *_: f"a {name}")
    example = next(source(material, random.Random(0)))[0]
    assert name in tokenizer.decode(example.prompt, skip_special_tokens=True)
    assert example.prompt.count(end) == 1 and end not in example.answer


def test_candidates_have_every_lesson_but_those_that_the_search_cannot_measure():
    recipe = RECIPES["full"]
    waiting = set(recipe.lessons) - set(recipe.candidate_lessons)
    assert sorted(each.source.__name__ for each in waiting) == ["lists", "lookups", "mentions"]


def test_a_document_that_the_teacher_cannot_read_to_its_end_is_not_taught(material):
    rows = replace(material.preset, row_tokens=material.student.model.context_tokens * 5)
    assert not [*lookups(replace(material, preset=rows), random.Random(0))]


def test_long_rows_do_not_make_a_document_too_long_for_memory(material, monkeypatch):
    monkeypatch.setitem(vars(material.student.model), "context_tokens", 1_000_000)
    rows = replace(material.preset, row_tokens=8192)
    [example] = next(lookups(replace(material, preset=rows), random.Random(0)))
    assert 100 <= material.student.tokenizer.decode(example.prompt).count("\n") < 115
