"""The Modelfile carries the repo's chat template, in Ollama's own language."""

import json
import re

from tests.support.shared import real_tokenizer
from tests.support.tiny_models import tiny_model
from tokmend.llama_cpp.modelfile import modelfile
from tokmend.source.chat_template import load_as_served
from tokmend.source.resolve import resolve


def test_the_template_holds_the_text_between_turns_without_a_second_bos(tmp_path):
    repo = tiny_model(tmp_path / "m", "llama", real_tokenizer("llama2"))
    turns = "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}"
    (repo / "chat_template.jinja").write_text("{{ bos_token }}" + turns + '"go"')
    text = modelfile("a.gguf", load_as_served(resolve(str(repo), need_weights=False))[1])
    joints = [json.loads(each) for each in re.findall(r'{{ (".*?") }}', text)]
    assert joints == ["<system>", "\n<user>", "<user>", '\n"go"', "\n<assistant>", "\n<user>"]
    assert modelfile("a.gguf", None) == 'FROM "./a.gguf"\n'
