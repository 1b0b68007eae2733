"""The original's own loss chooses what a model reads before a passage."""

import pytest
import torch

from tests.support.devices import in_float32
from tests.support.model_jobs import Stages, model_inputs, sentences
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.objective import Objective
from tokmend.model.data.prefix import choose_prefix
from tokmend.model.device import best_device
from tokmend.model.evaluate.score import score


def expecting_only_a_turn_after(folder, token):
    """A model that, having read `token`, is sure that the next is the start of a turn."""
    model = LanguageModel.load(tiny_model(folder, "qwen3", tied=False), best_device())
    objective = Objective(model, folder / "tokenizer.json")
    row = model.embedding.weight[objective.encode(token, specials=True)[0]]
    row.zero_()[0] = 10
    model.embedding.weight[:, 0] *= model.embedding.weight[:, 0] > 1
    model.head.weight[objective.tokenizer.token_to_id("<|im_start|>")] = row
    for layer in model.module.model.layers:
        torch.nn.init.zeros_(layer.self_attn.o_proj.weight)
        torch.nn.init.zeros_(layer.mlp.down_proj.weight)
    model.module.save_pretrained(folder)
    return objective


@pytest.mark.parametrize(("bad", "good"), [("<|im_end|>", "\n"), ("\n", "<|im_end|>")])
def test_a_prefix_after_which_text_is_a_surprise_is_not_chosen(tmp_path, bad, good):
    original = expecting_only_a_turn_after(tmp_path, bad)
    prefix = choose_prefix(original, None, [["a b"] * 4])
    assert original.tokenizer.decode(prefix[-1:], skip_special_tokens=False) == good


def test_a_chat_model_is_trained_and_scored_in_its_own_turn(tmp_path):
    original = expecting_only_a_turn_after(tmp_path / "source", "<|im_end|>")
    stages = Stages(model_inputs(tmp_path, tmp_path / "source", budget_seconds=0), tmp_path)
    stages.finish()
    dataset = stages.trainer().dataset
    prefix = dataset.objective.prefix
    assert original.tokenizer.decode(prefix).endswith("assistant\n")
    assert next(dataset.target_rows(0)).ids[: len(prefix)] == prefix
    natural, unnatural = (score(original.after(p), sentences(60, 1)) for p in (prefix, ()))
    assert stages.evaluate()[0].losses[0].before == pytest.approx(natural.bits_per_byte, rel=1e-3)
    assert natural.bits_per_byte < 0.95 * unnatural.bits_per_byte


@in_float32
def test_a_prefix_is_read_but_not_scored(tmp_path):
    model = LanguageModel.load(tiny_model(tmp_path, "gpt2"), best_device())
    objective = Objective(model, tmp_path / "tokenizer.json", prefix=[5, 6, 7])
    ids = objective.encode(ENGLISH[0])
    logprobs = model.logits({"input_ids": torch.tensor([[5, 6, 7, *ids]])})[0].log_softmax(1)
    expected = -sum(float(logprobs[2 + at, each]) for at, each in enumerate(ids))
    assert objective.nats([objective.row(ENGLISH[0])]) == [pytest.approx(expected, rel=1e-4)]
