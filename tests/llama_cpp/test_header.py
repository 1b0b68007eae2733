import gguf
import numpy as np
import pytest

from tests.support.gguf_files import write_gguf
from tests.support.tiny_models import tiny_tokenizer
from tokmend.errors import InputError
from tokmend.llama_cpp.header import read_header

TENSORS = {"a": np.arange(15, dtype=np.float32).reshape(3, 5), "b": np.ones(7, np.float16)}


@pytest.fixture(scope="module")
def repo(tmp_path_factory):
    return tiny_tokenizer(tmp_path_factory.mktemp("repo"), "qwen3")


def contents(path):
    reader = gguf.GGUFReader(path)
    fields = {name: field.contents() for name, field in reader.fields.items()}
    return fields, {tensor.name: tensor.data.tolist() for tensor in reader.tensors}


@pytest.mark.parametrize("alignment", [None, 64])
@pytest.mark.parametrize("name", ["", "qwen35", "x" * 45])
def test_a_copy_differs_in_one_string_for_the_reference_reader(tmp_path, repo, alignment, name):
    old = write_gguf(tmp_path / "old.gguf", repo, tensors=TENSORS, alignment=alignment)
    read_header(old).write_copy(tmp_path / "new.gguf", {"tokenizer.ggml.pre": name})
    fields, tensors = contents(old)
    assert tensors["b"] == [1] * 7
    assert contents(tmp_path / "new.gguf") == (fields | {"tokenizer.ggml.pre": name}, tensors)


def test_a_file_that_is_missing_cut_or_something_else_is_refused(tmp_path, repo):
    whole = write_gguf(tmp_path / "whole.gguf", repo).read_bytes()
    damaged = [whole[:cut] for cut in (0, 3, 30, 100, 2000)]
    damaged += [b"{}" * 50, whole[:24] + b"\xff" * 50, whole[:4] + b"\0\0\0\3" + whole[8:]]
    for number, content in enumerate(damaged):
        (tmp_path / f"{number}.gguf").write_bytes(content)
    for path in (tmp_path, *(tmp_path / f"{number}.gguf" for number in range(len(damaged) + 1))):
        with pytest.raises(InputError) as caught:
            read_header(path)
        assert caught.value.code == "gguf-unreadable"
