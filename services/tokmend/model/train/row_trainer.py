"""One step of teaching the new rows, by the lessons of a recipe."""

import math
import random
from collections.abc import Iterator, Sequence
from itertools import islice

import torch
from torch import nn

from tokmend.errors import TokmendError
from tokmend.model.config import TrainConfig
from tokmend.model.data.collator import Example
from tokmend.model.data.material import Material
from tokmend.model.device import is_out_of_memory, release_memory
from tokmend.model.recipes import Lesson, with_lora, with_writing
from tokmend.model.train.budget import Step, TrainState
from tokmend.model.train.classroom import Classroom
from tokmend.model.train.distributed import World
from tokmend.model.train.optimizer import adam, descend

_WARM_UP_STEPS = 5


class RowTrainer:
    """With several materials, each step takes one at random, so one set of rows serves them all."""

    def __init__(
        self,
        classroom: Classroom,
        lessons: Sequence[Lesson],
        materials: Sequence[Material],
        config: TrainConfig,
        world: World,
    ) -> None:
        rows, lora = classroom.rows, classroom.lora
        self.model, self.weights, self.world = classroom.model, nn.ModuleList([rows, lora]), world
        scale = config.learning_rate / rows.learning_rate if config.learning_rate else 1
        self.optimizer = adam([*rows.groups(scale), *lora.groups(scale)], self.model.device)
        self._classroom, self._materials = classroom, materials
        self._lessons = with_lora(lessons) if lora else lessons
        self.writing_weight, self._parts = 0.0, 1
        self._batches: Iterator[tuple[Lesson, list[Example]]] = iter(())

    def begin(self, seed: int) -> None:
        self._batches = self._draw(random.Random(seed))

    def advance(self, state: TrainState, done: float) -> Step | None:
        if (drawn := next(self._batches, None)) is None:
            return None
        lesson, examples = with_writing(drawn[0], self.writing_weight), drawn[1]
        with self._classroom.quantized():
            while (loss := self._try_gradient(lesson, examples)) is None:
                self._use_less_memory(len(examples))
        rate = min((state.steps + 1) / _WARM_UP_STEPS, 1, 1.25 * (1 - done))
        moved = descend(self.optimizer, self.world, rate)
        shared = len(examples[0].prompt) if examples[0].prompt == examples[-1].prompt else 0
        tokens = sum(len(each.prompt) + len(each.answer) - shared for each in examples)
        decode = self._materials[0].student.tokenizer.decode
        size = sum(len(decode(self._classroom.pieces.spell(e.answer)).encode()) for e in examples)
        return Step(
            loss if moved else math.nan, round(tokens * lesson.depth), round(size * lesson.depth)
        )

    def validate(self, state: TrainState) -> None:
        """The rates end at zero and the teacher cannot be overfitted, so the last state is kept."""

    def _draw(self, rng: random.Random) -> Iterator[tuple[Lesson, list[Example]]]:
        sources = dict.fromkeys(lesson.source for lesson in self._lessons)
        streams = {source: [source(each, rng) for each in self._materials] for source in sources}
        is_left = True
        while is_left:
            is_left = False
            for lesson in self._lessons:
                for examples in islice(rng.choice(streams[lesson.source]), 1):
                    is_left = True
                    yield lesson, examples

    @torch.enable_grad()
    def _try_gradient(self, lesson: Lesson, examples: list[Example]) -> float | None:
        """Return None when memory ran out. Its tensors are free only once the exception is gone."""
        self.weights.zero_grad()
        total, parts = 0.0, min(self._parts, len(examples))
        try:
            for part in range(parts):
                outputs = self._classroom.outputs(lesson, examples[part::parts])
                loss = torch.stack([weight * each(outputs) for each, weight in lesson.losses]).sum()
                if loss.requires_grad:  # A recurrent model's first layers can give no gradient.
                    torch.autograd.backward(loss / parts)
                total += loss.item() / parts
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return None
            raise
        return total

    def _use_less_memory(self, examples: int) -> None:
        release_memory(self.model.device)
        if self._parts >= examples:
            message = "one row of text does not fit in memory beside the model; use a larger worker"
            raise TokmendError("out-of-memory", message)
        self._parts *= 2
