"""Whole jobs in this process, from a request to a folder that stock transformers runs."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from safetensors.torch import load_file, save_file

import tokmend
from tests.support.repairs import edit_json, ids, in_transformers_4, made_up_text, raw
from tests.support.shared import ntrex, training_text
from tests.support.tiny_models import CAUSAL_ARCHITECTURES, ENGLISH, tiny_model, tiny_tokenizer
from tokmend import InputError, TokmendError
from tokmend.model.presets import PRESETS
from tokmend.scripts.target import resolve_target

BERT = "google-bert/bert-base-cased"
TEXTS = [*made_up_text("ne", 3).splitlines(), "गर्\u200dयो, and कि", *ENGLISH]
LOAD_AND_RUN = """
import json, sys, torch, transformers as hf
assert hf.__version__.startswith("4.57")
texts, answers = json.loads(sys.argv[1]), {}
for folder in sys.argv[2:]:
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    model = hf.AutoModelForCausalLM.from_pretrained(folder)
    logits = model(**tokenizer(texts[0], return_tensors="pt")).logits[0, -1]
    answers[folder] = tokenizer(texts)["input_ids"], logits.tolist()
print(json.dumps(answers))
"""


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "nepali.txt"
    path.write_text(made_up_text("ne", 600), encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def repaired(tmp_path_factory, corpus):
    """Each architecture's source, output and report."""
    jobs = {}
    for name in CAUSAL_ARCHITECTURES:
        folder = tmp_path_factory.mktemp(name)
        source, out = tiny_model(folder / "source", name), folder / "out"
        outcome = tokmend.repair(source, "deva", out=out, corpus=corpus, budget_seconds=1)
        jobs[name] = source, out, outcome.report
    return jobs


@pytest.fixture(scope="module")
def in_version_4(repaired):
    folders = [out for _, out, _ in repaired.values()]
    done = in_transformers_4("-c", LOAD_AND_RUN, json.dumps(TEXTS), *folders)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", CAUSAL_ARCHITECTURES)
def test_a_job_keeps_every_promise_and_its_output_generates(repaired, name):
    source, out, report = repaired[name]
    assert [check.status for check in report.promises] == ["kept"] * 7
    checks = tokmend.verify(out, base=source, script="Devanagari")
    assert [check.status for check in checks] == ["kept"] * 7
    assert len(ids(raw(out), TEXTS[0])) < len(ids(raw(source), TEXTS[0])) / 3
    prompt = transformers.AutoTokenizer.from_pretrained(out)(TEXTS[0], return_tensors="pt")
    model = transformers.AutoModelForCausalLM.from_pretrained(out)
    written = model.generate(**prompt, min_new_tokens=4, max_new_tokens=4)
    assert written.shape[1] == prompt["input_ids"].shape[1] + 4


@pytest.mark.parametrize("name", CAUSAL_ARCHITECTURES)
def test_both_versions_of_transformers_give_the_same_ids_and_logits(repaired, in_version_4, name):
    out = repaired[name][1]
    old_ids, old_logits = in_version_4[str(out)]
    new_ids = transformers.AutoTokenizer.from_pretrained(out)(TEXTS)["input_ids"]
    assert old_ids == new_ids == [each.ids for each in raw(out).encode_batch(TEXTS)]
    model = transformers.AutoModelForCausalLM.from_pretrained(out)
    logits = model(torch.tensor(new_ids[:1])).logits[0, -1]
    assert logits.tolist() == pytest.approx(old_logits, abs=1e-4)


def shallow_bert(folder):
    """BERT's own files and tensor names, without the ten upper layers that only add time."""
    files = ["*.json", "vocab.txt", "model.safetensors"]
    cached = Path(snapshot_download(BERT, allow_patterns=files, ignore_patterns=["*/*"]))
    folder.mkdir()
    for name in ("config.json", "tokenizer.json", "tokenizer_config.json", "vocab.txt"):
        shutil.copyfile(cached / name, folder / name)
    edit_json(folder / "config.json", lambda config: config.update(num_hidden_layers=2))
    tensors = load_file(cached / "model.safetensors")
    kept = {name: t for name, t in tensors.items() if not re.search(r"layer\.(?![01]\.)", name)}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})
    return folder


@pytest.mark.parametrize(
    ("model", "kind"), [(BERT, "MaskedLM"), ("google-t5/t5-small", "Seq2SeqLM")]
)
def test_a_real_encoder_learns_to_see_nepali_and_still_runs(tmp_path, monkeypatch, model, kind):
    monkeypatch.setitem(PRESETS, "cpu", replace(PRESETS["cpu"], held_out_bytes=1200))
    model, out = shallow_bert(tmp_path / "bert") if model == BERT else model, tmp_path / "out"
    options = {"corpus": training_text("ne"), "new_tokens": 2000, "budget_seconds": 2}
    tokmend.repair(model, "Devanagari", out=out, **options)
    tokenizer = transformers.AutoTokenizer.from_pretrained(out)
    own = resolve_target("Devanagari")
    letters = own.characters | own.shared | {" "}
    lines = ["".join(c if c in letters else " " for c in line) for line in ntrex("nep")]
    tokens = [token for line in tokenizer(lines)["input_ids"] for token in line]
    assert tokens.count(tokenizer.unk_token_id) < len(tokens) / 1000
    inputs = tokenizer(lines[0], return_tensors="pt")
    network = getattr(transformers, f"AutoModelFor{kind}").from_pretrained(out)
    assert network(**inputs, labels=inputs["input_ids"]).loss.isfinite()


@pytest.mark.parametrize(
    ("change", "code", "hint"),
    [
        ({"script": "Devanagri"}, "unknown-script", "Devanagari"),
        ({"script": "Latin"}, "language-required", "--language"),
        ({"script": "Tamil"}, "corpus-wrong-script", "written in Devanagari"),
        ({"corpus": "empty.txt"}, "corpus-empty", "empty.txt"),
        ({"corpus": "missing.txt"}, "corpus-not-found", "missing.txt"),
        ({"model": "acme/missing"}, "model-not-found", "acme/missing"),
        ({"model": "acme/gated"}, "model-gated", "HF_TOKEN"),
        ({"tokenizer_only": False}, "model-unsupported", "--tokenizer-only"),
        ({"out": "taken"}, "output-not-empty", "new or empty"),
        ({"new_tokens": -1}, "invalid-request", "new_tokens"),
        ({"tokens": 5}, "invalid-request", "new_tokens"),
        ({"push": "strangers/model"}, "push-forbidden", "strangers"),
    ],
)
def test_bad_input_is_named_in_one_line_and_leaves_nothing(
    hub, tmp_path, monkeypatch, corpus, change, code, hint
):
    monkeypatch.chdir(tmp_path)
    hub.add_model("acme/gated", tiny_tokenizer("source", "qwen3"), gated="manual")
    (tmp_path / "empty.txt").write_text("\n\n")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken/notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    request = {"model": "source", "script": "Deva", "corpus": corpus, "out": "out"}
    with pytest.raises(InputError) as refusal:
        tokmend.repair(**request | {"tokenizer_only": True} | change)
    assert refusal.value.code == code
    assert hint in str(refusal.value)
    assert "\n" not in str(refusal.value)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_pushed_model_loads_back_from_the_hub(hub, tmp_path, corpus):
    hub.add_model("acme/tiny", tiny_model(tmp_path / "source", "qwen2"))
    options = {"corpus": corpus, "budget_seconds": 0.5, "force_push": True}
    outcome = tokmend.repair("acme/tiny", "Deva", out=tmp_path / "out", push="acme/ne", **options)
    assert (outcome.publication, len(hub.commits)) == ("published", 1)
    assert hub.repos["acme/ne"].private
    tokenizer = transformers.AutoTokenizer.from_pretrained("acme/ne")
    assert tokenizer(TEXTS[0])["input_ids"] == ids(raw(tmp_path / "out"), TEXTS[0])
    model = transformers.AutoModelForCausalLM.from_pretrained("acme/ne")
    assert model.config.vocab_size >= len(tokenizer)


def test_a_push_that_fails_leaves_the_finished_files(hub, tmp_path, corpus):
    source = tiny_tokenizer(tmp_path / "source", "qwen3")
    hub.fail(500, "/commit/", times=100)
    with pytest.raises(TokmendError, match="the repaired files are in"):
        tokmend.repair(
            source, "Deva", out=tmp_path / "out", corpus=corpus, tokenizer_only=True, push="acme/ne"
        )
    assert (tmp_path / "out/README.md").exists()


def test_a_request_with_no_corpus_learns_from_the_lexicon(tmp_path, monkeypatch):
    monkeypatch.setattr("tokmend.corpus.prepare.fineweb2", lambda *_, **__: None)
    source = tiny_tokenizer(tmp_path / "source", "qwen3")
    report = tokmend.repair(source, "Sinhala", out=tmp_path / "out", tokenizer_only=True).report
    assert report.diagnosis.text.kind == "lexicon"
    assert report.rebuild.target.after < report.rebuild.target.before / 4
    assert "lexicon" in (tmp_path / "out/README.md").read_text("utf-8")
    with pytest.raises(InputError, match="--corpus"):
        tokmend.repair(source, "Thaana", out=tmp_path / "other", tokenizer_only=True)


def test_the_vocabulary_follows_a_small_budget_unless_its_size_is_given(tmp_path, corpus):
    source = tiny_model(tmp_path / "source", "qwen3")
    options = {"corpus": corpus, "replay": corpus, "mode": "read", "budget_seconds": 0}
    report = tokmend.repair(source, "deva", out=tmp_path / "out", **options).report
    taught, listed = report.initialization.distillation, raw(tmp_path / "out").get_vocab_size()
    assert taught.tokens_offered > report.rebuild.new_tokens == 100
    assert listed == report.rebuild.vocabulary_after
    assert [check.status for check in report.promises] == ["kept"] * 7
    asked = tokmend.repair(source, "deva", out=tmp_path / "asked", new_tokens=150, **options)
    assert asked.report.rebuild.new_tokens == 150
