"""The lesson that has a word or two stand as a name in an English answer."""

import random
from dataclasses import replace
from itertools import islice

import pytest

from tests.support.teaching import classroom_of
from tokmend.model.data import sources
from tokmend.model.data.conversations import Wording


@pytest.fixture(scope="module")
def material(taught):
    return classroom_of(taught).material


def examples_of(material):
    return [e for batch in islice(sources.mentions(material, random.Random(0)), 8) for e in batch]


@pytest.mark.parametrize("writes", [True, False])
def test_the_answer_is_the_name_with_the_one_space_before_it(material, writes, monkeypatch):
    monkeypatch.setattr(sources, "MENTIONS", [Wording("To={text}=", "Sent to")])
    decode, new = material.student.tokenizer.decode, set(material.pieces.of)
    examples = examples_of(replace(material, writes_new_tokens=writes))
    for example in examples:
        name = decode(example.answer)
        assert decode(example.prompt).split("=")[1] == name == " " + " ".join(name.split())
        assert decode(example.prompt).endswith("Sent to")
    assert any(new & set(each.prompt) for each in examples)
    assert any(new & set(each.answer) for each in examples) == writes


def test_names_are_whole_words_of_the_corpus(material):
    decode, words = material.student.tokenizer.decode, set(" ".join(material.lines).split())
    found = [word for each in examples_of(material) for word in decode(each.answer).split()]
    assert sum(word in words for word in found) > 0.9 * len(found)


def test_a_model_without_a_chat_template_is_not_asked(material):
    assert not examples_of(replace(material, chat=None))
