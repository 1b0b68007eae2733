"""What each loss of the teacher's recipe gives, on a tiny model."""

import math
import random
from dataclasses import replace
from statistics import fmean

import pytest
import torch

from tests.support.model_jobs import WORDS, sentences
from tests.support.teaching import TAUGHT, classroom_of, example_of, stages_of
from tests.support.tiny_models import ENGLISH, tiny_model
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data import sources
from tokmend.model.data.collator import Example
from tokmend.model.data.objective import Objective
from tokmend.model.device import best_device
from tokmend.model.losses.copy import copy
from tokmend.model.losses.folded_kl import folded_kl
from tokmend.model.losses.hard_labels import hard_labels
from tokmend.model.losses.old_spelling import old_spelling
from tokmend.model.losses.replay import replay
from tokmend.model.losses.state_matching import state_matching
from tokmend.model.losses.whole_characters import whole_characters
from tokmend.model.recipes import READING, WINDOWS, Lesson
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.distributed import World
from tokmend.model.train.loop import train
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.progress import silent
from tokmend.tokenizer.format.pieces import continuing_ids


def test_a_student_that_reads_no_new_token_has_the_teachers_layers(taught):
    classroom = classroom_of(taught)
    english, target = (
        state_matching(classroom.outputs(READING, [example_of(classroom, text)])).item()
        for text in (ENGLISH[0], sentences(1, seed=3)[0])
    )
    assert english == pytest.approx(0, abs=1e-6)
    assert target > 0.01


def test_only_the_new_token_that_comes_next_is_folded_into_its_first_piece(taught):
    classroom = classroom_of(taught)
    [right], [wrong] = (classroom.student.encode(word) for word in WORDS[:2])

    def kl(token):
        """The student is the teacher, but gives half of the first piece's share to `token`."""
        outputs = classroom.outputs(READING, [Example(classroom.student.prefix, [right])])
        column = outputs.softmax.column
        probs = torch.nn.functional.pad(outputs.teacher_logprobs.exp(), (0, len(WORDS)))
        first = column(torch.tensor(classroom.pieces.of[right][:1]))
        probs[0, first] /= 2
        probs[0, column(torch.tensor([token]))] = share = probs[0, first]
        vars(outputs)["logprobs"] = probs.log()
        return folded_kl(outputs).item(), share.item()

    assert kl(right)[0] == pytest.approx(0, abs=1e-6)
    found, share = kl(wrong)
    assert found == pytest.approx(2 * share * math.log(2), rel=1e-3)


@pytest.mark.parametrize("whole", [0.0, 0.1, 0.4])
def test_hard_labels_favour_neither_a_new_token_nor_its_first_piece(taught, whole):
    classroom = classroom_of(taught)
    [right], [wrong] = (classroom.student.encode(word) for word in WORDS[:2])
    outputs = classroom.outputs(READING, [Example(classroom.student.prefix, [right])])
    ids = torch.tensor([right, classroom.pieces.of[right][0], wrong])
    probs = torch.zeros_like(outputs.logprobs)
    probs[0, outputs.softmax.column(ids)[:, 0]] = probs.new_tensor([whole, 0.4 - whole, 0.6])
    vars(outputs)["logprobs"] = probs.clamp(min=1e-12).log()
    assert hard_labels(outputs).item() == pytest.approx(-math.log(0.4))


def test_without_its_replay_new_ids_take_probability_from_english(taught):
    def cost(losses):
        torch.manual_seed(0)
        classroom = classroom_of(taught)
        lessons = [Lesson(sources.echoes, losses)]
        trainer = RowTrainer(classroom, lessons, [classroom.material], TAUGHT, World())
        train(trainer, Budget("steps", 60), TrainState(), None, 0, silent)
        return replay(classroom.outputs(READING, [example_of(classroom, ENGLISH[0])])).item()

    assert cost(((copy, 0.1), (replay, 2.0))) < cost(((copy, 0.1),)) / 2


@pytest.mark.parametrize(("text", "inside"), [(ENGLISH[0], 0), ("ञ", 2 / 3)])
def test_a_new_token_costs_more_where_it_would_break_a_character(taught, text, inside):
    classroom = classroom_of(taught)
    outputs = classroom.outputs(READING, [example_of(classroom, text)])
    softmax = outputs.softmax
    softmax.new_logits = lambda states, rows: (  # Each is as likely as all old tokens together.
        softmax.old_logits(states).logsumexp(1, keepdim=True).expand(-1, len(rows))
    )
    expected = math.log(1 + len(WORDS)) + inside * (3 + math.log(len(WORDS)))
    assert old_spelling(outputs).item() == pytest.approx(expected, rel=0.05)


def test_a_kept_position_has_the_new_token_that_follows_and_the_likelihood_of_its_pieces(taught):
    classroom = classroom_of(taught)
    outputs = classroom.outputs(READING, [example_of(classroom, WORDS[2])])
    torch.manual_seed(0)
    kept, _ = outputs.recalled
    assert set(kept.slots.tolist()) == {2, -1}
    [spelled] = kept.spelled[kept.slots == 2].unique()
    first = outputs.teacher.states[0, 0]
    assert torch.equal((kept.states == first).all(1), kept.slots == 2)
    original = Objective(
        LanguageModel.load(taught.inputs.source, best_device()),
        taught.inputs.old_tokenizer,
        classroom.student.prefix,
    )
    [nats] = original.nats([original.row(WORDS[2])])
    assert -spelled.item() == pytest.approx(nats, rel=1e-2)


def test_a_tokens_last_bytes_are_quoted_where_they_end_another_character(tmp_path):
    stages = stages_of(tiny_model(tmp_path / "bytes", "qwen3"), tmp_path, budget_tokens=0)
    stages.initialize()
    classroom = classroom_of(stages)
    material, continues = classroom.material, set(continuing_ids(classroom.student.tokenizer))
    lasts = {pieces[-1] for pieces in classroom.pieces.of.values()} & continues
    material = replace(material, lines=[word[1:] for word in WORDS])
    examples = next(sources.fragments(material, random.Random(0)))
    assert all(lasts & set(each.answer) for each in examples)

    outputs = classroom.outputs(READING, examples)
    even = torch.zeros_like(outputs.logprobs)
    vars(outputs)["logprobs"] = even
    inside = fmean(label in continues for label in outputs.batch.labels.tolist())
    expected = inside * math.log1p(len(WORDS) * math.exp(3))
    assert inside and whole_characters(outputs).item() == pytest.approx(expected, rel=1e-4)


def test_a_lesson_that_stops_before_the_head_gives_a_loss_no_logprobs(taught):
    classroom = classroom_of(taught)
    outputs = classroom.outputs(WINDOWS, [example_of(classroom, sentences(1)[0])])
    with pytest.raises(ValueError, match="depth 1"):
        folded_kl(outputs)
