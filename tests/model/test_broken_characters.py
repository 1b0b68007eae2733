"""A tied row is like its last byte, so a model is drawn to write it inside another character."""

from dataclasses import replace

import pytest
import torch

from tests.support.model_jobs import DEEDS, WORDS, Stages, model_inputs
from tests.support.speaker import speaking_model
from tokmend.model.config import TrainConfig
from tokmend.model.data.collator import Example
from tokmend.model.data.sources import echoes, fragments
from tokmend.model.device import best_device
from tokmend.model.losses.whole_characters import whole_characters
from tokmend.model.recipes import READING, RECIPES
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.distributed import World
from tokmend.model.train.loop import train
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.progress import silent


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    folder, config = tmp_path_factory.mktemp("bytes"), TrainConfig(has_teacher=True, int8=False)
    source = speaking_model(folder, in_bytes=True)
    inputs = model_inputs(folder, source, budget_seconds=None, budget_tokens=0, config=config)
    (stages := Stages(inputs, folder)).initialize()
    return stages


def breaking(stages, lessons):
    """Train, and give the probability of a new token inside a character of text in old pieces."""
    torch.manual_seed(0)
    classroom, _ = stages.job(0).classroom(best_device())
    student, rare = classroom.student, [word[1:] for word in WORDS]
    material = replace(classroom.material, lines=[*classroom.material.lines, *rare])
    trainer = RowTrainer(classroom, lessons, [material], stages.inputs.config, World())
    train(trainer, Budget("steps", 40), TrainState(), None, 0, silent)
    spelled = [classroom.pieces.spell(student.encode(deed)) for deed in DEEDS]
    outputs = classroom.outputs(READING, [Example(student.prefix, ids) for ids in spelled])
    is_inside = outputs.softmax.continues[outputs.batch.labels]
    return outputs.logprobs[is_inside, -len(WORDS) :].exp().sum(1).mean().item()


def test_the_loss_and_the_fragments_each_hold_back_broken_characters(stages):
    both = [each for each in RECIPES["full"].lessons if each.source in (echoes, fragments)]
    loss_alone = [each for each in both if each.source is echoes]
    neither = [
        replace(each, losses=tuple(pair for pair in each.losses if pair[0] is not whole_characters))
        for each in loss_alone
    ]
    found = [breaking(stages, lessons) for lessons in (neither, loss_alone, both)]
    assert found[0] > 1.4 * found[1] and found[1] > 2 * found[2]
