"""Jobs with a teacher, on a tiny model that has learned a tiny language."""

import shutil

from tests.support.model_jobs import Stages, model_inputs
from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.config import TrainConfig
from tokmend.model.data.collator import Example
from tokmend.model.device import best_device

TAUGHT = TrainConfig(has_teacher=True, int8=False)


def stages_of(source, folder, **fields):
    fields = {"budget_seconds": None, "budget_tokens": 6000, "config": TAUGHT} | fields
    return Stages(model_inputs(folder, source, **fields), folder)


def untied(source, folder):
    """Copy the model, with a head of its own."""
    model = LanguageModel.load(source, best_device())
    grow(model, Growth(model.rows, model.rows, ()), untie=True)
    model.module.save_pretrained(shutil.copytree(source, folder))
    return folder


def classroom_of(stages):
    return stages.job(0).classroom(best_device())[0]


def example_of(classroom, text):
    return Example(classroom.student.prefix, classroom.student.encode(text))
