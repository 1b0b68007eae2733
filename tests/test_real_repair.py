"""A real model, from a request to the stand-in Hub and to llama.cpp's server."""

import gzip
import json
import re
import shlex
from dataclasses import replace

import pytest
from huggingface_hub import snapshot_download

import tokmend
from tests.support.daemon import program
from tests.support.logs import SYSTEM, TOOLS, requests, write_log
from tests.support.shared import real_tokenizer, training_text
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
    log = write_log(tmp_path / "log.jsonl", requests(200, "ko"))
    tokmend.repair(source, "Hangul", corpus=log, out=out, budget_seconds=0, new_tokens=100)
    convert = re.search("tokmend (gguf .*)\nllama-server", (out / "README.md").read_text())[1]
    # SmolLM2's own template leaves tools out.
    qwen = json.loads((real_tokenizer("qwen3") / "tokenizer_config.json").read_bytes())
    (out / "chat_template.jinja").write_text(qwen["chat_template"])
    monkeypatch.chdir(out)
    assert main(shlex.split(convert)) == 0
    assert (tmp_path / "repaired.Modelfile").read_text().startswith('FROM "./repaired.gguf"\nTEMP')

    call = {"id": "a", "type": "function", "function": {"name": "pay", "arguments": '{"sum":3}'}}
    turns = [
        SYSTEM,
        {"role": "user", "content": "3원을 보내 주세요."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": '{"ok": true}'},
        {"role": "assistant", "content": "보냈습니다."},
        {"role": "user", "content": "고맙습니다."},
    ]
    asked = [{"messages": turns[:2]}, *({"messages": turns[:n], "tools": TOOLS} for n in (2, 4, 6))]
    says_yes = {"max_tokens": 1, "logit_bias": [["yes", 100]]}
    with serving(tmp_path / "repaired.gguf", "--threads", "1") as server:
        sent = [server.post("/v1/chat/completions", json=each | says_yes) for each in asked]
    said = [each.raise_for_status().json() for each in sent]
    logged = [{"request": a, "response": b} for a, b in zip(asked, said, strict=True)]
    [bill] = tokmend.cost(out, corpus=write_log(log, logged)).models
    assert bill.input_tokens == sum(each["usage"]["prompt_tokens"] for each in said)
    assert bill.output_tokens == sum(each["usage"]["completion_tokens"] for each in said)
