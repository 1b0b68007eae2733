"""One model's training from its first load: the repaired model's, or its control's."""

import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.compute import reproducible
from tokmend.model.data.conversations import Teaching
from tokmend.model.data.dataset import Dataset
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device
from tokmend.model.init.bigrams import BigramFactors
from tokmend.model.init.rows import InitialRows
from tokmend.model.init.student import (
    LORA,
    REPLAY,
    RESULT,
    ROWS,
    TEACHING,
    Student,
    open_grown,
    open_initialized,
)
from tokmend.model.init.token_rows import TaughtRows
from tokmend.model.inputs import ModelInputs
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.classroom import Classroom, int8_layers
from tokmend.model.train.distributed import World
from tokmend.model.train.learner import Learner
from tokmend.model.train.loop import train
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.model.train.snapshot import Snapshot
from tokmend.model.train.trainer import Trainer
from tokmend.progress import Progress
from tokmend.report.quality import Initialization


@dataclass(frozen=True)
class TrainResult:
    objective: Objective
    growth: Growth
    state: TrainState
    changed: list[str]
    """These weights of the layers differ from the source's."""


@dataclass(frozen=True)
class TrainJob:
    inputs: ModelInputs
    initialized: Path
    budget: Budget
    is_control: bool = False
    row_trainer: Callable[[Classroom, World, float], RowTrainer] | None = None
    """It replaces the plain one, and is given the share of the budget that is spent."""

    def run(self, snapshot: Snapshot, world: World, progress: Progress) -> TrainResult:
        began, inputs, device = time.monotonic(), self.inputs, best_device(world.rank)
        rows, state = Initialization.read(self.initialized / RESULT), TrainState()
        taught = None if self.is_control else rows.distillation
        if not self.is_control:
            state = TrainState(rows.seconds, tokens=taught.tokens if taught else 0)

        def trained(trainer: Learner) -> TrainState:
            state.seconds += world.mean([time.monotonic() - began], device)[0]
            if not inputs.texts.real_text:
                return state
            # With the seed that trained these rows, it would read the same text again.
            seed = inputs.seed + was_trained * zlib.crc32((self.initialized / ROWS).read_bytes())
            return train(trainer, self.budget, state, snapshot, seed, progress)

        has_lora = (self.initialized / LORA).exists() and not self.is_control
        was_trained = has_lora or taught is not None
        with reproducible(inputs):
            if taught:
                classroom, growth = self.classroom(device)
                if self.row_trainer:
                    state = trained(self.row_trainer(classroom, world, self.budget.fraction(state)))
                else:
                    lessons, materials = classroom.recipe.lessons, [classroom.material]
                    state = trained(RowTrainer(classroom, lessons, materials, inputs.config, world))
                if state.steps:
                    classroom.rows.write()
                return TrainResult(classroom.student, growth, state, classroom.lora.merge())
            student, first = self.open(device)
            config = inputs.config.for_control() if self.is_control else inputs.config
            lora = load_file(self.initialized / LORA) if has_lora else None
            trainer = Trainer(student, first, config, world, lora)
            state = trained(trainer)
        changed = trainer.adapters.merge()
        changed = changed if state.kept_step or lora else []
        return TrainResult(student.dataset.objective, student.growth, state, changed)

    @torch.no_grad()
    def classroom(self, device: torch.device) -> tuple[Classroom, Growth]:
        student, growth, replay = open_grown(self.inputs, self.initialized, device)
        TaughtRows.read(self.initialized / ROWS).apply(student.model, growth.ids)
        teaching, int8 = (
            Teaching.read(self.initialized / TEACHING),
            int8_layers(self.inputs, student),
        )
        classroom = Classroom(self.inputs, student, growth, replay, teaching, int8)
        classroom.lora.read(self.initialized / LORA)
        return classroom, growth

    def open(self, device: torch.device) -> tuple[Student, InitialRows]:
        if not self.is_control:
            return open_initialized(self.inputs, self.initialized, device)
        model = LanguageModel.load(self.inputs.source, device)
        replay = Replay.read(self.initialized / REPLAY)
        objective = replay.objective(model, self.inputs.old_tokenizer)
        growth = Growth(model.rows, model.rows, ())
        dataset = Dataset.prepare(self.inputs, objective, replay, growth)
        rows = InitialRows.of(model, dataset.stats, BigramFactors.fit(dataset.stats, 0, 0))
        return Student(model, growth, dataset), rows
