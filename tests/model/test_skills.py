"""Grading answers, and telling a lost skill from chance."""

import math
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import regex
import torch

from tests.support.model_jobs import sentences
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.chat import Chat, Reply
from tokmend.model.data.held_out import HeldOut
from tokmend.model.data.objective import Objective
from tokmend.model.evaluate import grading
from tokmend.model.evaluate.baseline import byte_entropy, find_doubt
from tokmend.model.evaluate.prompts import Prompt, Prompts
from tokmend.model.evaluate.skills import measure_skills, weigh
from tokmend.model.evaluate.tasks import Task
from tokmend.model.presets import PRESETS

DEVANAGARI = r"\p{Script=Devanagari}"


def opened(folder):
    return Objective(LanguageModel.load(folder, torch.device("cpu")), folder / "tokenizer.json")


class Scripted:
    """It answers prompt number n with `script(n)`, and counts what it was asked."""

    model = SimpleNamespace(preset=PRESETS["cpu"])

    def __init__(self, script):
        self.script, self.asked = script, 0


class ScriptedChat:
    def render(self, messages, tools, thinks):
        return messages[0]["content"]

    def replies(self, model, prompts, most_bytes):
        model.asked += len(prompts)
        return [Reply(str(model.script(int(prompt))), True) for prompt in prompts]


def measured(old, new):
    """Each answer is its own score."""
    prompts = [Prompt(str(number), 10) for number in range(100)]
    task = Task("counting", "share", prompts, grading.each(lambda _, reply: float(reply.text)))
    [(skill, answers)] = measure_skills(ScriptedChat(), old, new, [task], 0.1)
    return skill, answers


@pytest.mark.parametrize(
    ("script", "status", "kept", "prompts"),
    [
        (lambda n: 1, "kept", 1, 16),
        (lambda n: 0.85, "lost", 0.85, 16),
        (lambda n: int(n != 3), "kept", 31 / 32, 32),
        (lambda n: int(n % 4 > 0), "lost", 0.75, 32),
        (lambda n: 0.85 + 0.8 * (-1) ** n, "unclear", 0.85, 64),
    ],
)
def test_more_is_asked_only_while_the_result_is_in_doubt(script, status, kept, prompts):
    skill, _ = measured(Scripted(lambda n: 1), Scripted(script))
    assert (skill.status, skill.kept, skill.prompts) == (status, pytest.approx(kept), prompts)


def test_the_worst_answer_is_shown_beside_the_originals():
    _, answers = measured(Scripted(lambda n: 1), Scripted(lambda n: int(n != 3)))
    assert [(a.prompt, a.before, a.after) for a in answers] == [("0", "1", "1"), ("3", "1", "0")]


def test_a_skill_that_the_original_lacks_costs_four_answers():
    old, new = Scripted(lambda n: 0), Scripted(lambda n: 1)
    skill, answers = measured(old, new)
    assert (skill.status, skill.after, answers, old.asked, new.asked) == ("absent", None, [], 4, 0)


def test_noise_seldom_condemns_an_unharmed_model_or_passes_a_quarter_lost():
    def statuses(share):
        noise = np.random.default_rng(1).normal(0, 0.15, (100, 2, 100))
        sides = ((Scripted((0.8 + a).item), Scripted((0.8 * share + b).item)) for a, b in noise)
        return [measured(old, new)[0].status for old, new in sides]

    assert statuses(1).count("kept") >= 98
    assert statuses(0.75).count("lost") >= 98


def test_a_few_prompts_prove_nothing():
    assert weigh([1] * 4, [1] * 4, 0.1) == (1, (1, 1), "unclear")


@pytest.mark.parametrize(
    ("text", "score"),
    [
        ('<tool_call>\n{"name": "find_document", "arguments": {"title": "घर"}}\n</tool_call>', 1),
        ('{"name": "find_document", "parameters": {"title": "\\u0918\\u0930"}}', 1),
        ("<function=find_document>\n<parameter=title>\nघर\n</parameter>", 1),
        ("[find_document(title='घर')]", 1),
        ('{"name": "find_document", "arguments": {"title": "घर"', 0),
        ('{"name": "find_document", "arguments": {"title": "house"}}', 0),
        ('I found no document with the title: "घर"', 0),
    ],
)
def test_a_tool_call_must_be_well_formed_and_keep_its_argument(text, score):
    assert grading.tool_call("घर", Reply(text, True)) == score


def test_each_instruction_is_met_by_its_own_form_in_the_language():
    words = " ".join(f"{a}{b}ल" for a in "कखगघ" for b in "नपम")
    prompts = list(islice(Prompts([words], DEVANAGARI, "Nepali").instructions(), 4))
    answers = ["1. क\n2. ख\n3. ग", '["क", "ख", "ग"]', "- क\n- ख\n- ग", "क\nख\nग"]
    for prompt, answer in zip(prompts, answers, strict=True):
        texts = (answer, regex.sub("[कखग]", "a", answer), "क, ख, ग")
        assert [grading.has_form(prompt.expected, Reply(t, True)) for t in texts] == [1, 0, 0]


def test_prompts_differ_and_hold_what_they_expect():
    prompts = Prompts(sentences(200), DEVANAGARI, None)
    for skill in (prompts.quoting(), prompts.tool_call(), prompts.long_passage(500, 4)):
        found = list(skill)
        assert len({prompt.text for prompt in found}) == len(found) >= 8
        assert all(p.expected in p.text and len(p.expected.encode()) <= p.room for p in found)


def test_reading_is_what_the_right_passage_saves_over_another(tmp_path):
    old, deaf = opened(tiny_model(tmp_path, "qwen3")), opened(tmp_path)
    chat, prompts = Chat.find(tmp_path, old), [Prompt(text, 90) for text in ("राम", "किताब पढ्छ")]
    deaf.model.module.model.layers[0].self_attn.o_proj.weight.zero_()
    english = ENGLISH[0]

    def cost(model, prompt):
        context, answer = (
            model.encode(grading.render(chat, prompt), specials=True),
            model.encode(english),
        )
        logits = model.model.logits({"input_ids": torch.tensor([context + answer])})[0]
        nats = -logits[len(context) - 1 :].log_softmax(1)[range(len(answer)), answer].sum()
        return nats.item() / math.log(2) / len(english)

    reading = grading.Reading(chat, old, regex.compile(DEVANAGARI))
    replies = [Reply(f"{english} राम", True), Reply("किताब is not English enough", True)]
    for model in (old, deaf):
        saved = cost(old, prompts[1]) - cost(model, prompts[0])
        assert reading(model, prompts, replies) == [pytest.approx(saved, abs=1e-5), 0]


@pytest.mark.parametrize(
    ("target", "english", "words"),
    [(2.0, 1.2, None), (3.5, 1.2, None), (7.0, 1.2, "the target language"), (2.0, 4.5, "English")],
)
def test_a_baseline_must_beat_counting_bytes_but_need_not_know_the_language(
    tmp_path, target, english, words
):
    texts = [HeldOut("target", "", sentences(4)), HeldOut("english", "", list(ENGLISH[:6]))]
    assert 3 < byte_entropy(texts[0].passages) < 3.5
    losses = [SimpleNamespace(before=before) for before in (target, english)]
    doubt = find_doubt(opened(tiny_model(tmp_path, "llama")), texts, losses)
    assert words in doubt if words else doubt is None


def test_a_baseline_after_a_prefix_that_surprises_the_model_is_implausible(tmp_path):
    model = opened(tiny_model(tmp_path, "qwen3", tied=False))
    wrong = model.tokenizer.token_to_id("<|im_start|>")
    direction = torch.nn.functional.normalize(model.model.embedding.weight[wrong], dim=0)
    model.model.embedding.weight[:] -= (model.model.embedding.weight @ direction)[
        :, None
    ] * direction
    model.model.embedding.weight[wrong] = direction
    for layer in model.model.module.model.layers:
        layer.self_attn.o_proj.weight.zero_()
        layer.mlp.down_proj.weight.zero_()
    model.model.head.weight[wrong] = 20 * direction
    texts, losses = [HeldOut("english", "", ["The river rose"])], [SimpleNamespace(before=1.2)]
    assert "after another" in find_doubt(model.after([wrong]), texts, losses)
    assert find_doubt(model.after(model.encode("\n")), texts, losses) is None


def test_each_models_answers_with_a_broken_character_are_counted():
    task = Task("writing", "", [Prompt(str(n), 10) for n in range(16)], grading.each(lambda *_: 1))
    old, new = (
        Scripted(lambda n, most=most: "가\ufffd나" if n < most else "가") for most in (1, 4)
    )
    [(skill, _)] = measure_skills(ScriptedChat(), old, new, [task], 0.1)
    assert (skill.broken_answers.before, skill.broken_answers.after) == (1, 4)
