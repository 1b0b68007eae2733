"""A finished repair is carried to siblings and adapters, and measured on a user's own text."""

import json
import os
import shutil

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tokmend
from tests.support.repairs import (
    FAMILIES,
    edit_json,
    ids,
    made_up_text,
    raw,
    small_tokenizer,
    words_of,
)
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend import InputError
from tokmend.publish.outgoing import outgoing_files
from tokmend.report.tokenizer import NewTokens
from tokmend.request import JobOptions
from tokmend.scripts.target import resolve_target
from tokmend.tokenizer.format.file import added_token, read_tokenizer
from tokmend.tokenizer.repair.learn import learn
from tokmend.tokenizer.repair.plan import apply_plan
from tokmend.tokenizer.repair.recover import recover_plan
from tokmend_api.cli import main

LINE = made_up_text("ne", 1).strip()
LAYER, EMBEDDING = "model.layers.0.mlp.up_proj.weight", "model.embed_tokens.weight"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """This has an original, its repair, and the text that it was made from."""
    folder = tmp_path_factory.mktemp("apply")
    (folder / "ne.txt").write_text(made_up_text("ne", 600), encoding="utf-8")
    (folder / "en.txt").write_text("\n".join(ENGLISH), encoding="utf-8")
    base = tiny_model(folder / "base", "qwen3")
    edit_json(base / "tokenizer_config.json", lambda config: config.pop("chat_template", None))
    options = texts(folder) | {"new_tokens": 60, "budget_tokens": 3000}
    tokmend.repair(base, language="ne", out=folder / "repair", **options)
    return folder


def texts(folder):
    return {"corpus": folder / "ne.txt", "replay": folder / "en.txt"}


def apply(folder, to, out, **options):
    options = texts(folder) | {"base": folder / "base"} | options
    return tokmend.apply(folder / "repair", to=to, out=out, **options).report


def weights(model):
    return load_file(model / "model.safetensors")


def modes(model):
    return {path.stat().st_mode & 0o777 for path in model.iterdir()}


def fine_tune(base, out):
    """Every weight moves a little, and one special token is added, as in a chat model."""
    shutil.copytree(base, out)
    dice, tensors = torch.Generator().manual_seed(0), weights(base)
    tensors[EMBEDDING] = torch.cat([tensors[EMBEDDING], tensors[EMBEDDING][:1]])
    moved = {name: t + 0.002 * torch.randn(t.shape, generator=dice) for name, t in tensors.items()}
    save_file(moved, out / "model.safetensors", {"format": "pt"})
    size = raw(base).get_vocab_size()
    think = added_token("<think>", size, special=True)
    edit_json(out / "tokenizer.json", lambda file: file["added_tokens"].append(think))
    edit_json(out / "config.json", lambda config: config.update(vocab_size=size + 1))
    edit_json(out / "generation_config.json", lambda config: config.update(max_new_tokens=77))
    return out


def test_a_sibling_gets_the_repairs_changes_and_keeps_its_own(folder, tmp_path):
    base, repair, out = folder / "base", folder / "repair", tmp_path / "out"
    sibling, size = fine_tune(base, tmp_path / "sibling"), raw(base).get_vocab_size()
    report = apply(folder, sibling, out)
    assert [check.status for check in report.promises] == ["kept"] * 7
    assert report.calibration is None and report.evaluation.losses
    assert ids(raw(out), "<think>") == [size]
    assert ids(raw(out), LINE) == [each + (each >= size) for each in ids(raw(repair), LINE)]
    assert json.loads((out / "generation_config.json").read_bytes())["max_new_tokens"] == 77

    before, repaired, own, after = map(weights, (base, repair, sibling, out))
    torch.testing.assert_close(after[LAYER], own[LAYER] + repaired[LAYER] - before[LAYER])
    assert after[EMBEDDING][size].equal(own[EMBEDDING][size])
    token = NewTokens.read(repair / "new_tokens.json").tokens[-1]
    drift = (own[EMBEDDING][:size] - before[EMBEDDING])[[*token.old_ids]].mean(0)
    torch.testing.assert_close(
        after[EMBEDDING][token.id + 1], repaired[EMBEDDING][token.id] + drift
    )
    card = (out / "README.md").read_text("utf-8")
    assert "--apply repair" in card and "No training step" not in card and str(folder) not in card


@pytest.mark.parametrize(("umask", "mode"), [(0o022, 0o644), (0o027, 0o640), (0o077, 0o600)])
def test_the_weights_can_be_read_by_whoever_can_read_the_rest(folder, tmp_path, umask, mode):
    before = os.umask(umask)
    try:
        apply(folder, folder / "base", tmp_path / "out")
    finally:
        os.umask(before)
    assert modes(tmp_path / "out") == {mode}
    assert modes(folder / "repair") == {0o666 & ~before}


def test_a_budget_tops_a_repair_up(folder, tmp_path):
    report = apply(folder, folder / "base", tmp_path / "out", budget_tokens=4000)
    first = json.loads((folder / "repair/report.json").read_bytes())["evaluation"]["losses"][0]
    assert report.calibration.steps and report.evaluation.losses[0].after < first["after"]
    assert ids(raw(tmp_path / "out"), LINE) == ids(raw(folder / "repair"), LINE)


def test_an_adapter_is_loaded_on_the_repair_by_stock_peft(folder, tmp_path):
    config = peft.LoraConfig(
        task_type="CAUSAL_LM",
        target_modules=["up_proj", "embed_tokens"],
        modules_to_save=["lm_head"],
        init_lora_weights=False,
    )
    model = transformers.AutoModelForCausalLM.from_pretrained(folder / "base")
    peft.get_peft_model(model, config).save_pretrained(tmp_path / "adapter")
    report = apply(folder, tmp_path / "adapter", out := tmp_path / "out")
    assert report.adapter and not (out / "model.safetensors").exists()
    assert len(modes(out)) == 1
    assert "tokmend verify repaired" not in (out / "README.md").read_text("utf-8")
    (scratch := tmp_path / "scratch").mkdir()
    pushed = json.loads(outgoing_files(out, scratch)["adapter_config.json"].read_bytes())
    assert pushed["base_model_name_or_path"] == "repair"

    loaded = peft.AutoPeftModelForCausalLM.from_pretrained(out)
    plain = transformers.AutoModelForCausalLM.from_pretrained(folder / "repair")
    prompt = transformers.AutoTokenizer.from_pretrained(out)(LINE, return_tensors="pt")
    assert prompt["input_ids"][0].tolist() == ids(raw(folder / "repair"), LINE)
    assert not loaded(**prompt).logits.allclose(plain(**prompt).logits, atol=1e-2)
    head = loaded.get_output_embeddings().weight
    torch.testing.assert_close(head[prompt["input_ids"]], plain.lm_head.weight[prompt["input_ids"]])


def test_a_model_that_is_no_sibling_is_refused(folder, tmp_path):
    stranger = tiny_model(tmp_path / "stranger", "qwen3", seed=1)
    for to, options, code, hint in (
        (stranger, {}, "not-a-sibling", "unrelated"),
        (tiny_model(tmp_path / "llama", "llama"), {}, "not-a-sibling", "another vocabulary"),
        (folder / "base", {"base": stranger}, "wrong-base", "--base"),
        (folder / "base", {"base": None}, "base-required", "--base"),
    ):
        with pytest.raises(InputError, match=hint) as refusal:
            apply(folder, to, tmp_path / "out", **options)
        assert refusal.value.code == code and not (tmp_path / "out").exists()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_plan_is_read_back_from_a_repaired_tokenizer(folder, tmp_path, family):
    base = read_tokenizer(small_tokenizer(tmp_path, family) / "tokenizer.json")
    plan = learn(base, resolve_target("Deva"), words_of(folder / "ne.txt"), JobOptions()).plan
    repaired = apply_plan(base, plan, plan.additions[:300])
    recovered = recover_plan(base, repaired, (), NewTokens(total_count=0, tokens=()))
    assert apply_plan(base, recovered, recovered.additions).data == repaired.data


def test_evaluate_gives_the_jobs_own_figures_side_by_side(folder, capsys):
    models = [str(folder / name) for name in ("repair", "base")]
    flags = [f"--{name}={path}" for name, path in (texts(folder) | {"base": models[1]}).items()]
    assert main(["evaluate", *models, *flags, "--json"]) == 3
    repair, base = json.loads(capsys.readouterr().out)["models"]
    job = json.loads((folder / "repair/report.json").read_bytes())
    assert repair["tokens"] == job["rebuild"]["target"]
    own, jobs = (
        [each["after"] for each in result["evaluation"]["losses"]] for result in (repair, job)
    )
    assert own == pytest.approx(jobs)
    assert all(loss["after"] == loss["before"] for loss in base["evaluation"]["losses"])
    assert base["evaluation"]["verdict"] == "unmeasured"  # A random model is no baseline.


def test_evaluate_reads_all_of_a_small_new_file_and_gives_each_source_a_row(folder, tmp_path):
    (new := tmp_path / "new.txt").write_text(text := made_up_text("hi", 20), encoding="utf-8")
    options = texts(folder) | {"base": folder / "base", "corpus": [folder / "ne.txt", new]}
    [result] = tokmend.evaluate(folder / "repair", **options)
    learned, unseen = result.corpora
    counts = [
        read_tokenizer(folder / name / "tokenizer.json").count(text.splitlines())
        for name in ("base", "repair")
    ]
    assert [unseen.before, unseen.after] == counts
    assert learned.held_out_bytes < (folder / "ne.txt").stat().st_size / 10
    losses = result.evaluation.corpus_losses
    assert [(loss.source, loss.bytes) for loss in losses] == [
        (row.source, row.held_out_bytes) for row in result.corpora
    ]


def test_a_resumed_repair_starts_as_it_ended_and_then_improves(folder, tmp_path):
    def resume(name, tokens):
        options = texts(folder) | {"resume": folder / "repair", "budget_tokens": tokens}
        return tokmend.repair(folder / "base", out=tmp_path / name, **options).report

    same, further = resume("same", 0), resume("further", 4000)
    torch.testing.assert_close(weights(tmp_path / "same"), weights(folder / "repair"))
    assert ids(raw(tmp_path / "further"), LINE) == ids(raw(folder / "repair"), LINE)
    assert further.evaluation.losses[0].after < same.evaluation.losses[0].after
    assert str(folder) not in (tmp_path / "further" / "README.md").read_text(encoding="utf-8")


def test_a_repair_is_not_resumed_on_another_model(folder, tmp_path):
    other = tiny_model(tmp_path / "other", "qwen3", seed=1)
    with pytest.raises(InputError, match="was not made from this model"):
        tokmend.repair(other, out=tmp_path / "out", resume=folder / "repair", **texts(folder))
