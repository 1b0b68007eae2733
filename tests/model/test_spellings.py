"""The likelihood of a text over its spellings, and the trees and prefixes that rows share."""

import math

import pytest
import torch

from tests.support.devices import in_float32
from tests.support.tiny_models import CAUSAL_ARCHITECTURES, tiny_model
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.objective import Objective
from tokmend.model.data.prefix_cache import PrefixCache
from tokmend.model.data.spellings import Spellings
from tokmend.model.data.tree import TreeReader
from tokmend.model.device import best_device
from tokmend.report.tokenizer import NewToken


def last_state(model, ids):
    return model.states({"input_ids": torch.tensor([ids])})[0, -1]


@pytest.mark.parametrize("architecture", CAUSAL_ARCHITECTURES)
def test_a_tree_and_a_cached_prefix_give_the_states_of_plain_rows(tmp_path, architecture):
    model = LanguageModel.load(tiny_model(tmp_path / "source", architecture), best_device())
    paths = [(9, 8, 7), (9, 8, 7, 6, 5), (9, 8, 4, 3), (9, 2), (9, 8, 4, 1)]
    wanted, reader = torch.stack([last_state(model, path) for path in paths]), TreeReader(model)
    assert torch.allclose(reader.states(paths), wanted, atol=1e-4)
    assert torch.allclose(reader._as_rows(paths), wanted, atol=1e-4)
    cache = PrefixCache(model)
    for _ in range(2):
        states, _ = cache.run((9, 8), torch.tensor([[4, 3], [4, 1]]), [], None)
        assert torch.allclose(states[:, -1], wanted[[2, 4]], atol=1e-4)


def test_a_model_that_ignores_the_tree_is_given_plain_rows(tmp_path, monkeypatch):
    model = LanguageModel.load(tiny_model(tmp_path / "source", "llama"), best_device())
    states = LanguageModel.states
    monkeypatch.setattr(
        LanguageModel, "states", lambda self, x: states(self, {"input_ids": x["input_ids"]})
    )
    found = TreeReader(model).states([(9, 8, 7), (9, 4, 3)])
    assert torch.allclose(found[1], last_state(model, (9, 4, 3)), atol=1e-4)


@in_float32
def test_a_texts_likelihood_adds_every_way_to_write_it_with_the_context_as_it_is_served(tmp_path):
    folder = tiny_model(tmp_path / "source", "llama")
    model = LanguageModel.load(folder, best_device())
    objective = Objective(model, folder / "tokenizer.json")
    a, b, c, d, ab, abc = range(10, 16)
    objective.encode = lambda _: [abc, d]
    spelled = {a: "a", b: "b", c: "c", ab: "ab", abc: "abc"}
    objective.tokenizer = type(
        "Letters", (), {"decode": lambda ids: "".join(map(spelled.get, ids))}
    )
    tokens = [
        NewToken(id=at, text="", kind="new", count=1, old_ids=pieces)
        for at, pieces in {ab: (a, b), abc: (a, b, c)}.items()
    ]

    def p(token, *context):
        logits = model.logits({"input_ids": torch.tensor([[objective.start, *context]])})
        return logits[0, -1].softmax(0)[token].item()

    wanted = (p(abc) + (p(ab) + p(a) * p(b, a)) * p(c, ab)) * p(d, abc)
    assert Spellings(objective, tokens).nats("abcd") == pytest.approx(-math.log(wanted), abs=1e-4)
    spelled[b] = ""  # The original has only its unknown token for this piece.
    alone = -math.log(p(abc) * p(d, abc))
    assert Spellings(objective, tokens).nats("abcd") == pytest.approx(alone, abs=1e-4)
    assert alone > -math.log(wanted) + 1e-3
