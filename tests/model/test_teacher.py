"""Distilling from the original, on a tiny model that has learned a tiny language."""

import json
import random
import shutil
from dataclasses import replace

import psutil
import pytest
import regex
import torch
from safetensors.torch import load_file

from tests.support.devices import in_cpu_batches, in_float32, on_two_devices
from tests.support.model_jobs import WORDS, Stages, sentences
from tests.support.teaching import TAUGHT, classroom_of, example_of, stages_of, untied
from tests.support.tiny_models import tiny_model
from tokmend.errors import InputError, TokmendError, TransientError
from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.config import TrainConfig
from tokmend.model.data import sources
from tokmend.model.data.collator import Example, collate
from tokmend.model.data.conversations import INTO_ENGLISH, Round, is_sound
from tokmend.model.data.pieces import OldPieces
from tokmend.model.device import best_device
from tokmend.model.evaluate.score import score
from tokmend.model.init.piece_states import early_changes
from tokmend.model.initialize import initialize
from tokmend.model.losses.state_matching import state_matching
from tokmend.model.recipes import READING
from tokmend.model.search.harm import measure_harm
from tokmend.model.train.budget import TrainState
from tokmend.model.train.distributed import World
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.report.tokenizer import NewToken


def growth_of(*pieces):
    tokens = [
        NewToken(id=10 + at, text="", kind="new", count=1, old_ids=each)
        for at, each in enumerate(pieces)
    ]
    return Growth(10, 10 + len(tokens), tuple(tokens))


def distance(stages):
    classroom = classroom_of(stages)
    examples = [example_of(classroom, text) for text in sentences(8, seed=4)]
    return state_matching(classroom.outputs(READING, examples))


def test_a_batch_shares_its_old_prefix_and_aligns_the_rest():
    examples = [Example([8, 9, 10, 5], [7]), Example([8, 9, 10], [11, 6, 6])]
    found = collate(examples, OldPieces(growth_of((1, 2), (3, 4, 5))), torch.device("cpu"))
    assert found.prefix == (8, 9)
    assert found.old_ids.tolist() == [[1, 2, 5, 7, 0, 0, 0], [1, 2, 3, 4, 5, 6, 6]]
    assert found.ends.tolist() == [[1, 2, 3, 0], [1, 4, 5, 6]]
    assert found.ids[:, 1:][found.is_scored[:, :-1]].tolist() == [7, 11, 6, 6]
    assert found.labels.tolist() == [7, 11, 6, 6]


def test_a_model_that_never_saw_the_language_is_no_teacher(speaker, tmp_path):
    def initialized(source, name):
        return stages_of(
            source, tmp_path / name, config=TrainConfig(), budget_tokens=0
        ).initialize()

    stranger = initialized(tiny_model(tmp_path / "random", "qwen3"), "stranger")
    assert stranger.distillation is None
    assert stranger.loss_ratio > 5 * initialized(speaker, "speaker").loss_ratio


def test_distilled_input_rows_are_read_more_like_their_pieces_than_means_are(speaker, tmp_path):
    means = stages_of(
        speaker, tmp_path / "means", config=TAUGHT.model_copy(update={"rows": "mean"})
    )
    fitted = stages_of(speaker, tmp_path / "fitted", budget_tokens=60_000)
    means.initialize(), fitted.initialize()
    assert distance(fitted) < 0.9 * distance(means)


@in_float32
def test_what_the_first_layers_add_to_a_token_is_read_at_its_last_piece(speaker):
    model = LanguageModel.load(speaker, best_device())
    old = OldPieces(growth_of((3, 4, 5, 6), (7, 8), (9, 4, 3), (5, 8)))
    [found] = early_changes(model, old, start=1)

    def added(pieces):
        states = model.module(torch.tensor([[1, *pieces]]), output_hidden_states=True).hidden_states
        return (states[1] - states[0])[0, -1]

    expected = torch.stack([added(pieces) for pieces in old.of.values()])
    assert torch.cosine_similarity(found, expected - expected.mean(0)).min() > 0.999


@pytest.mark.parametrize(
    ("answer", "is_english", "is_kept"),
    [
        ("Nepal is a beautiful country.", True, True),
        ('The text "नेपाल सुन्दर देश हो।" is', True, False),
        ("देश " * 12, False, False),
        ('{"text": "नेपाल सुन्दर देश हो।"}', False, True),
        (" ", False, False),
    ],
)
def test_answers_that_loop_or_fail_to_translate_are_not_taught(answer, is_english, is_kept):
    assert is_sound(answer, regex.compile(r"\p{Devanagari}") if is_english else None) == is_kept


def test_the_originals_answers_become_batches_with_the_passage_in_new_tokens(taught):
    classroom = classroom_of(taught)
    material, new = classroom.material, set(classroom.pieces.of)
    exchanges = [
        (INTO_ENGLISH[0].render(material.chat, text, ""), "Ram eats.")
        for text in (*sentences(3), "No Nepali.")
    ]
    material = replace(material, rounds=[Round(is_reading=True, exchanges=exchanges)])
    batch = next(sources.readings(material, random.Random(0)))
    assert len(batch) == 3 and all(new & set(each.prompt) for each in batch)
    assert {classroom.student.tokenizer.decode(each.answer) for each in batch} == {"Ram eats."}
    assert not [*sources.replies(material, random.Random(0))]
    harms = measure_harm(classroom, material, lambda tokens: tokens / 2000, 0)
    assert harms.shape == (len(WORDS),) and harms.min() > 0 and harms.std() > 0


def test_the_teacher_stays_the_original_while_the_student_changes(taught):
    classroom = classroom_of(taught)
    example = example_of(classroom, sentences(1, seed=3)[0])
    before = classroom.outputs(READING, [example])
    logprobs = before.logprobs, before.teacher_logprobs
    trainer = RowTrainer(classroom, classroom.recipe.lessons, [classroom.material], TAUGHT, World())
    trainer.begin(0)
    for step in range(3):
        trainer.advance(TrainState(steps=step), 0)
    after = classroom.outputs(READING, [example])
    assert not torch.allclose(after.logprobs, logprobs[0])
    assert torch.equal(after.teacher_logprobs, logprobs[1])


def test_the_rows_alone_are_trained_and_the_head_stays_tied(speaker, taught):
    before, after = (load_file(f / "model.safetensors") for f in (speaker, taught.checkpoint))
    assert before.keys() == after.keys()
    assert all(torch.equal(old, after[name][: len(old)]) for name, old in before.items())
    assert taught.initialization.parameters_after == sum(each.numel() for each in after.values())
    evaluation, promise = taught.evaluate()
    assert promise.status == "kept", promise.detail
    written = evaluation.generation.written_tokens
    assert written.after <= written.before


@pytest.mark.parametrize("tied", [True, False])
def test_training_brings_the_student_near_the_teacher(speaker, taught, tmp_path, tied):
    source = speaker if tied else untied(speaker, tmp_path / "untied")
    stages = stages_of(source, tmp_path / "job", budget_tokens=0)
    assert stages.initialize().tied_after == tied
    held_out, tokens = sentences(8, seed=1), stages.inputs.new_tokens.tokens
    start, trained = (stages.train(steps, name=str(steps)) for steps in (0, 60))
    before, after = (score(each.objective, held_out, tokens) for each in (start, trained))
    assert after.bits_per_byte < 0.9 * before.bits_per_byte


def test_running_out_of_memory_splits_a_step_and_then_says_so(taught, monkeypatch):
    classroom, most = classroom_of(taught), 4
    outputs = classroom.outputs

    def limited(lesson, examples):
        if len(examples) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return outputs(lesson, examples)

    monkeypatch.setattr(classroom, "outputs", limited)
    trainer = RowTrainer(classroom, classroom.recipe.warm_up, [classroom.material], TAUGHT, World())
    trainer.begin(0)
    assert trainer.advance(TrainState(), 0).loss > 0
    most = 0
    with pytest.raises(TokmendError, match="use a larger worker"):
        trainer.advance(TrainState(), 0)


@in_cpu_batches
def test_two_runs_with_a_budget_of_tokens_give_equal_tensors(speaker, taught, tmp_path):
    again = stages_of(speaker, tmp_path)
    first, second = (
        load_file(f / "model.safetensors") for f in (taught.checkpoint, again.finish())
    )
    assert 6000 <= again.calibration.tokens < 7000
    assert again.calibration.kept_step > 0
    assert all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("keep_tied", [False, True])
def test_read_mode_leaves_every_old_weight_and_suppresses_the_new_ids(speaker, tmp_path, keep_tied):
    stages = stages_of(speaker, tmp_path, mode="read", config=TrainConfig(keep_tied=keep_tied))
    before, after = (load_file(f / "model.safetensors") for f in (speaker, stages.finish()))
    assert all(torch.equal(old, after[name][: len(old)]) for name, old in before.items())
    assert stages.calibration.kept_step > 0
    rows, embedding = len(before["model.embed_tokens.weight"]), after["model.embed_tokens.weight"]
    settings = json.loads((stages.checkpoint / "generation_config.json").read_text())
    assert settings["suppress_tokens"] == list(range(rows, len(embedding)))
    assert ("lm_head.weight" in after) != keep_tied
    if not keep_tied:  # A runtime that ignores the suppression sees the mean logit.
        head = after["lm_head.weight"]
        assert torch.allclose(head[rows:], head[:rows].mean(0), atol=1e-6)


def test_in_read_mode_a_quotation_is_read_in_new_tokens_and_written_in_old_ones(taught):
    classroom = classroom_of(taught)
    material, new = replace(classroom.material, writes_new_tokens=False), set(classroom.pieces.of)
    for example in next(sources.echoes(material, random.Random(0))):
        assert new & set(example.prompt) and not new & {*example.answer, *example.whole}
        decode = classroom.student.tokenizer.decode
        assert decode(example.answer) in decode(example.prompt)


def test_read_mode_refuses_a_model_that_does_not_write(tmp_path):
    stages = stages_of(tiny_model(tmp_path / "source", "bert"), tmp_path, mode="read")
    with pytest.raises(InputError, match="--mode read is for models that write"):
        stages.initialize()


@in_cpu_batches
def test_the_users_chats_are_trained_through_the_template(speaker, taught, tmp_path):
    question, answer = sentences(2, seed=9)
    messages = [
        {"role": "system", "content": "Be brief. " * 200},
        {"role": "user", "content": question},
        {"role": "assistant", "content": answer},
    ]
    (logs := tmp_path / "chats.jsonl").write_text(json.dumps({"messages": messages}) + "\n")
    shutil.copytree(taught.folder / "initialized", tmp_path / "initialized")
    inputs = replace(taught.inputs, texts=replace(taught.inputs.texts, chats=logs))
    classroom = classroom_of(Stages(inputs, tmp_path))
    example = next(sources.logs(classroom.material, random.Random(0)))[0]
    text = classroom.student.tokenizer.decode(example.answer, skip_special_tokens=False)
    assert f"user\n{question}<|im_end|>" in text and f"{answer}<|im_end|>" in text


@on_two_devices
def test_two_processes_teach_the_rows_and_one_that_dies_leaves_a_job_to_try_again(
    speaker, taught, tmp_path, monkeypatch
):
    def kill_one(step, *_, **__):
        if step == "training" and not killed:
            ranks = [p for p in psutil.Process().children(True) if "LOCAL_RANK" in p.environ()]
            killed.append(next(p for p in ranks if p.environ()["LOCAL_RANK"] == "1"))
            killed[0].kill()

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    stages, killed = stages_of(speaker, tmp_path, processes=2, budget_tokens=60_000), []
    with pytest.raises(TransientError, match="a training process failed"):
        initialize(stages.inputs, tmp_path / "initialized", kill_one)
    two = stages.initialize().distillation
    one = stages_of(speaker, tmp_path / "one", budget_tokens=60_000)
    assert two.steps == pytest.approx(one.initialize().distillation.steps / 2, abs=1)
    untrained = stages_of(speaker, tmp_path / "untrained", budget_tokens=0)
    untrained.initialize()
    start = distance(untrained)
    assert start - distance(stages) > (start - distance(one)) / 2 > 0.02 * start
