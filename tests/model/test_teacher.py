"""Distilling from the original, on a tiny model that has learned a tiny language."""

import json
import shutil
from dataclasses import replace
from itertools import islice

import pytest
import regex
import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer

from tests.support.model_jobs import WORDS, Stages, model_inputs, sentences
from tests.support.tiny_models import ENGLISH, tiny_model, tiny_tokenizer
from tokmend.errors import InputError
from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.config import TrainConfig
from tokmend.model.data.conversations import _FROM_ENGLISH, _INTO_ENGLISH, _OTHERS, Interview
from tokmend.model.data.objective import Objective, Role
from tokmend.model.data.teacher import Boundaries, OldPieces
from tokmend.model.device import best_device
from tokmend.model.evaluate.score import score
from tokmend.model.initialize.input_rows import echoed
from tokmend.model.initialize.knowledge import teacher_weight
from tokmend.model.initialize.piece_states import early_changes
from tokmend.model.initialize.vocabulary import costly_ids
from tokmend.report.tokenizer import NewToken

TAUGHT = TrainConfig(teacher_weight=1.0, int8=False)


def growth_of(*pieces):
    tokens = [
        NewToken(id=10 + at, text="", kind="new", count=1, old_ids=each)
        for at, each in enumerate(pieces)
    ]
    return Growth(10, 10 + len(tokens), tuple(tokens))


@pytest.fixture(scope="module")
def speaker(tmp_path_factory):
    """This model spells the language well, letter by letter."""
    letters = tiny_tokenizer(tmp_path_factory.mktemp("letters"), "qwen2")
    tokenizer = Tokenizer.from_file(str(letters / "tokenizer.json"))
    tokenizer.add_tokens(sorted(set("".join(WORDS))))
    tokenizer.save(str(letters / "tokenizer.json"))
    folder = tiny_model(tmp_path_factory.mktemp("speaker"), "llama", letters)
    model = LanguageModel.load(folder, best_device())
    objective = Objective(model, folder / "tokenizer.json")
    rows = objective.stream([*sentences(200, seed=5), *ENGLISH * 3], 48, 0)
    optimizer = torch.optim.Adam(model.module.requires_grad_().parameters(), 0.005, (0.9, 0.95))
    for _ in range(200):
        batch = objective.collate([*islice(rows, 6)])
        logits = model.logits(batch.inputs).flatten(0, 1)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, batch.labels.flatten()).backward()
        optimizer.step()
    model.module.save_pretrained(folder)
    return folder


def stages_of(source, folder, **fields):
    fields = {"budget_seconds": None, "budget_tokens": 6000, "config": TAUGHT} | fields
    return Stages(model_inputs(folder, source, **fields), folder)


@pytest.fixture(scope="module")
def taught(speaker, tmp_path_factory):
    stages = stages_of(speaker, tmp_path_factory.mktemp("taught"))
    stages.finish()
    return stages


def test_every_boundary_of_the_student_is_one_of_the_teacher():
    found = OldPieces(growth_of((1, 2), (3, 4, 5))).align(torch.tensor([[5, 10, 7], [11, 11, 0]]))
    assert found.ids.tolist() == [[5, 1, 2, 7, 0, 0, 0], [3, 4, 5, 3, 4, 5, 0]]
    assert found.ends.tolist() == [[0, 2, 3], [2, 5, 6]]


def test_a_piece_that_a_merge_would_take_seldom_begins_the_next_token():
    old = OldPieces(growth_of((1, 2), (1, 2, 3)))
    text = torch.tensor([10, 4] * 30 + [11, 4] * 10 + [10, 3] * 10)
    found = Boundaries.count(text, old, 12, torch.device("cpu"))
    pairs = zip(found.tokens.tolist(), found.pieces.tolist(), strict=True)
    shares = dict(zip(pairs, found.shares.tolist(), strict=True))
    assert shares == pytest.approx({(1, 2): 0.01, (10, 3): 0.5}, abs=0.005)
    assert found.of_pair.tolist() == pytest.approx([0.8, 0.2], abs=0.02)


def test_a_token_is_costly_by_its_error_for_each_token_that_it_saves():
    growth = growth_of((1, 2), (1, 3), (1, 4), (1, 5), (1, 2, 3, 4), (1, 6))
    assert costly_ids(growth, torch.tensor([1, 1, 1, 3, 3, torch.nan])) == [13]


def test_the_teacher_counts_for_less_the_less_it_knows():
    weights = [teacher_weight(ratio) for ratio in (0.7, 1.1, 1.25, 1.5)]
    assert weights[0] == weights[1] > weights[2] > weights[3] == 0


def test_a_model_that_never_saw_the_language_is_no_teacher(speaker, tmp_path):
    def initialized(source, name):
        return stages_of(
            source, tmp_path / name, config=TrainConfig(), budget_tokens=0
        ).initialize()

    stranger = initialized(tiny_model(tmp_path / "random", "qwen3"), "stranger")
    assert stranger.distillation is None
    assert stranger.loss_ratio > 5 * initialized(speaker, "speaker").loss_ratio


def test_distilled_input_rows_are_read_more_like_their_pieces_than_means_are(speaker, taught):
    def distance(stages):
        trainer = stages.trainer()
        model, batch = trainer.model, trainer.dataset.objective.collate(trainer._validation[:1])
        old = trainer._losses._teacher.pieces.align(batch.inputs["input_ids"])
        wanted = model.states({"input_ids": old.ids})[0, old.ends[0]]
        return (model.states(batch.inputs)[0] - wanted).square().mean()

    config = TAUGHT.model_copy(update={"rows": "mean"})
    means = stages_of(speaker, taught.folder / "means", config=config)
    means.initialize()
    assert distance(taught) < 0.7 * distance(means)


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
    ("wordings", "text", "answer", "is_kept"),
    [
        (_INTO_ENGLISH, "नेपाल सुन्दर देश हो।", "Nepal is a beautiful country.", True),
        (_INTO_ENGLISH, "नेपाल सुन्दर देश हो।", 'The text "नेपाल सुन्दर देश हो।" is', False),
        (_FROM_ENGLISH, "Kit lives in a beautiful country.", "Kit सुन्दर देशमा बस्छ।", True),
        (_FROM_ENGLISH, "Kit lives in a beautiful country.", "Here is the translation:", False),
        (_FROM_ENGLISH, "Kit lives in a beautiful country.", "देश " * 12, False),
        (_OTHERS, "नेपाल सुन्दर देश हो।", '{"text": "नेपाल सुन्दर देश हो।"}', True),
        (_OTHERS, "नेपाल सुन्दर देश हो।", "", False),
    ],
)
def test_answers_that_loop_or_fail_to_translate_are_not_taught(wordings, text, answer, is_kept):
    interview = Interview(None, None, "Nepali", regex.compile(r"\p{Devanagari}"), None)
    assert interview._is_sound(wordings, text, answer) == is_kept


def test_a_student_that_reads_no_new_token_has_the_teachers_layers(taught):
    trainer = taught.trainer()

    def penalty(text):
        batch = trainer.dataset.objective.collate([trainer.dataset.objective.row(text)])
        return trainer._losses._terms(batch, 0).penalty.item()

    assert penalty(ENGLISH[0]) == pytest.approx(0, abs=1e-4)
    assert penalty(sentences(1, seed=3)[0]) > 0.1


def test_the_student_learns_from_the_teacher_alone_to_write_new_tokens(taught):
    held_out = taught.inputs.texts.held_out.read_text().splitlines()
    start, trained = (taught.train(steps, name=str(steps)) for steps in (0, 40))
    before, after = (score(each.dataset.objective, held_out) for each in (start, trained))
    assert after.bits_per_byte < 0.9 * before.bits_per_byte
    assert taught.initialization.distillation.exchanges > 0
    evaluation, promise = taught.evaluate()
    assert promise.status == "kept", promise.detail
    assert evaluation.generation.new_token_share > 0.5


def test_the_teacher_stays_the_original_while_the_student_changes(taught):
    trainer = taught.trainer()
    rows = [*islice(trainer.dataset.target_rows(0), 3)]
    for _ in range(3):
        trainer.step(rows, [], 1, 0)
    batch, losses = trainer.dataset.objective.collate(rows[:1]), trainer._losses
    reading, _ = losses._read(batch)
    columns = losses._sample(batch.labels[batch.labels >= 0], True)
    original = LanguageModel.load(taught.inputs.source, best_device())
    old = torch.tensor([losses._teacher.pieces.spell(rows[0].ids)])
    expected = original.logits({"input_ids": old})[0, -1].softmax(0)
    found = losses._probs(reading.before[-1:], columns)[0, columns.places[: len(expected)]]
    assert torch.allclose(found / found.sum(), expected, atol=1e-5)  # Padding rows aside.


def test_two_runs_with_a_budget_of_tokens_give_equal_tensors(speaker, taught, tmp_path):
    again = stages_of(speaker, tmp_path)
    first, second = (
        load_file(f / "model.safetensors") for f in (taught.checkpoint, again.finish())
    )
    assert 6000 <= again.calibration.tokens < 7000
    assert again.calibration.kept_step > 0
    assert all(torch.equal(first[name], second[name]) for name in first)


def test_a_head_that_is_kept_tied_learns_too(speaker, taught, tmp_path):
    stages = stages_of(speaker, tmp_path, config=TAUGHT.model_copy(update={"keep_tied": True}))
    tensors = load_file(stages.finish() / "model.safetensors")
    assert stages.initialization.tied_after
    assert stages.initialization.untying_gain == taught.initialization.untying_gain
    assert "lm_head.weight" not in tensors
    assert stages.calibration.kept_step > 0
    assert stages.evaluate()[1].status == "kept"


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


def test_a_windows_echo_spells_out_the_token_that_it_was_drawn_for():
    old, window = OldPieces(growth_of((1, 2), (3, 4, 5))), [0, *[10] * 6, 11, *[7] * 7]
    [found] = echoed(torch.tensor([window]), old, line_break=[9]).tolist()
    assert found == [*window, 9, 1, 2, 1, 2, 1, 2, 3, 4, 5, 7, 7, 7, 7, 7]


def test_a_windows_echo_reaches_its_token_where_tokens_have_many_pieces():
    old = OldPieces(growth_of((1,) * 6, (3, 4, 5, 6)))
    [found] = echoed(torch.tensor([[0, *[10] * 6, 11, *[7] * 7]]), old, line_break=[9]).tolist()
    assert found[-15:] == [9, *[1] * 9, 3, 4, 5, 6, 7]


def test_read_mode_refuses_a_model_that_does_not_write(tmp_path):
    stages = stages_of(tiny_model(tmp_path / "source", "bert"), tmp_path, mode="read")
    with pytest.raises(InputError, match="--mode read is for models that write"):
        stages.initialize()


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
    dataset = Stages(inputs, tmp_path).trainer().dataset
    row, decode = [*islice(dataset.target_rows(0), 3)][2], dataset.objective.tokenizer.decode
    answered = [i for i, role in zip(row.labels, row.roles, strict=True) if role is Role.ANSWER]
    assert decode(answered, skip_special_tokens=False) == f"{answer}<|im_end|>"
    assert f"user\n{question}<|im_end|>" in decode(row.ids, skip_special_tokens=False)
