"""Calibration teaches a model to write its new tokens, with the room that the search left."""

import math
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest
import torch

from tests.support.devices import on_two_devices
from tests.support.model_jobs import WORDS, Stages, sentences
from tests.support.teaching import classroom_of, example_of, stages_of, untied
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.compute import Compute
from tokmend.model.data.collator import Example
from tokmend.model.data.dataset import split_lines
from tokmend.model.data.generate import generate
from tokmend.model.device import best_device
from tokmend.model.init.student import RESULT
from tokmend.model.journal import Journal
from tokmend.model.losses.greedy_writing import greedy_writing
from tokmend.model.losses.kept_states import Positions
from tokmend.model.losses.misquoting import misquoting
from tokmend.model.losses.outputs import Outputs
from tokmend.model.recipes import READING
from tokmend.model.search.passage_loss import PassageLoss, validation_prompts
from tokmend.model.search.writing import WritingPlan, misquoted
from tokmend.model.train.distributed import World
from tokmend.model.train.snapshot import Snapshot
from tokmend.progress import silent
from tokmend.report.quality import Initialization, TriedSize


def searched(taught, folder, loss_change, *, passed=True, **fields):
    """The initialized job, as if its search had measured that."""
    initialized = shutil.copytree(taught.folder / "initialized", folder / "initialized")
    rows, same = taught.initialization, {"saving": 0.5, "reading": None}
    tried = (
        TriedSize(new_tokens=2, loss_change=-0.5, passed=True, **same),
        TriedSize(new_tokens=len(WORDS), loss_change=loss_change, passed=passed, **same),
    )
    found = rows.distillation.model_copy(update={"tried": tried})
    rows.model_copy(update={"distillation": found}).write(initialized / RESULT)
    return Stages(replace(taught.inputs, **fields), folder)


def plan_of(stages):
    return WritingPlan.of(
        stages.inputs, Initialization.read(stages.folder / "initialized" / RESULT)
    )


def saved_by_answers(stages):
    plan = plan_of(stages)
    job = replace(stages.job(75), row_trainer=plan and plan.trainer)
    student = job.run(Snapshot(stages.folder / "run"), World(), silent).objective
    prompts = [[*student.prefix, *student.encode(each)[:3]] for each in sentences(12, seed=4)]
    ids = [each for row in generate(student, prompts, 8) for each in row]
    return 1 - len(ids) / len(classroom_of(stages).pieces.spell(ids))


def test_a_token_is_foreseen_where_the_teacher_chooses_every_piece_and_is_not_copying(taught):
    classroom = classroom_of(taught)
    example = example_of(classroom, " र ".join(sentences(2, seed=2)))
    outputs = classroom.outputs(READING, [example])
    torch.manual_seed(0)
    (kept, _), softmax = outputs.recalled, outputs.softmax
    states, [old_ids], [ids] = outputs.teacher.states[0], outputs.batch.old_ids, outputs.batch.ids
    best, choices = softmax.old_logits(states).max(1)
    is_chosen = softmax.ids[choices[:-1]] == old_ids[1:]
    kinds = set()
    for at, (start, end) in enumerate(pairwise(outputs.batch.ends[0].tolist()), 1):
        here = (kept.states == states[start]).all(1)
        kind = (
            bool(outputs.is_new[0, at]),
            bool(is_chosen[start:end].all()),
            ids[at] not in ids[:at],
        )
        assert set(kept.is_foreseen[here].tolist()) == {all(kind)}
        assert set(kept.is_chosen[here].tolist()) == {bool(is_chosen[start])}
        assert kept.old_best[here][0].item() == pytest.approx(best[start].item(), abs=1e-4)
        kinds.add(kind)
    assert kinds >= {(True,) * 3, (True, True, False), (True, False, True), (False, True, True)}


@pytest.mark.parametrize(
    ("is_foreseen", "is_chosen", "probability", "expected"),
    [
        (False, False, 0.9, 0),
        (False, True, 0.6, 0),
        (True, True, 0.6, math.log(2)),
        (False, True, 0.9, math.log(1 + (len(WORDS) - 1) * math.e)),
    ],
)
def test_the_right_token_is_raised_where_foreseen_and_wrong_ones_lowered_where_the_teacher_is_sure(
    taught, is_foreseen, is_chosen, probability, expected
):
    classroom = classroom_of(taught)
    outputs = classroom.outputs(READING, [example_of(classroom, WORDS[0])])
    values = [0.0], -math.log(probability), 0.0, 2, -1.0, is_chosen, is_foreseen, False
    seen = Positions(*(torch.tensor([each], device=best_device()) for each in values))
    vars(outputs)["recalled"] = seen, seen.states.new_zeros(1, len(WORDS))
    assert greedy_writing(outputs).item() == pytest.approx(expected, abs=1e-6)


def test_a_quotation_pays_for_a_wrong_new_token_and_for_neither_spelling_of_the_right_one(taught):
    classroom = classroom_of(taught)
    [right], [wrong] = (classroom.student.encode(word) for word in WORDS[:2])
    ids = torch.tensor([right, classroom.pieces.of[right][0], wrong])

    def loss(*shares):
        outputs = classroom.outputs(READING, [Example(classroom.student.prefix, [right])])
        probs = torch.zeros_like(outputs.logprobs)
        probs[0, outputs.softmax.column(ids)[:, 0]] = probs.new_tensor(shares)
        vars(outputs)["logprobs"] = probs.clamp(min=1e-12).log()
        return misquoting(outputs).item()

    assert loss(0.9, 0.1, 0) == pytest.approx(0, abs=1e-6)
    assert loss(0.4, 0.1, 0.5) == pytest.approx(math.log1p(math.e))


@pytest.mark.parametrize(("shift", "share"), [(0, 0), (1, 1)])
def test_a_quotation_is_misquoted_where_another_new_token_is_chosen(
    taught, monkeypatch, shift, share
):
    def logprobs(outputs):
        softmax, labels = outputs.softmax, outputs.batch.labels
        others = softmax.new_ids[(softmax.slots[labels] + shift) % len(WORDS)]
        chosen = torch.where(softmax.slots[labels] < 0, labels, others)
        return (softmax.ids == chosen[:, None]).float()

    classroom = classroom_of(taught)
    monkeypatch.setattr(Outputs, "logprobs", property(logprobs))
    assert misquoted(classroom, sentences(20), 12) == share


@pytest.mark.parametrize(
    ("loss_change", "options", "weight"),
    [
        (0.006, {}, 0.5),
        (-0.3, {}, 1.6),
        (0.0085, {}, None),
        (0, {"passed": False}, None),
        (0, {"mode": "read"}, None),
    ],
)
def test_the_weight_is_what_the_kept_size_can_afford(
    taught, tmp_path, loss_change, options, weight
):
    plan = plan_of(searched(taught, tmp_path, loss_change, **options))
    assert (plan and plan.weight) == pytest.approx(weight)


def test_a_vocabulary_that_no_search_measured_is_not_taught_to_write(taught):
    assert plan_of(taught) is None
    assert taught.calibration.writing is None


def test_after_a_short_calibration_answers_save_more_where_the_search_left_room(
    speaker, tmp_path, monkeypatch
):
    """The head is untied, since tied rows this narrow cannot outscore their pieces."""
    monkeypatch.setattr(WritingPlan, "costs", lambda *_: [0.0, 0.0])
    stages = stages_of(untied(speaker, tmp_path / "untied"), tmp_path / "job")
    text = stages.inputs.texts.train  # One clause a line, so that no word is a copy.
    text.write_bytes(text.read_bytes().replace(" र ".encode(), b"\n"))
    stages.initialization = stages.initialize()
    without, written = (
        saved_by_answers(searched(stages, tmp_path / str(change), change))
        for change in (0.0085, -1)
    )
    assert written > without + 0.1


@pytest.mark.parametrize(
    ("costs", "passes"), [([0.0084, 0.042], True), ([0.0086, 0], False), ([0, 0.043], False)]
)
def test_writing_goes_on_past_halfway_only_within_the_aim(
    taught, tmp_path, monkeypatch, costs, passes
):
    steps, checks, drawn = [], [], []

    def measure(*_):
        checks.append(len(steps))
        return costs

    def writing(outputs):
        drawn.append(len(steps))
        return outputs.output_rows.sum() * 0

    monkeypatch.setattr(WritingPlan, "costs", measure)
    monkeypatch.setattr("tokmend.model.recipes.greedy_writing", writing)
    stages = searched(taught, tmp_path, 0.006)
    found = stages.calibrate(lambda step, done, **_: steps.append(done)).writing
    [halfway] = checks
    assert 0.3 < halfway / len(steps) < 0.7
    assert min(drawn) < halfway and (max(drawn) >= halfway) == passes
    assert (found.weight, found.passed) == (pytest.approx(0.5), passes)
    shutil.rmtree(stages.checkpoint)
    assert stages.calibrate().writing == found and len(checks) == 1  # From its snapshot.


def test_the_check_compares_with_the_original_that_has_no_new_ids(taught):
    classroom, inputs = classroom_of(taught), taught.inputs
    model = LanguageModel.load(inputs.source, best_device())
    prompts = validation_prompts(Compute.of(inputs, model.device, model.stored.parameters))
    original = classroom.replay.objective(model, inputs.old_tokenizer)
    loss = PassageLoss(original, split_lines(inputs.texts)[1], prompts, Journal())
    expected = loss.change(classroom.student, inputs.new_tokens.tokens)
    assert WritingPlan(inputs, 1).costs(classroom)[0] == pytest.approx(expected, rel=0.005)


@on_two_devices
def test_two_processes_make_the_check_and_finish(taught, tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    calibration = searched(taught, tmp_path, 0.006, processes=2).calibrate()
    assert calibration.writing.weight == pytest.approx(0.5)
