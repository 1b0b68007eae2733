"""The LoRA that the search adds where the new rows alone predict the language too badly."""

import random
import shutil

import pytest
import regex
import torch
from safetensors.torch import load_file

from tests.support.devices import in_float32
from tests.support.model_jobs import Stages, sentences
from tests.support.teaching import classroom_of, example_of, stages_of
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data import sources
from tokmend.model.device import best_device
from tokmend.model.evaluate.score import score
from tokmend.model.init.resume import merged_lora
from tokmend.model.init.student import LORA
from tokmend.model.losses.folded_kl import folded_kl
from tokmend.model.losses.hard_labels import hard_labels
from tokmend.model.recipes import READING, RECIPES, with_lora

RANK = 4


def adapted(stages, size=0.05):
    """Its B is random, as if it were trained."""
    classroom = classroom_of(stages)
    classroom.add_lora(classroom.material, RANK, {})
    torch.manual_seed(0)
    for up in classroom.lora.ups:
        torch.nn.init.normal_(up, std=size)
    return classroom


@torch.no_grad()
def states(classroom, texts):
    rows = [classroom.student.row(text) for text in texts]
    batch = classroom.student.collate(rows)
    return classroom.model.states(batch.inputs)[batch.labels >= 0]


def test_the_target_sets_it_off_more_than_english_as_random_directions_would_not(taught):
    classroom, texts = adapted(taught), (sentences(20, seed=5), ENGLISH[:6])
    before = [states(classroom, each) for each in texts]

    def target_for_english():
        with classroom.lora.applied():
            after = [states(classroom, each) for each in texts]
        target, english = ((a - b).square().mean() for a, b in zip(before, after, strict=True))
        return target / english

    aimed = target_for_english()
    for down in classroom.lora.downs:
        torch.nn.init.normal_(down, std=down.shape[1] ** -0.5)
    assert aimed > 3 * max(target_for_english(), 1)


def test_it_changes_the_student_and_never_the_teacher(taught):
    plain, classroom = classroom_of(taught), adapted(taught)
    examples = [example_of(plain, "Ram eats. " + text) for text in sentences(2)]
    examples = [type(each)(each.answer[:3], each.answer[3:]) for each in examples]
    without, found = (each.outputs(READING, examples) for each in (plain, classroom))
    assert not torch.allclose(found.logprobs, without.logprobs, atol=1e-3)
    assert torch.equal(found.teacher_logprobs, without.teacher_logprobs)


@in_float32
@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_merged_weights_read_as_it_did_and_a_resumed_repair_finds_it_again(tmp_path, architecture):
    stages = stages_of(tiny_model(tmp_path / "source", architecture), tmp_path, budget_tokens=0)
    stages.initialize()
    classroom, resumed, texts = adapted(stages), classroom_of(stages), sentences(4)
    with classroom.lora.applied():
        wanted = states(classroom, texts)
    assert not torch.allclose(states(classroom, texts), wanted, atol=1e-3)
    classroom.lora.merge()
    assert torch.allclose(states(classroom, texts), wanted, atol=1e-3)
    resumed.add_lora(resumed.material, RANK, merged_lora(resumed.model, classroom.model, RANK))
    with resumed.lora.applied():
        assert torch.allclose(states(resumed, texts), wanted, atol=1e-3)


def test_calibration_trains_it_and_saves_only_the_mlps_inputs_changed(speaker, taught, tmp_path):
    shutil.copytree(taught.folder / "initialized", tmp_path / "initialized")
    stages, held_out = Stages(taught.inputs, tmp_path), sentences(20, seed=1)
    adapted(stages, size=0).lora.write(tmp_path / "initialized" / LORA)
    stages.calibrate()
    before, after = (load_file(f / "model.safetensors") for f in (speaker, stages.checkpoint))
    changed = [name for name, old in before.items() if not old.equal(after[name][: len(old)])]
    assert {name.split(".")[-2] for name in changed} == {"gate_proj", "up_proj"}
    with_lora, without = (
        score(each.train(60, name="compared").objective, held_out, each.inputs.new_tokens.tokens)
        for each in (stages, taught)
    )
    assert with_lora.bits_per_byte < without.bits_per_byte
    assert LanguageModel.load(stages.checkpoint, best_device()).tied


def test_other_text_has_other_languages_and_no_new_token(taught):
    classroom = classroom_of(taught)
    batches = sources.other_texts(classroom.material, random.Random(0))
    rows = [each.answer for _ in range(20) for each in next(batches)]
    assert all(classroom.pieces.of.keys().isdisjoint(row) for row in rows)
    text = "".join(map(classroom.student.tokenizer.decode, rows))
    assert any(line[:20] in text for line in classroom.replay.english)
    assert regex.search(r"\p{Han}|\p{Arabic}|\p{Cyrillic}", text)


def test_no_lesson_on_text_scores_which_language_comes_first(taught):
    examples = next(sources.texts(classroom_of(taught).material, random.Random(0)))
    assert all(not each.is_scored[0] and all(each.is_scored[1:]) for each in examples)


def test_with_lora_the_teacher_outweighs_the_corpus_in_every_lesson():
    weights = [dict(each.losses) for each in with_lora(RECIPES["full"].lessons)]
    texts = [each for each in weights if hard_labels in each]
    assert texts and all(each[folded_kl] > each[hard_labels] for each in texts)
