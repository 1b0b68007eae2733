"""A model is trained, judged and published as its server would see it."""

import json
import random

import pytest
from transformers import AutoTokenizer

from tests.support.repairs import edit_json, ids, made_up_text, raw, repair_tokenizer
from tests.support.shared import real_tokenizer
from tests.support.tiny_models import tiny_model
from tokmend.local import run_job
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.chat import Chat
from tokmend.model.data.chat_rows import ChatRows
from tokmend.model.data.objective import Objective
from tokmend.model.device import best_device
from tokmend.model.evaluate.grading import render
from tokmend.model.evaluate.prompts import Prompts
from tokmend.publish.id_lists import respell_id_lists
from tokmend.report.tokenizer import NewToken
from tokmend.request import JobRequest

ASK = [{"role": "user", "content": "Where is Pokhara?"}]
PARTS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for p in m.content %}"
    "{% if p.type == 'text' %}{{ p.text }}{% endif %}{% endfor %}<|im_end|>\n{% endfor %}"
)


def open_chat(folder):
    objective = Objective(LanguageModel.load(folder, best_device()), folder / "tokenizer.json")
    return Chat.find(folder, objective), objective


def test_a_processors_template_that_takes_only_parts(tmp_path):
    folder = tiny_model(tmp_path, "qwen3")
    edit_json(folder / "tokenizer_config.json", lambda config: config.pop("chat_template"))
    assert open_chat(folder)[0] is None
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": PARTS}))
    chat = open_chat(folder)[0]
    assert chat.render(ASK) == "<|im_start|>user\nWhere is Pokhara?<|im_end|>\n"
    assert not chat.template.can_think


def test_a_thinking_model_is_asked_to_think_and_a_logged_thought_is_its_only_one(tmp_path):
    chat, objective = open_chat(tiny_model(tmp_path, "qwen3", real_tokenizer("qwen3")))
    prompt = next(Prompts(made_up_text("ne", 9).splitlines(), r"\p{Deva}", "Nepali").thinking())
    assert chat.template.can_think
    assert "</think>" in chat.render(ASK) and "</think>" not in render(chat, prompt)
    logged = [*ASK, {"role": "assistant", "content": "<think>\nA lake.\n</think>\n\nIn Nepal."}]
    row = next(ChatRows(objective, chat, 100).logged([logged], random.Random(0)))
    text = objective.tokenizer.decode([row.ids[0], *row.labels], skip_special_tokens=False)
    assert text == chat.template.render(logged, opens_answer=False)
    assert text.count("<think>") == 1


def test_an_english_chat_keeps_its_ids_where_the_config_is_not_legacy(tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for path in real_tokenizer("llama2").glob("*.json"):
        (source / path.name).write_bytes(path.read_bytes())
    template = "{% for m in messages %}<s>[INST]{{ m.content }}</s>{% endfor %}"
    settings = {"legacy": False, "chat_template": template, "tokenizer_class": "LlamaTokenizer"}
    edit_json(source / "tokenizer_config.json", lambda config: config.update(settings))
    out, _ = repair_tokenizer(source, tmp_path, new_tokens=50)
    before, after = (AutoTokenizer.from_pretrained(each) for each in (source, out))
    assert before.apply_chat_template(ASK * 2) == after.apply_chat_template(ASK * 2)


def test_each_list_of_ids_keeps_its_meaning(tmp_path):
    spelled = {10: (1, 2), 11: (0, 1), 12: (2, 3, 4), 13: (4, 1, 2, 3), 14: (3, 1)}
    tokens = [NewToken(id=i, text="", kind="new", count=1, old_ids=p) for i, p in spelled.items()]
    lists = {"bad_words_ids": [[1, 2, 3]], "suppress_tokens": [4], "begin_suppress_tokens": [4]}
    (config := tmp_path / "config.json").write_text(json.dumps(lists))
    respell_id_lists(config, tokens)
    found = json.loads(config.read_text())
    starts, ends = [[1], [11], [14]], [[2, 3], [2, 14], [12]]
    banned = [*(a + b for a in starts for b in ends), [10, 3], [10, 14], [13]]
    assert sorted(found["bad_words_ids"]) == sorted(banned)
    assert (found["suppress_tokens"], found["begin_suppress_tokens"]) == ([4, 12, 13], [4, 13])


def test_a_banned_word_stays_banned_in_a_repair(tmp_path):
    source, word = tiny_model(tmp_path / "source", "qwen3"), " अधिकार"
    banned = {"bad_words_ids": [ids(raw(source), word)]}
    edit_json(source / "generation_config.json", lambda config: config.update(banned))
    out, _ = repair_tokenizer(source, tmp_path)
    [token] = ids(raw(out), word)
    assert [token] in json.loads((out / "generation_config.json").read_text())["bad_words_ids"]


@pytest.mark.parametrize(("language", "changes"), [("ne", True), ("ar", False)])
def test_the_pattern_changes_only_where_that_pays_and_says_so_first(tmp_path, language, changes):
    (corpus := tmp_path / "a.txt").write_text(made_up_text(language) + "كَتَبَ\n" * (not changes))
    model, said = str(tiny_model(tmp_path / "model", "qwen3")), []
    request = JobRequest(model=model, language=language, corpus=[str(corpus)], tokenizer_only=True)
    outcome = run_job(request, tmp_path / "out", lambda _: lambda step, *_, **__: said.append(step))
    rebuild = outcome.report.rebuild
    assert "marks-split" in [each.code for each in outcome.report.diagnosis.findings]
    assert (rebuild.pattern_after != rebuild.pattern_before) == changes
    assert any("--regex keep" in step for step in said) == changes
