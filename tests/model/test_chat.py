"""The chat checks and skills, on a tiny model that was taught one answer."""

import json
import shutil

import pytest
import regex
import torch
import transformers

from tests.support.model_jobs import Stages, model_inputs
from tests.support.tiny_models import tiny_model
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.chat import Chat, Reply
from tokmend.model.data.objective import Objective
from tokmend.model.device import best_device
from tokmend.model.evaluate.chat_checks import _turns_end, check_chat
from tokmend.model.evaluate.grading import Writing
from tokmend.model.evaluate.prompts import Prompt

ANSWER = '{"days": 3}'


@pytest.fixture(scope="module")
def instruct(tmp_path_factory):
    """Its layers do nothing, and its head gives the token that comes next in the answer."""
    folder = tiny_model(tmp_path_factory.mktemp("instruct"), "qwen3", tied=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    chain = tokenizer.encode("\n") + tokenizer.encode(ANSWER) + [tokenizer.eos_token_id]
    assert len(set(chain)) == len(chain)
    for layer in model.model.layers:
        layer.self_attn.o_proj.weight.zero_()
        layer.mlp.down_proj.weight.zero_()
    embedding = model.get_input_embeddings().weight
    model.lm_head.weight[chain[1:]] = 4 * torch.nn.functional.normalize(embedding[chain[:-1]])
    model.save_pretrained(folder)
    return folder


def opened(folder):
    return Objective(LanguageModel.load(folder, best_device()), folder / "tokenizer.json")


def statuses(folder, new):
    old = opened(folder)
    checks = check_chat(Chat.find(folder, old), old, new, 16)
    return [check.status for check in checks]


def test_a_repaired_instruct_model_still_ends_its_turn(instruct, tmp_path):
    stages = Stages(model_inputs(tmp_path, instruct, budget_seconds=1), tmp_path)
    finished = stages.finish()
    before, after = (json.loads((f / "config.json").read_text()) for f in (instruct, finished))
    assert after["eos_token_id"] == before["eos_token_id"]
    new = opened(finished)
    [answer] = Chat.find(finished, new).answers(new, ["राम भात खान्छ"], 30)
    assert new.tokenizer.decode(answer, skip_special_tokens=False) == f"{ANSWER}<|im_end|>"
    assert statuses(instruct, new) == ["passed"] * 3
    evaluation, _ = stages.evaluate()
    # It gives its one answer whatever it is asked, so its only skill is to stop.
    assert {skill.name: skill.kept for skill in evaluation.skills if skill.status != "absent"} == {
        "ending turns": 1
    }
    assert [(answer.before, answer.after) for answer in evaluation.answers] == [(ANSWER, ANSWER)]


def test_a_model_that_has_lost_its_end_of_turn_fails(instruct):
    broken = opened(instruct)
    broken.model.head.weight[broken.tokenizer.token_to_id("<|im_end|>")] *= -1
    assert statuses(instruct, broken)[0] == "failed"


def test_a_model_whose_answers_changed_fails(instruct):
    broken = opened(instruct)
    three, four = (broken.tokenizer.token_to_id(digit) for digit in "34")
    broken.model.head.weight[[three, four]] = broken.model.head.weight[[four, three]]
    broken.model.embedding.weight[four] = broken.model.embedding.weight[three]
    assert statuses(instruct, broken) == ["passed", "failed", "failed"]


def test_a_repair_writes_only_the_answers_that_it_changes(instruct, monkeypatch):
    asked, answers = [], Chat.answers

    def counted(chat, model, questions, tokens):
        asked.append(len(questions))
        return answers(chat, model, questions, tokens)

    monkeypatch.setattr(Chat, "answers", counted)
    endless = opened(instruct)
    endless.model.head.weight[endless.tokenizer.token_to_id("<|im_end|>")] *= -1
    assert statuses(instruct, opened(instruct)) == ["passed"] * 3
    assert statuses(instruct, endless)[0] == "failed"
    assert asked == [8, 0, 8, 8]


def test_a_model_without_a_template_is_not_a_chat_model(instruct, tmp_path):
    shutil.copy(instruct / "tokenizer.json", tmp_path)
    assert Chat.find(tmp_path, opened(instruct)) is None


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [(8, 7, "passed"), (8, 6, "failed"), (3, 2, "not-applicable"), (0, 8, "not-applicable")],
)
def test_no_check_passes_on_a_few_ended_turns(old, new, status):
    before, after = ([[1]] * ended + [[0]] * (8 - ended) for ended in (old, new))
    assert _turns_end(Chat(None, (1,), 1), before, after).status == status


def test_room_is_in_bytes_and_a_thought_is_no_part_of_an_answer(instruct):
    model = opened(instruct)
    chat = Chat.find(instruct, model)
    prompts = [chat.render([{"role": "user", "content": "Hello"}])] * 2
    assert chat.replies(model, prompts, [11, 4]) == [Reply(ANSWER, True), Reply(ANSWER[:4], False)]
    assert chat.text(model, model.encode("<think>Well,\nhm.</think>\n\nYes")) == "Yes"
    assert chat.text(model, model.encode("<think>Well, and so on")) == ""


def test_an_answer_that_is_stuck_is_given_up(tmp_path):
    model = opened(tiny_model(tmp_path, "qwen3"))  # A random tied model repeats its last token.
    assert Chat.find(tmp_path, model).replies(model, ["z"], [200]) == [Reply("z" * 16, False)]


def test_writing_is_judged_by_what_the_original_would_not_write(instruct):
    model = opened(instruct)
    chat, replies = Chat.find(instruct, model), [ANSWER, '{"days": 4}', "", "the river"]
    prompts, replies = [Prompt("Hello", 20)] * 4, [Reply(text, True) for text in replies]
    own, slip, empty, other = Writing(chat, model, regex.compile("[a-z]"), 1)(
        model, prompts, replies
    )
    assert own == pytest.approx(1)
    assert 0.5 > slip > other > empty == 0
    assert Writing(chat, model, regex.compile("[ay]"), 1)(model, prompts, replies)[
        0
    ] == pytest.approx(0.5)
