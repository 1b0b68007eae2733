"""A model that has a row for every id, as the initialize stage's files describe it."""

from pathlib import Path
from typing import NamedTuple

import torch

from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.dataset import Dataset
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.init.rows import InitialRows
from tokmend.model.inputs import ModelInputs
from tokmend.report.quality import Initialization

ROWS, REPLAY, TEACHING, RESULT = "rows.safetensors", "replay.json", "teaching.json", "rows.json"
LORA = "lora.safetensors"
"""A repair has one if it is resumed, or if its search added one."""


class Student(NamedTuple):
    """This one learns from the corpus."""

    model: LanguageModel
    growth: Growth
    dataset: Dataset


def open_grown(
    inputs: ModelInputs, folder: Path, device: torch.device
) -> tuple[Objective, Growth, Replay]:
    model, replay = LanguageModel.load(inputs.source, device), Replay.read(folder / REPLAY)
    result = Initialization.read(folder / RESULT)
    objective = replay.objective(model, inputs.tokenizer / "tokenizer.json")
    least = result.rows_after or inputs.min_rows or 0
    growth = Growth.plan(model.rows, objective.vocabulary_size, inputs.new_tokens.tokens, least)
    grow(model, growth, untie=not result.tied_after)
    return objective, growth, replay


def open_initialized(
    inputs: ModelInputs, folder: Path, device: torch.device
) -> tuple[Student, InitialRows]:
    objective, growth, replay = open_grown(inputs, folder, device)
    dataset = Dataset.prepare(inputs, objective, replay, growth)
    rows = InitialRows.read(folder / ROWS, device)
    rows.apply(objective.model)
    return Student(objective.model, growth, dataset), rows
