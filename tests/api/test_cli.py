"""The commands that need no daemon."""

import json
import subprocess
import sys

import pytest

from tests.support.repairs import edit_json, made_up_text
from tests.support.tiny_models import tiny_tokenizer
from tokmend_api.cli import COMMANDS, main

REPAIR = ["repair", "source", "deva", "--corpus", "ne.txt", "--tokenizer-only", "--out", "out"]
VERIFY = ["verify", "out", "--base", "source", "--script", "Devanagari"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tiny_tokenizer(tmp_path / "source", "qwen2")
    (tmp_path / "ne.txt").write_text(made_up_text("ne"), encoding="utf-8")
    return tmp_path


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert capsys.readouterr().out.startswith(f"usage: tokmend {command}")


def test_a_tokenizer_only_repair_prints_one_document_and_never_imports_torch():
    program = f"import sys, tokmend_api.cli as c; c.main({[*REPAIR, '--json']}); "
    program += "sys.exit(bool({'torch', 'transformers'} & sys.modules.keys()))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    report = json.loads(done.stdout)["report"]
    assert report["verdict"] == "tokenizer-only"
    assert report["promises"][4]["status"] == "kept"


def test_a_diagnosis_shows_a_word_in_pieces(capsys):
    assert main(["diagnose", "source", "Devanagari", "--corpus", "ne.txt", "--json"]) == 0
    finding = json.loads(capsys.readouterr().out)["findings"][0]
    assert main(["diagnose", "source", "Devanagari", "--corpus", "ne.txt"]) == 0
    assert " | ".join(finding["example"]["pieces"]) in capsys.readouterr().out


def test_compare_shows_that_neither_half_of_the_repair_is_enough(capsys):
    assert main(["compare", "source", "Devanagari", "--corpus", "ne.txt", "--json"]) == 0
    original, pattern, merges, added, full = json.loads(capsys.readouterr().out)["ways"]
    assert original["tokens"] == pattern["tokens"] > merges["tokens"] > 2 * full["tokens"]
    assert added["tokens"] < merges["tokens"]
    assert main(["compare", "source", "Devanagari", "--corpus", "ne.txt"]) == 0
    assert f"{full['tokens']:,}" in capsys.readouterr().out


def test_the_exit_status_tells_done_from_failed_and_from_bad_input(folder, capsys):
    assert (main(REPAIR), main(VERIFY)) == (0, 0)
    assert "The repaired files are in out" in capsys.readouterr().out
    assert main(REPAIR) == 2
    assert capsys.readouterr().err.endswith("give a new or empty one, so nothing is lost\n")
    edit_json(folder / "out/tokenizer.json", lambda data: data["model"]["merges"].pop(0))
    assert main([*VERIFY, "--json"]) == 1
    assert json.loads(capsys.readouterr().out)["promises"][0]["status"] == "broken"
