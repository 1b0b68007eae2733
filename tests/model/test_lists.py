"""The lesson that has a few items laid out anew."""

import random
from dataclasses import replace
from itertools import islice

import pytest

from tests.support.teaching import classroom_of
from tokmend.model.data import sources
from tokmend.model.data.conversations import Layout


@pytest.fixture(scope="module")
def material(taught):
    return classroom_of(taught).material


def test_a_layout_numbers_its_items_and_keeps_their_braces():
    layout = Layout("{text}", "{number}={text}", "; ", "(", ")")
    assert layout.answer(["{a}", "b"]) == "(1={a}; 2=b)"


@pytest.mark.parametrize("writes", [True, False])
def test_the_answer_has_every_item_in_order_and_ends_the_turn(material, writes, monkeypatch):
    monkeypatch.setattr(sources, "LAYOUTS", [Layout("Stack: ={text}=", "{text}", "~")])
    monkeypatch.setattr(sources, "SEPARATORS", [" ^ "])
    material = replace(material, writes_new_tokens=writes)
    decode, new = material.student.tokenizer.decode, set(material.pieces.of)
    examples = [e for batch in islice(sources.lists(material, random.Random(0)), 8) for e in batch]
    sizes = set()
    for example in examples:
        items = decode(example.prompt).split("=")[1].split(" ^ ")
        assert all(items) and decode(example.answer[:-1]).split("~") == items
        assert example.answer[-1] == material.chat.turn_end
        sizes.add(len(items))
    assert sizes == {2, 3, 4}
    assert any(new & set(each.prompt) for each in examples)
    assert any(new & set(each.answer) for each in examples) == writes


def test_a_model_without_a_chat_template_is_not_asked(material):
    assert not [*sources.lists(replace(material, chat=None), random.Random(0))]
