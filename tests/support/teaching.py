"""Jobs with a teacher, on a tiny model that has learned a tiny language."""

from tests.support.model_jobs import Stages, model_inputs
from tokmend.model.config import TrainConfig
from tokmend.model.data.collator import Example
from tokmend.model.device import best_device

TAUGHT = TrainConfig(has_teacher=True, int8=False)


def stages_of(source, folder, **fields):
    fields = {"budget_seconds": None, "budget_tokens": 6000, "config": TAUGHT} | fields
    return Stages(model_inputs(folder, source, **fields), folder)


def classroom_of(stages):
    return stages.job(0).classroom(best_device())[0]


def example_of(classroom, text):
    return Example(classroom.student.prefix, classroom.student.encode(text))
