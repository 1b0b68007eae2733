import itertools
import platform
from dataclasses import replace

import pytest
import torch

from tests.support.devices import in_float32
from tests.support.model_jobs import Stages, gradients, tiny_stages
from tokmend.model.checkpoint import int8
from tokmend.model.checkpoint.int8 import Int8Rows, Quantizer, smoothing_for
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.onednn import fast_linear
from tokmend.model.checkpoint.quantize import Int8Layers, Int8Linear
from tokmend.model.compute import reproducible
from tokmend.model.config import TrainConfig
from tokmend.model.train.budget import TrainState

on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="int8 is for x86")


@on_x86
@pytest.mark.parametrize("architecture", ["qwen2", "gpt2", "t5"])
@in_float32
def test_int8_has_nearly_autograds_gradient_and_validation_stays_exact(
    tmp_path, architecture, monkeypatch
):
    monkeypatch.setattr(int8, "is_faster", lambda: True)
    stages = tiny_stages(tmp_path, architecture)
    stages.initialize()
    exact, rounded = (
        Stages(replace(stages.inputs, config=TrainConfig(int8=wanted)), tmp_path).trainer()
        for wanted in (False, True)
    )
    assert 0.99 < torch.cosine_similarity(gradients(exact), gradients(rounded), dim=0) < 0.9999999
    assert rounded.validate(TrainState()) == pytest.approx(exact.validate(TrainState()), rel=1e-6)


@on_x86
@pytest.mark.parametrize(
    ("seconds", "budget_tokens", "is_rounded"), [(1, None, True), (3, None, False), (3, 99, True)]
)
@in_float32
def test_int8_is_left_out_where_it_is_slower_unless_the_run_must_repeat(
    tmp_path, monkeypatch, seconds, budget_tokens, is_rounded
):
    timings = itertools.cycle([seconds, 2])
    monkeypatch.setattr(int8.timeit, "timeit", lambda work, number: next(timings))
    monkeypatch.setattr(int8, "is_faster", int8.is_faster.__wrapped__)
    inputs = tiny_stages(tmp_path, "qwen2", budget_tokens=budget_tokens).inputs
    model = LanguageModel.load(inputs.source, torch.device("cpu"))
    sample = {"input_ids": torch.arange(20)[None]}
    with reproducible(inputs), Int8Layers(model, sample).enabled():
        found = model.logits(sample)
    assert found.equal(model.logits(sample)) != is_rounded


@on_x86
def test_int8_copes_with_a_channel_that_dwarfs_the_others():
    torch.manual_seed(0)
    rows, layer = torch.randn(64, 96), torch.nn.Linear(96, 40, bias=False).requires_grad_(False)
    rows[:, 7] *= 100
    layer.weight[:, 7] /= 100
    rounded = Int8Linear(layer, rows, smoothing_for(rows), Quantizer())
    assert 0 < (rounded(rows) - layer(rows)).norm() < 0.05 * layer(rows).norm()
    assert rounded(rows[:0]).shape == (0, 40)


def test_rounding_is_to_the_nearest_step_at_any_size_and_a_broken_row_stays_broken():
    torch.manual_seed(0)
    sizes = torch.tensor([1e-20, 1, 1e20, 0, torch.nan, torch.inf])[:, None]
    rows, smoothing = torch.randn(37, 6).T * sizes, torch.rand(37) + 0.5
    rows[1] = -rows[1].abs()
    rounded = Int8Rows.of(rows, smoothing)
    steps = rounded.values.float() - 128
    assert steps[:4].abs().amax(1).tolist() == [127, 127, 127, 0]
    assert (steps - rows * smoothing / rounded.scales)[:4].abs().max() < 0.501
    assert rounded.scales.isfinite()[:, 0].tolist() == [True] * 4 + [False] * 2


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("shape", [(1, 2), (2, 3), (2, 40)])
def test_onednn_gives_the_same_products_as_the_default(shape, bias):
    layer, rows = torch.nn.Linear(512, 640, bias).requires_grad_(False), torch.randn(*shape, 512)
    with fast_linear(layer.weight):
        found = layer(rows[:, 1:])
    assert torch.allclose(found, layer(rows[:, 1:]), atol=1e-5)
