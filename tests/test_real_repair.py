"""A real model, from a request to the stand-in Hub and to llama.cpp's server."""

import gzip
import re
import shlex
from dataclasses import replace

import pytest
from huggingface_hub import snapshot_download

import tokmend
from tests.support.daemon import program
from tests.support.logs import requests, write_log
from tests.support.shared import training_text
from tests.support.tiny_models import tiny_model
from tokmend.llama_cpp.server import serving
from tokmend.model.presets import PRESETS
from tokmend_api.cli import main


@pytest.fixture(scope="module")
def real():
    return snapshot_download(
        "distilbert/distilgpt2", allow_patterns=["*.txt", "*.json", "*tensors"]
    )


def test_a_repair_is_pushed_on_its_own_verdict(real, hub, tmp_path, monkeypatch):
    brief = {"held_out_bytes": 3000, "timed_rounds": 1, "sample_tokens": 8, "validation_rows": 2}
    monkeypatch.setitem(PRESETS, "cpu", replace(PRESETS["cpu"], **brief))
    with gzip.open(training_text("th"), "rb") as file:
        (tmp_path / "th.txt").write_bytes(b"".join(file.readlines(400_000)))
    options = {"corpus": tmp_path / "th.txt", "replay": training_text("en"), "new_tokens": 100}
    outcome = tokmend.repair(
        real, "Thai", out=tmp_path / "out", budget_tokens=2000, push="acme/thai", **options
    )
    assert (outcome.verdict, outcome.publication) == ("better", "published"), outcome.evaluated
    assert "model.safetensors" in hub.repos["acme/thai"].files


def test_the_cards_commands_lead_to_a_server_that_bills_what_cost_counts(tmp_path, monkeypatch):
    program("llama-server")
    files = snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["token*"])
    source, out = tiny_model(tmp_path / "source", "llama", files), tmp_path / "out"
    records = requests(200, "ko")
    log = write_log(tmp_path / "log.jsonl", records)
    tokmend.repair(source, "Hangul", corpus=log, out=out, budget_seconds=0, new_tokens=100)
    convert = re.search("tokmend (gguf .*)\nllama-server", (out / "README.md").read_text())[1]
    monkeypatch.chdir(out)
    assert main(shlex.split(convert)) == 0
    assert (tmp_path / "repaired.Modelfile").read_text() == 'FROM "./repaired.gguf"\n'

    asked = [{"messages": each["messages"][:-1], "max_tokens": 1} for each in records[:6]]
    with serving(tmp_path / "repaired.gguf", "--threads", "1") as server:
        counts = [server.post("/v1/messages/count_tokens", json=each).json() for each in asked]
    [bill] = tokmend.cost(out, corpus=write_log(log, records[:6])).models
    assert sum(each["input_tokens"] for each in counts) == bill.input_tokens
