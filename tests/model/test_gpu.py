"""What can be checked of an 8B model on a GPU, without one."""

from dataclasses import replace

import pytest
import torch
import transformers

from benchmarks.gpu import LLAMA_8B, Steps, pretending, write_model
from tests.support.devices import in_cpu_batches
from tests.support.repairs import made_up_text
from tests.support.tiny_models import tiny_model, tiny_tokenizer
from tokmend.errors import TokmendError
from tokmend.local import run_job
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.device import best_device, frozen_dtype
from tokmend.model.init.rows import InitialRows
from tokmend.model.presets import PRESETS
from tokmend.model.train.adapters import Adapters
from tokmend.request import JobRequest


def test_a_step_at_8b_width_stays_on_its_device_and_trains_only_float32(tmp_path):
    """On the meta device, as on a GPU, a tensor that was left on the CPU is an error."""
    small, meta = LanguageModel.load(tiny_model(tmp_path, "llama"), torch.device("cpu")), "meta"
    config = transformers.LlamaConfig(**LLAMA_8B | {"num_hidden_layers": 2})
    with torch.device(meta):
        module = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
        ids, rows, features = torch.arange(8000), torch.empty(8000, 4096), torch.empty(8000, 64)
        initial = InitialRows(ids, rows, rows, features, features, torch.empty(4096, 4096))
    model = replace(small, module=module.requires_grad_(False), device=torch.device(meta))
    adapters = Adapters(model, initial, rank=16)
    # A whole mask spares transformers a look at values, which the meta device lacks.
    mask = torch.ones(1, 1, 512, 512, dtype=torch.bool).tril()
    states = model.states({"input_ids": torch.zeros(12, 512).long(), "attention_mask": mask})
    change = adapters.output_change(states.flatten(0, 1), adapters.outputs())
    change.sum().backward()
    assert (states.dtype, change.dtype) == (torch.bfloat16, torch.float32)
    assert len(adapters.layers) == 14
    found = {(each.grad.device.type, each.grad.dtype) for each in adapters.parameters()}
    assert found == {(meta, torch.float32)}


@in_cpu_batches
def test_the_gpu_benchmark_runs_in_bf16_at_a_small_size(tmp_path, bf16, monkeypatch):
    brief = {"row_tokens": 32, "samples": 2, "sample_tokens": 4, "held_out_bytes": 800}
    brief |= {"skill_prompts": 4, "long_passage_bytes": 200}
    monkeypatch.setitem(PRESETS, "cpu", replace(PRESETS["cpu"], **brief))
    sizes = {"vocab_size": 800, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
    shape = LLAMA_8B | sizes | {"num_attention_heads": 2, "num_key_value_heads": 1}
    source = write_model(tmp_path / "source", tiny_tokenizer(tmp_path / "plain", "llama"), shape)
    (corpus := tmp_path / "ne.txt").write_text(made_up_text("ne", 400), "utf-8")
    request = JobRequest(
        model=str(source), language="ne", corpus=(str(corpus),), budget_tokens=3000
    )
    with pretending(has_teacher=True):
        report = run_job(request, tmp_path / "out", steps := Steps()).report
    assert report.initialization.distillation.tried
    assert "absent" not in {skill.status for skill in report.evaluation.skills}
    assert "calibrate: training" in {step.name for step in steps.found if step.seconds}


def test_a_gpu_without_bf16_holds_float32(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    assert frozen_dtype(torch.device("cuda")) == torch.float32


def test_a_gpu_that_is_too_old_for_torch_is_named_with_the_way_out(monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available. Please report it.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", refuse)
    with pytest.raises(TokmendError, match=r"no kernel image is available\).*CUDA_VISIBLE_DEVICES"):
        best_device()
