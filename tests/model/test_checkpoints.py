"""Where growing a checkpoint goes wrong: padding, tying, other tensors, shards and families."""

import math

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from tests.support.devices import in_float32
from tests.support.model_jobs import WORDS, Stages, model_inputs, tiny_stages
from tests.support.tiny_models import ENGLISH, HIDDEN_SIZE, tiny_model
from tokmend.errors import InputError
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.rehearsal import rehearse
from tokmend.model.checkpoint.stored import StoredCheckpoint
from tokmend.model.checkpoint.verify import check_weights
from tokmend.model.config import TrainConfig
from tokmend.model.device import best_device

EMBEDDING = "model.embed_tokens.weight"


@pytest.fixture(autouse=True)
def untying_always_pays(monkeypatch):
    """What it gains on a random model is chance."""
    monkeypatch.setattr("tokmend.model.init.tying._GAIN_PER_GROWTH", -math.inf)


def load(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)


def edit_weights(folder, edit):
    tensors = {n: t.clone() for n, t in load_file(folder / "model.safetensors").items()}
    edit(tensors)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def with_architecture(folder, model_type, **fields):
    """A llama tokenizer beside another kind of model."""
    llama = load(tiny_model(folder, "llama")).config
    shared = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers")
    fields |= {name: getattr(llama, name) for name in (*shared, "bos_token_id", "eos_token_id")}
    config = transformers.AutoConfig.for_model(model_type, num_attention_heads=2, **fields)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    return folder


@pytest.mark.parametrize("tied", [True, False])
def test_a_model_loaded_beside_another_shares_only_the_weights_that_are_equal(tmp_path, tied):
    old, new = (tiny_model(tmp_path / name, "llama", tied=tied) for name in ("old", "new"))
    changed = {EMBEDDING, "model.layers.1.mlp.up_proj.weight"}
    edit_weights(new, lambda tensors: [tensors[name][-1, -1].add_(1) for name in changed])
    original, alone = (LanguageModel.load(folder, best_device()) for folder in (old, new))
    repaired = LanguageModel.load(new, best_device(), beside=original)
    theirs, ours, wanted = (dict(m.module.named_parameters()) for m in (original, repaired, alone))
    assert {name for name in ours if ours[name].data_ptr() != theirs[name].data_ptr()} == changed
    assert all(ours[name].equal(weight) for name, weight in wanted.items())
    assert repaired.tied == tied


def test_padding_rows_are_put_to_use_and_the_rest_get_no_likelier(tmp_path):
    stages = tiny_stages(tmp_path, "qwen3", {"padding_rows": 40}, budget_seconds=0)
    old, new = load(stages.inputs.source), load(stages.finish())
    before, after = (model.get_input_embeddings().weight for model in (old, new))
    used = [token.id for token in stages.inputs.new_tokens.tokens]
    assert before.shape == after.shape
    assert (before != after).any(1).nonzero()[:, 0].tolist() == used
    tokenizer = transformers.AutoTokenizer.from_pretrained(stages.checkpoint)
    ids = tokenizer(ENGLISH[0], return_tensors="pt").input_ids
    was, now = (model(ids).logits for model in (old, new))
    others = [index for index in range(len(before)) if index not in used]
    assert len(before) - max(used) - 1 == 40 - len(WORDS)
    assert torch.equal(was[..., others], now[..., others])


@pytest.mark.parametrize(
    ("architecture", "rows", "tied"),
    [("llama", "fitted", False), ("llama", "mean", True), ("gpt2", "fitted", True)],
)
def test_the_config_tells_the_truth_about_tying(tmp_path, architecture, rows, tied):
    stages = tiny_stages(tmp_path, architecture, config=TrainConfig(rows=rows))
    model = load(stages.finish())
    embedding, head = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    assert model.config.tie_word_embeddings == torch.equal(embedding, head) == tied
    assert (stages.initialization.tied_before, stages.initialization.tied_after) == (True, tied)
    assert stages.initialization.parameters_after == model.num_parameters()
    assert stages.evaluate()[1].status == "kept"


def test_a_head_stays_tied_where_untying_gains_too_little(tmp_path, monkeypatch):
    monkeypatch.setattr("tokmend.model.init.tying._GAIN_PER_GROWTH", 10)
    rows = tiny_stages(tmp_path, budget_seconds=0).initialize()
    assert rows.tied_after and rows.untying_gain is not None


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_training_in_bf16_leaves_the_digits_of_a_finer_source(tmp_path, bf16, dtype):
    stages = tiny_stages(tmp_path, "qwen3", {"dtype": dtype})
    old = load_file(stages.inputs.source / "model.safetensors")[EMBEDDING]
    new = load_file(stages.finish() / "model.safetensors")
    ascii_rows = slice(32, 90)
    assert not torch.equal(old, old.bfloat16().to(old.dtype))
    assert torch.equal(new[EMBEDDING][ascii_rows], old[ascii_rows])
    assert torch.equal(new["lm_head.weight"][ascii_rows], old[ascii_rows])


def test_weights_that_differ_after_a_reload_break_the_promise(tmp_path):
    stages = tiny_stages(tmp_path, budget_seconds=0)
    edit_weights(stages.finish(), lambda tensors: tensors["lm_head.weight"].mul_(1.1))
    assert stages.evaluate()[1].detail == "the logits changed in a reload"


@pytest.mark.parametrize("name", ["lm_head.weight", "model.layers.0.mlp.up_proj.weight"])
@in_float32
def test_verify_compares_the_files_with_the_model_that_was_trained(tmp_path, name):
    stages = tiny_stages(tmp_path, budget_seconds=0)
    finished, trained = stages.finish(), stages.evaluate()[0].logits
    assert check_weights(finished, stages.inputs.source, trained).status == "kept"
    edit_weights(finished, lambda tensors: tensors[name][:3].neg_())
    assert "logits differ" in check_weights(finished, stages.inputs.source, trained).detail
    assert "not compared" in check_weights(finished, stages.inputs.source, None).detail


def test_verify_finds_damage_that_the_rounding_of_bf16_hides(tmp_path, bf16):
    stages = tiny_stages(tmp_path, budget_seconds=0)
    finished, trained = stages.finish(), stages.evaluate()[0].logits
    edit_weights(finished, lambda tensors: None)
    assert check_weights(finished, stages.inputs.source, trained).status == "kept"
    edit_weights(finished, lambda tensors: tensors[EMBEDDING][5].mul_(1.05))
    assert "weights differ" in check_weights(finished, stages.inputs.source, trained).detail


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        (lambda tensors: tensors.update({EMBEDDING: tensors[EMBEDDING][:100]}), "shrank"),
        (lambda tensors: tensors.update({EMBEDDING: tensors[EMBEDDING].half()}), "is now F16"),
        (lambda tensors: tensors[EMBEDDING].fill_(torch.nan), "not finite"),
    ],
)
def test_a_damaged_output_breaks_the_promise(tmp_path, edit, fault):
    stages = tiny_stages(tmp_path, budget_seconds=0)
    edit_weights(stages.finish(), edit)
    assert fault in check_weights(stages.checkpoint, stages.inputs.source, None).detail


def test_an_output_bias_and_a_tensor_for_another_runtime_grow_too(tmp_path):
    source = with_architecture(tmp_path / "source", "phi")
    rows = StoredCheckpoint.read(source).config["vocab_size"]
    edit_weights(source, lambda t: t.update({"draft.weight": torch.ones(rows, HIDDEN_SIZE)}))
    stages = Stages(model_inputs(tmp_path, source), tmp_path)
    stored = StoredCheckpoint.read(stages.finish())
    sizes = {stored.tensors[n].shape[0] for n in (EMBEDDING, "lm_head.bias", "draft.weight")}
    assert sizes == {stored.config["vocab_size"]} != {rows}
    assert stages.evaluate()[1].status == "kept"


def test_a_second_vocabulary_size_is_refused_before_training(tmp_path):
    sizes = {"head_dim": 16, "global_head_dim": 16, "hidden_size_per_layer_input": 8}
    source = with_architecture(
        tmp_path / "source",
        "gemma4_text",
        num_key_value_heads=1,
        vocab_size_per_layer_input=406,
        **sizes,
    )
    with pytest.raises(InputError, match=r"fails on a new id.*second embedding, of only 406"):
        rehearse(source, model_inputs(tmp_path, source).new_tokens.tokens, tmp_path)


@pytest.mark.parametrize(
    ("model_type", "fields"),
    [
        ("gemma2", {"head_dim": 16, "num_key_value_heads": 1, "final_logit_softcapping": 3.0}),
        ("granite", {"logits_scaling": 4.0, "embedding_multiplier": 3.0}),
    ],
)
@in_float32
def test_training_sees_the_logits_of_a_model_that_scales_or_caps_them(tmp_path, model_type, fields):
    source = with_architecture(tmp_path / "source", model_type, **fields)
    stages = Stages(model_inputs(tmp_path, source), tmp_path)
    stages.initialize()
    trained = stages.train(5)
    dataset = stages.trainer().dataset
    batch = dataset.objective.collate(dataset.validation_rows())
    logits = trained.objective.model.logits(batch.inputs).flatten(0, 1)
    merged = torch.nn.functional.cross_entropy(logits, batch.labels.flatten())
    assert trained.state.kept_step > 0
    assert float(merged) == pytest.approx(trained.state.kept_loss, rel=1e-4)


def test_a_sharded_bf16_checkpoint_stays_so_and_untouched_shards_are_copied(tmp_path):
    stages = tiny_stages(
        tmp_path, "qwen3", {"dtype": "bfloat16", "sharded": True}, budget_seconds=0
    )
    source, stored = (
        StoredCheckpoint.read(stages.inputs.source),
        StoredCheckpoint.read(stages.finish()),
    )
    assert {tensor.dtype for tensor in stored.tensors.values()} == {"BF16"}
    rewritten = [
        file
        for file in source.files
        if (source.folder / file).read_bytes() != (stored.folder / file).read_bytes()
    ]
    assert len(source.files) > 1
    assert rewritten == [source.tensors[EMBEDDING].file]
    assert stages.evaluate()[1].status == "kept"
    source.folder.rename(tmp_path / "gone")
    assert load(stored.folder).config.vocab_size == stored.config["vocab_size"]


def test_models_that_share_a_tokenizer_end_with_equal_row_counts(tmp_path):
    sources = [
        tiny_model(tmp_path / str(padding) / "source", "qwen3", padding_rows=padding, seed=padding)
        for padding in (0, 5, 300)
    ]
    most = max(StoredCheckpoint.read(source).config["vocab_size"] for source in sources)
    for source in sources:
        inputs = model_inputs(source.parent, source, min_rows=most, budget_seconds=0)
        assert load(Stages(inputs, source.parent).finish()).lm_head.out_features == most


def test_a_stored_repair_whose_names_all_gained_the_models_prefix_still_verifies(tmp_path):
    def strip_prefix(tensors):
        for name in list(tensors):
            tensors[name.removeprefix("transformer.")] = tensors.pop(name)

    source, repair = (tiny_model(tmp_path / name, "gpt2") for name in ("source", "repair"))
    edit_weights(source, strip_prefix)
    assert check_weights(repair, source, None).status == "kept"
