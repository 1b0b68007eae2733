"""`tokmend gguf`, against the real llama-tokenize."""

import json
import re
import shlex
import shutil
import unicodedata

import numpy as np
import pytest

from tests.support.daemon import program
from tests.support.gguf_files import write_gguf
from tests.support.shared import ROOT, real_tokenizer, shared
from tests.support.tiny_models import tiny_tokenizer
from tokmend.llama_cpp.header import read_header
from tokmend.llama_cpp.tokenize import llama_cpp_ids
from tokmend.scripts.target import resolve_target
from tokmend.tokenizer.format.file import read_tokenizer
from tokmend_api.cli import main


@pytest.fixture(scope="module")
def repos(tmp_path_factory):
    """A tiny Qwen tokenizer, repaired in each way."""
    program("llama-tokenize")
    folder = tmp_path_factory.mktemp("repos")
    source, corpus = tiny_tokenizer(folder / "source", "qwen3"), folder / "ne.txt"
    corpus.write_text("\n".join(resolve_target("Devanagari", "ne").sample * 3), "utf-8")
    for mode in ("portable", "scoped", "keep"):
        repair(source, corpus, folder / mode, mode)
    return folder


def repair(source, corpus, out, mode):
    options = ["--corpus", corpus, "--out", out, "--regex", mode, "--tokenizer-only"]
    assert main(["repair", str(source), "Devanagari", *map(str, options)]) == 0


def gguf(capsys, path, repo, *options):
    capsys.readouterr()
    status = main(["gguf", str(path), "--repo", str(repo), *map(str, options)])
    printed = capsys.readouterr()
    return status, printed.out + printed.err


def pre_tokenizer(path):
    return read_header(path).values["tokenizer.ggml.pre"].decode()


def test_portable_qwen3_gives_the_same_ids_on_ntrex(tmp_path, capsys):
    program("llama-tokenize")
    repo, texts = tmp_path / "repo", [shared(f"data/ntrex/{name}.txt") for name in ("nep", "eng")]
    repair(real_tokenizer("qwen3"), shared("data/train/ne.txt.gz"), repo, "portable")
    path, tokenizer = write_gguf(tmp_path / "a.gguf", repo), read_tokenizer(repo / "tokenizer.json")
    text = unicodedata.normalize("NFC", "".join(each.read_text("utf-8") for each in texts))
    (expected,) = tokenizer.encode([text])
    assert len(llama_cpp_ids(path, text)) > 1.4 * len(expected), "as converted, the repair is lost"

    status, printed = gguf(capsys, path, repo, "--corpus", texts[0], "--corpus", texts[1])
    assert status == 0, printed
    assert "Set the pre-tokenizer to qwen35; it was qwen2" in printed
    assert "NFC" in printed
    assert llama_cpp_ids(path, text) == expected


def test_llama2_gets_its_merge_order_back(tmp_path, repos, capsys):
    repo = tmp_path / "repo"
    repair(real_tokenizer("llama2"), repos / "ne.txt", repo, "scoped")
    path, tokenizer = write_gguf(tmp_path / "a.gguf", repo), read_tokenizer(repo / "tokenizer.json")
    text = "A common understanding of these rights and freedoms: प्रत्येक व्यक्तिलाई"
    assert [llama_cpp_ids(path, text)] != tokenizer.encode([text])
    status, printed = gguf(capsys, path, repo)
    assert (status, "Restored the order" in printed) == (0, True), printed
    assert [llama_cpp_ids(path, text)] == tokenizer.encode([text])


def test_the_manuals_command_sets_the_type_once(tmp_path, repos, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/runtimes.md").read_text("utf-8")
    words = shlex.split(re.search("^tokmend (gguf .* --repo \\w+)$", manual, re.MULTILINE)[1])
    path = write_gguf(tmp_path / words[1], shutil.copytree(repos / "portable", tmp_path / words[3]))
    path.chmod(0o640)
    assert main(words) == 0
    assert (pre_tokenizer(path), path.stat().st_mode & 0o777) == ("qwen35", 0o640)
    assert sorted(each.name for each in tmp_path.iterdir()) == sorted(words[1::2])
    again = json.loads(gguf(capsys, path, words[3], "--json")[1])
    assert again["pre_tokenizer_before"] == again["pre_tokenizer"] == "qwen35"
    assert again["tokens"] > again["lines"] > 100


def test_a_split_model_is_mended_through_its_first_file(tmp_path, repos, capsys):
    tensors = {name: np.ones(32, np.float32) for name in "ab"}
    write_gguf(tmp_path / "a.gguf", repos / "portable", tensors=tensors, split_max_tensors=1)
    first, second = sorted(tmp_path.iterdir())
    assert gguf(capsys, first, repos / "portable")[0] == 0
    assert pre_tokenizer(first) == "qwen35"
    status, printed = gguf(capsys, second, repos / "portable")
    assert (status, "first shard" in printed) == (2, True)


def test_a_kept_pattern_needs_no_change(tmp_path, repos, capsys):
    path = write_gguf(tmp_path / "a.gguf", repos / "keep")
    status, printed = gguf(capsys, path, repos / "keep")
    assert (status, pre_tokenizer(path)) == (0, "qwen2")
    assert "needs no change" in printed


@pytest.mark.parametrize(
    ("converted", "repo", "status", "words"),
    [("scoped", "scoped", 1, "--regex keep"), ("keep", "portable", 2, "differs from")],
)
def test_a_refusal_leaves_the_file_alone(tmp_path, repos, capsys, converted, repo, status, words):
    path = write_gguf(tmp_path / "a.gguf", repos / converted)
    content = path.read_bytes()
    found, printed = gguf(capsys, path, repos / repo)
    assert (found, words in printed, path.read_bytes()) == (status, True, content)


def test_other_ids_are_reported_and_leave_the_file_alone(tmp_path, repos, capsys):
    repo = shutil.copytree(repos / "portable", tmp_path / "repo")
    tokenizer = json.loads((repo / "tokenizer.json").read_text("utf-8"))
    del tokenizer["model"]["merges"][-20:]
    path = write_gguf(tmp_path / "a.gguf", repo)
    (repo / "tokenizer.json").write_text(json.dumps(tokenizer), "utf-8")
    status, printed = gguf(capsys, path, repo)
    assert (status, pre_tokenizer(path)) == (1, "qwen2")
    assert "where the repo gives" in printed
    assert not list(tmp_path.glob(".tokmend-*"))


def test_a_file_that_llama_cpp_cannot_load_is_reported(tmp_path, repos, capsys):
    path = write_gguf(tmp_path / "a.gguf", repos / "portable")
    path.write_bytes(path.read_bytes().replace(b"qwen3", b"qwen9", 1))
    status, printed = gguf(capsys, path, repos / "portable")
    assert (status, "qwen9" in printed) == (1, True)


def test_without_llama_cpp_it_says_how_to_get_it(tmp_path, repos, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    status, printed = gguf(capsys, write_gguf(tmp_path / "a.gguf", repos / "keep"), repos / "keep")
    assert (status, "conda-forge" in printed) == (2, True)
