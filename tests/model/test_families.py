"""Whole repairs of other families than the usual ones, checked with the libraries users have."""

import json
import random

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import tokmend
from benchmarks.families.build import KINDS, build
from benchmarks.families.sweep import try_family
from tests.support.devices import in_cpu_batches
from tests.support.repairs import edit_json, made_up_text
from tests.support.repos import write_files
from tests.support.tiny_models import ENGLISH, HIDDEN_SIZE, tiny_model
from tokmend.errors import InputError, TokmendError
from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.rehearsal import rehearse
from tokmend.model.checkpoint.save import save_checkpoint
from tokmend.model.checkpoint.stored import StoredCheckpoint
from tokmend.model.checkpoint.verify import header_faults
from tokmend.model.device import best_device
from tokmend.report.tokenizer import NewToken

TOKENS = [NewToken(id=500, text="क", kind="new", count=1, old_ids=(40, 41, 42))]
DRAWN = [(kind, random.Random(1).choice(sorted(types))) for kind, types in KINDS.items()]


def grown(source, out):
    model = LanguageModel.load(source, best_device())
    growth = Growth.plan(model.rows, 501, TOKENS)
    grow(model, growth, untie=True)
    model.head.weight[500] += 1
    save_checkpoint(model, growth, (), out)
    return StoredCheckpoint.read(source), StoredCheckpoint.read(out)


@pytest.fixture(scope="module")
def rebuilds(tmp_path_factory):
    return tmp_path_factory.mktemp("rebuilds")


@pytest.mark.parametrize(("kind", "model_type"), DRAWN)
def test_a_seeded_handful_ends_repaired_or_refused(tmp_path, rebuilds, kind, model_type):
    result = try_family(kind, model_type, tmp_path, rebuilds)
    assert result.status in ("repaired", "refused"), result.detail


@pytest.mark.parametrize(
    ("kind", "model_type"), [("masked", "mobilebert"), ("causal", "prophetnet")]
)
def test_a_head_that_is_not_called_once_for_each_position_is_refused(tmp_path, kind, model_type):
    build(kind, model_type, tmp_path)
    with pytest.raises(InputError, match="no single linear head"):
        LanguageModel.load(tmp_path, best_device())


def test_gemma3_keeps_its_tower_its_tie_and_its_processor(tmp_path, rebuilds):
    processor = {"preprocessor_config.json": '{"size": 8}', "processor_config.json": "{}"}
    write_files(tmp_path / "source", processor)
    assert try_family("image-text", "gemma3", tmp_path, rebuilds).status == "repaired"
    source, out = (StoredCheckpoint.read(tmp_path / name) for name in ("source", "out"))
    changed = [name for name in source.tensors if not source.tensor(name).equal(out.tensor(name))]
    assert changed == ["language_model.model.embed_tokens.weight"]
    assert out.tensors.keys() == source.tensors.keys()
    assert {name: (out.folder / name).read_text() for name in processor} == processor


@pytest.mark.parametrize(
    ("kind", "model_type", "head"),
    [
        ("causal", "gpt_neox", "embed_out.weight"),
        ("image-text", "llava", "language_model.lm_head.weight"),
        ("causal", "cohere", None),
    ],
)
def test_a_new_head_has_its_familys_name_unless_runtimes_ignore_it(
    tmp_path, kind, model_type, head
):
    build(kind, model_type, tmp_path / "source", tie_word_embeddings=True)
    source, out = grown(tmp_path / "source", tmp_path / "out")
    assert out.tensors.keys() - {head} == source.tensors.keys()
    assert (head in out.tensors) == (not out.config["tie_word_embeddings"]) == bool(head)


def test_every_copy_of_the_size_grows_and_the_promise_notices_one_that_did_not(tmp_path):
    build("image-text", "llava", tmp_path / "source")
    rows = StoredCheckpoint.read(tmp_path / "source").rows
    edit_json(tmp_path / "source" / "config.json", lambda config: config.update(vocab_size=rows))
    source, out = grown(tmp_path / "source", tmp_path / "out")
    assert out.config["vocab_size"] == out.config["text_config"]["vocab_size"] == 512
    assert not list(header_faults(out, source, 501))
    out.config["vocab_size"] = rows
    out.tensors.update({f"new.{n}": out.tensors.pop(n) for n in list(out.tensors)[:2]})
    stale, renamed, *_ = header_faults(out, source, 501)
    assert "vocab_size in config.json is still" in stale and "not a name of" in renamed


@pytest.mark.parametrize("tied", [True, False])
def test_a_prediction_layers_copies_stay_equal_to_the_main_matrices(tmp_path, tied):
    file = tiny_model(tmp_path / "source", "llama", tied=tied) / "model.safetensors"
    tensors = {name: tensor.clone() for name, tensor in load_file(file).items()}
    embedding = tensors["model.embed_tokens.weight"]
    tensors["model.layers.2.embed_tokens.weight"] = embedding.clone()
    tensors["model.layers.2.shared_head.weight"] = tensors.get("lm_head.weight", embedding).clone()
    save_file(tensors, file, metadata={"format": "pt"})
    stored = grown(tmp_path / "source", tmp_path / "out")[1].tensor
    assert stored("model.layers.2.shared_head.weight").equal(stored("lm_head.weight"))
    assert stored("model.layers.2.embed_tokens.weight").equal(stored("model.embed_tokens.weight"))
    assert not stored("lm_head.weight").equal(stored("model.embed_tokens.weight"))


def test_an_unknown_family_that_reads_ids_by_position_is_refused(tmp_path, monkeypatch):
    source = tiny_model(tmp_path / "source", "llama")
    rehearse(source, TOKENS, tmp_path)

    def embed(self, ids):
        return torch.where(ids[..., None] < 450, self.weight[ids], 1.0)

    monkeypatch.setattr(torch.nn.Embedding, "forward", embed)
    with pytest.raises(InputError, match="depends on its position"):
        rehearse(source, TOKENS, tmp_path)


def test_a_driver_that_is_too_old_is_one_clear_error(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old (found version 11040).")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)
    with pytest.raises(TokmendError, match=r"too old.*update the NVIDIA driver"):
        best_device()


def test_cudnn_attention_is_off_on_a_gpu(monkeypatch, request):
    request.addfinalizer(lambda: torch.backends.cuda.enable_cudnn_sdp(True))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: torch.zeros(1))
    assert best_device().type == "cuda" and not torch.backends.cuda.cudnn_sdp_enabled()


@in_cpu_batches
def test_a_sentence_transformer_learns_to_give_its_old_embeddings(tmp_path):
    from sentence_transformers import SentenceTransformer

    source, out = tiny_model(tmp_path / "source", "llama"), tmp_path / "out"
    transformers.AutoModel.from_pretrained(source).save_pretrained(source)
    names = {"": "Transformer", "1_Pooling": "Pooling", "2_Dense": "Dense"}
    modules = [
        {"idx": at, "name": str(at), "path": path, "type": f"sentence_transformers.models.{name}"}
        for at, (path, name) in enumerate(names.items())
    ]
    configs = {
        "modules.json": modules,
        "1_Pooling/config.json": {"word_embedding_dimension": HIDDEN_SIZE},
        "2_Dense/config.json": {"in_features": HIDDEN_SIZE, "out_features": 16, "bias": False},
    }
    write_files(source, {name: json.dumps(value) for name, value in configs.items()})
    save_file({"linear.weight": torch.eye(16, HIDDEN_SIZE)}, source / "2_Dense/model.safetensors")
    edit_json(source / "tokenizer_config.json", lambda s: s.update(pad_token="<|end_of_text|>"))
    (corpus := tmp_path / "ne.txt").write_text(made_up_text("ne", 1200), "utf-8")
    (english := tmp_path / "en.txt").write_text("\n".join(ENGLISH[:6]), "utf-8")
    options = {"corpus": corpus, "replay": english, "new_tokens": 20, "budget_tokens": 15_000}
    report = tokmend.repair(source, "Devanagari", out=out, **options).report

    old, new = (SentenceTransformer(str(folder)) for folder in (source, out))
    assert (old.encode(list(ENGLISH)) == new.encode(list(ENGLISH))).all()
    unseen = made_up_text("ne", 1230).splitlines()[-30:]
    cosine = old.similarity_pairwise(old.encode(unseen), new.encode(unseen)).mean()
    target, other = report.evaluation.embeddings
    assert target.cosine == pytest.approx(float(cosine), abs=0.02) and target.identical == 0
    assert other.identical == 1 and not report.evaluation.losses
    first, last = (report.calibration.losses[at][1] for at in (0, -1))
    assert last < first
    assert "Mean cosine" in (out / "README.md").read_text("utf-8")
    assert {check.status for check in tokmend.verify(out, base=source)} == {"kept"}
    [assessment] = tokmend.evaluate(out, base=source, corpus=corpus, replay=english)
    assert assessment.evaluation.embeddings[0].cosine == pytest.approx(target.cosine, abs=0.02)
