"""The Modelfile carries the repo's chat template, in Ollama's own language."""

import json
import re

import pytest

from tests.support.shared import real_tokenizer
from tests.support.tiny_models import tiny_model
from tokmend.llama_cpp.modelfile import modelfile
from tokmend.source.chat_template import load_as_served
from tokmend.source.resolve import resolve

TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}"
REFUSAL = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"


@pytest.mark.parametrize(
    ("template", "system"),
    [
        (TURNS, ["<system>", "\n<user>"]),
        (REFUSAL + TURNS, ["<user>", "\n\n"]),
        (TURNS.replace("messages", "messages if m.role != 'system'"), ["<user>", "\n\n"]),
    ],
)
def test_the_template_holds_the_text_between_turns_without_a_second_bos(tmp_path, template, system):
    repo = tiny_model(tmp_path / "m", "llama", real_tokenizer("llama2"))
    (repo / "chat_template.jinja").write_text("{{ bos_token }}" + template + '"go"')
    text = modelfile("a.gguf", load_as_served(resolve(str(repo), need_weights=False))[1])
    joints = [json.loads(each) for each in re.findall(r'{{ (".*?") }}', text)]
    assert joints == [*system, "<user>", '\n"go"', "\n<assistant>", "\n<user>"]
    assert modelfile("a.gguf", None) == 'FROM "./a.gguf"\n'
