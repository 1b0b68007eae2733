"""The runs of training that the initialize stage makes, on one device or on all of them."""

import tempfile
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import TypeAdapter

from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.compute import Compute, reproducible
from tokmend.model.data.conversations import Teaching
from tokmend.model.data.replay import Replay
from tokmend.model.data.vocabularies import Vocabularies
from tokmend.model.device import best_device, trim_heap
from tokmend.model.init.token_rows import TaughtRows
from tokmend.model.inputs import ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.recipes import Lesson
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.classroom import Classroom, int8_layers
from tokmend.model.train.distributed import World
from tokmend.model.train.launch import process_count, torchrun
from tokmend.model.train.loop import train
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.model.train.snapshot import Snapshot
from tokmend.progress import Progress

_ROWS, _LORA, _STATE = "rows.safetensors", "lora.safetensors", "state.json"


@dataclass(frozen=True)
class _Course:
    inputs: ModelInputs
    lessons: Sequence[Lesson]
    dropped: Sequence[Collection[str]]
    """Each is a vocabulary to train in, named by the candidates that it lacks."""
    budget: Budget
    seed: int

    def run(
        self,
        classroom: Classroom,
        state: TrainState,
        snapshot: Snapshot | None,
        world: World,
        progress: Progress,
    ) -> TrainState:
        vocabularies = Vocabularies(self.inputs, classroom.student)
        materials = [
            classroom.material_for(vocabularies.without(each)) if each else classroom.material
            for each in self.dropped
        ]
        trainer = RowTrainer(classroom, self.lessons, materials, self.inputs.config, world)
        return train(trainer, self.budget, state, snapshot, self.seed, progress)


@dataclass(frozen=True)
class _SharedCourse:
    """Each process builds the classroom anew. The weights come and go through `folder`."""

    course: _Course
    growth: Growth
    tied: bool
    replay: Replay
    teaching: Teaching
    folder: Path

    @torch.no_grad()
    def run(self, snapshot: Snapshot, world: World, progress: Progress) -> None:
        began, inputs = time.monotonic(), self.course.inputs
        model = LanguageModel.load(inputs.source, best_device(world.rank))
        student = self.replay.objective(model, inputs.tokenizer / "tokenizer.json")
        grow(model, self.growth, untie=not self.tied)
        TaughtRows.read(self.folder / _ROWS).apply(model, self.growth.ids)
        with reproducible(inputs):
            int8 = int8_layers(inputs, student)
            classroom = Classroom(inputs, student, self.growth, self.replay, self.teaching, int8)
            classroom.lora.read(self.folder / _LORA)
            state = TrainState(world.mean([time.monotonic() - began], model.device)[0])
            state = self.course.run(classroom, state, snapshot, world, progress)
        if world.rank == 0:
            TaughtRows(*classroom.rows()).write(self.folder / _ROWS)
            classroom.lora.write(self.folder / _LORA)
            (self.folder / _STATE).write_bytes(TypeAdapter(TrainState).dump_json(state))


@dataclass
class School:
    inputs: ModelInputs
    classroom: Classroom
    compute: Compute
    journal: Journal
    tokens: int
    steps: int = 0
    runs: int = 0

    def train(
        self,
        lessons: Sequence[Lesson],
        dropped: Sequence[Collection[str]],
        share: float,
        progress: Progress,
    ) -> None:
        seconds, tokens = share * self.compute.most_seconds, share * self.compute.most_tokens
        budget, seed = Budget("time", seconds, most_tokens=tokens), self.inputs.seed + self.steps
        course = _Course(self.inputs, lessons, dropped, budget, seed)
        folder, self.runs = self.journal.folder, self.runs + 1
        name, sync = f"rows-{self.runs}.safetensors", self.journal.sync
        snapshot = Snapshot(folder / name, sync) if folder else None
        if process_count(self.inputs) > 1 and seconds and tokens:
            state = self._share(course, snapshot, progress)
        else:
            state = course.run(self.classroom, TrainState(), snapshot, World(), progress)
        self.steps, self.tokens = self.steps + state.steps, self.tokens + state.tokens
        trim_heap()

    def _share(self, course: _Course, snapshot: Snapshot | None, progress: Progress) -> TrainState:
        room, model = self.classroom, self.classroom.model
        with tempfile.TemporaryDirectory() as name:
            TaughtRows(*room.rows()).write((folder := Path(name)) / _ROWS)
            room.lora.write(folder / _LORA)
            job = _SharedCourse(course, room.growth, model.tied, room.replay, room.teaching, folder)
            model.module.to("cpu")  # The first process needs this GPU for a copy of its own.
            torchrun(job, self.inputs, snapshot or Snapshot(folder / "snapshot"), progress)
            model.module.to(model.device)
            room.rows.start_from(TaughtRows.read(folder / _ROWS))
            room.lora.read(folder / _LORA)
            return TypeAdapter(TrainState).validate_json((folder / _STATE).read_bytes())
