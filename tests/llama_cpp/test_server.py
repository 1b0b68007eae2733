"""Text from the real llama-server, and what becomes of its failures."""

import pytest

from tests.support.daemon import program
from tests.support.shared import real_tokenizer
from tests.support.tiny_models import tiny_model
from tokmend.errors import TokmendError
from tokmend.llama_cpp.convert import convert
from tokmend.llama_cpp.server import complete, serving

A_LETTER_THEN_A_LONE_BYTE = {
    "logit_bias": [[3 + ord("A"), 100], [3 + 0x80, 80]],
    "presence_penalty": 50,
}


def test_a_broken_character_ends_the_text_and_other_errors_are_raised(tmp_path):
    program("llama-server")
    repo = tiny_model(tmp_path / "repo", "llama", real_tokenizer("llama2"), tied=False)
    convert(tmp_path / "a.gguf", str(repo))
    with serving(tmp_path / "a.gguf", "--threads", "1") as server:
        post = server.post
        server.post = lambda path, json: post(path, json=json | A_LETTER_THEN_A_LONE_BYTE)
        assert complete(server, "The", 3) == "A"
        with pytest.raises(TokmendError, match=r"wrote no text .*context"):
            complete(server, "The " * 5000, 3)


def test_a_file_that_cannot_be_served_is_refused_with_the_servers_reason(tmp_path):
    program("llama-server")
    (path := tmp_path / "a.gguf").write_bytes(b"no model")
    with pytest.raises(TokmendError, match=r"cannot use a.gguf \(.*error"), serving(path):
        pass
