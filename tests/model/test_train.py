from dataclasses import replace
from itertools import count

import pytest
import regex
import torch
from tokenizers import Tokenizer, decoders, models

from tests.support.devices import in_cpu_batches, on_two_devices
from tests.support.model_jobs import Stages, gradients, tiny_stages
from tests.support.tiny_models import ENGLISH
from tokmend.errors import TokmendError
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.config import TrainConfig
from tokmend.model.data.objective import Objective
from tokmend.model.data.stats import _is_own
from tokmend.model.device import best_device
from tokmend.model.evaluate.score import score
from tokmend.model.train import loss
from tokmend.model.train.distributed import World
from tokmend.model.train.trainer import Trainer
from tokmend.request import JobOptions
from tokmend.tokenizer.format.bytelevel import spell


class Stopped(Exception):
    pass


@pytest.fixture
def stages(tmp_path):
    stages = tiny_stages(tmp_path, model={"tied": False}, config=TrainConfig(int8=False))
    stages.initialize()
    return stages


@pytest.mark.parametrize("architecture", ["qwen3", "bert", "t5"])
def test_training_lowers_the_loss_on_held_out_text(tmp_path, architecture):
    stages = tiny_stages(tmp_path, architecture)
    stages.initialize()
    held_out = stages.inputs.texts.held_out.read_text().splitlines()
    before, after = (
        score(stages.train(steps, name=str(steps)).objective, held_out) for steps in (0, 50)
    )
    assert after.bits_per_byte < 0.9 * before.bits_per_byte


def test_training_that_only_harms_ships_its_start(stages):
    ruinous = TrainConfig(layer_rate=50, input_rate=500, output_rate=50)
    stages = Stages(replace(stages.inputs, config=ruinous), stages.folder)
    start, trained = stages.train(0, name="start"), stages.train(8)
    assert (trained.state.steps, trained.state.kept_step, trained.changed) == (8, 0, [])
    before, after = (each.objective.model.module.state_dict() for each in (start, trained))
    assert all(torch.equal(before[name], after[name]) for name in before)


def test_a_hundred_times_the_steps_shake_the_weights_less_than_twice_as_far():
    def wander(steps):
        """Adam's noise adds up as a random walk."""
        return sum(TrainConfig().rate(step + 1, step / steps) ** 2 for step in range(steps)) ** 0.5

    assert wander(200) < wander(20_000) < 2 * wander(200)


def test_the_loop_follows_the_recipes_rates(stages, monkeypatch):
    rates = []
    monkeypatch.setattr(Trainer, "step", lambda _, rows, replay, rate, mix: rates.append(rate) or 1)
    Stages(replace(stages.inputs, config=TrainConfig(steady_steps=9)), stages.folder).train(120)
    assert [rates[step - 1] for step in (1, 9, 36)] == pytest.approx([0.2, 1, 0.5])
    assert rates[-1] < 0.01


@in_cpu_batches
def test_the_training_options_set_the_batch_the_rank_and_the_rates(stages):
    options = JobOptions(sequence_length=32, batch_tokens=160, lora_rank=4, learning_rate=0.001)
    asked = Stages(replace(stages.inputs, config=TrainConfig.of(options)), stages.folder)
    assert asked.train(1).state.tokens == 160 + 2 * 64  # The replay comes on top.
    own, usual = ([g["peak"] for g in s.trainer().optimizer.param_groups] for s in (asked, stages))
    assert own[-2] == pytest.approx(0.001)
    assert own == pytest.approx([rate * 0.001 / usual[-2] for rate in usual])
    assert {min(matrix.shape) for matrix in asked.trainer().adapters.lora} == {4}


def test_a_second_attempt_goes_on_from_the_last_snapshot(stages):
    first, second = [], []

    def die(step, fraction, loss):
        first.append(loss)
        if fraction > 0.6:
            raise Stopped

    with pytest.raises(Stopped):
        stages.train(48, die)
    run = stages.train(48, lambda step, fraction, loss: second.append(fraction)).state
    assert (second[0], run.steps) == (25 / 48, 48)
    assert [loss for _, loss in run.losses[:24]] == first[:24]
    assert run.losses[24][1] < (first[0] + first[23]) / 2


def test_a_torn_snapshot_means_a_fresh_start(stages):
    stages.train(2)
    snapshot, fractions = stages.folder / "checkpoints" / "run", []
    snapshot.write_bytes(snapshot.read_bytes()[:-100])
    stages.train(2, lambda step, fraction, loss: fractions.append(fraction))
    assert fractions == [0.5, 1]


def test_the_loss_in_parts_has_the_gradient_of_the_whole(stages):
    whole, parts = stages.trainer(), stages.trainer()
    parts._losses._logits_at_once = 7 * parts.model.rows
    assert torch.allclose(gradients(whole), gradients(parts), atol=1e-6)


def test_a_sampled_softmax_has_nearly_the_exact_gradient(stages, monkeypatch):
    exact = gradients(stages.trainer())
    monkeypatch.setattr(loss, "_LEAST_UNUSED_FOR_SAMPLING", 1)
    sampled = gradients(stages.trainer())
    assert 0.95 < torch.cosine_similarity(exact, sampled, dim=0) < 0.99999


def test_the_layers_change_less_on_english_where_its_directions_are_protected(stages):
    def drift(directions):
        inputs = replace(
            stages.inputs, config=TrainConfig(protected_directions=directions, replay_weight=0)
        )
        trained = Stages(inputs, stages.folder).train(4, name=str(directions))
        objective, model = trained.objective, trained.objective.model
        english = objective.collate([next(objective.stream(ENGLISH[:6], 64, 0))]).inputs
        original = LanguageModel.load(inputs.source, model.device)
        return (model.states(english) - original.states(english)).norm()

    assert drift(48) < 0.9 * drift(0)


def test_replay_protects_english(tmp_path):
    stages = tiny_stages(tmp_path, model={"tied": False})
    teach_english(stages.inputs.source)
    stages.initialize()

    def bits(steps, **fields):
        inputs = replace(stages.inputs, config=TrainConfig(protected_directions=0, **fields))
        trained = Stages(inputs, stages.folder).train(steps, name=f"{steps}-{len(fields)}")
        assert (trained.state.kept_step > 0) == (steps > 0)
        return score(trained.objective, ENGLISH[:6]).bits_per_byte

    start = bits(0)
    with_replay, without = bits(40) - start, bits(40, replay_weight=0) - start
    assert without > 0.05 * start
    assert with_replay < without / 3


def teach_english(folder):
    """A random model has no English to lose."""
    model = LanguageModel.load(folder, best_device())
    objective = Objective(model, folder / "tokenizer.json")
    batch = objective.collate([objective.row(line) for line in ENGLISH[:6]])
    optimizer = torch.optim.Adam(model.module.requires_grad_().parameters(), 0.01)
    for _ in range(30):
        logits = model.logits(batch.inputs).flatten(0, 1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, batch.labels.flatten()).backward()
        optimizer.step()
    model.module.save_pretrained(folder)


def break_gradients(monkeypatch, is_broken):
    average, steps = World.average_gradients, count()

    def broken(world, parameters):
        average(world, parameters)
        if is_broken(next(steps)):
            parameters[0].grad.fill_(torch.nan)

    monkeypatch.setattr(World, "average_gradients", broken)


def test_a_step_whose_gradient_is_not_finite_is_skipped_and_reported(stages, monkeypatch):
    break_gradients(monkeypatch, lambda step: step == 0)
    trained = stages.train(6)
    assert (trained.state.steps, trained.state.skipped_steps) == (6, 1)
    assert trained.state.kept_step > 1
    assert all(weight.isfinite().all() for weight in trained.objective.model.module.parameters())


def test_a_run_with_many_such_steps_fails(stages, monkeypatch):
    break_gradients(monkeypatch, lambda step: step % 2)
    with pytest.raises(TokmendError, match="3 of 6 training steps had a gradient that was not"):
        stages.train(20)


def test_old_pieces_are_trained_where_only_the_target_uses_them():
    pieces = {"क".encode(): True, b" \xe0\xa4": True, b"\xe0\xa5": False}  # The danda is shared.
    pieces |= {b"\xe0": False, b"\xa4": False, b"\xe0\xa6": False, b"a": False}
    tokenizer = Tokenizer(models.BPE({spell(each): i for i, each in enumerate(pieces)}, []))
    tokenizer.decoder = decoders.ByteLevel()
    target = regex.compile(r"\p{Script=Devanagari}")
    assert {each: _is_own(tokenizer, i, target) for i, each in enumerate(pieces)} == pieces


def limit_memory(monkeypatch, most_rows):
    states = LanguageModel.states

    def limited(model, inputs):
        if len(inputs["input_ids"]) > most_rows:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return states(model, inputs)

    monkeypatch.setattr(LanguageModel, "states", limited)


def test_running_out_of_memory_changes_how_a_step_is_done_but_not_the_step(stages, monkeypatch):
    roomy, tight = gradients(stages.trainer()), stages.trainer()
    limit_memory(monkeypatch, 1)
    assert torch.allclose(roomy, gradients(tight), atol=1e-6)
    assert (tight._recomputes, tight._rows_at_once) == (True, 1)


def test_where_not_one_row_fits_the_error_says_so(stages, monkeypatch):
    trainer = stages.trainer()
    limit_memory(monkeypatch, 0)
    with pytest.raises(TokmendError, match="use a larger worker"):
        gradients(trainer)


@on_two_devices
def test_two_processes_train_one_model_on_twice_the_text(stages, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    alone, fractions = stages.train(10, name="alone").state, []
    two = Stages(replace(stages.inputs, processes=2), stages.folder)
    run = two.train(10, lambda step, fraction, loss: fractions.append(fraction)).state
    assert (run.steps, fractions[-1]) == (10, 1)
    assert run.tokens == pytest.approx(2 * alone.tokens, rel=0.05)
    assert run.kept_loss == pytest.approx(alone.kept_loss, rel=0.1)
    assert run.kept_step > 0
