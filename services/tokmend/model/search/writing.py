"""Calibration that also teaches the model to write its new tokens, as far as it can afford to.

Writing costs bits per byte, and is paid for from the room that the search left in them.
"""

import random
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean
from typing import Self

import torch

from tokmend.model.compute import Compute
from tokmend.model.data import sources
from tokmend.model.data.dataset import split_lines
from tokmend.model.inputs import ModelInputs
from tokmend.model.journal import Journal
from tokmend.model.recipes import READING, RECIPES
from tokmend.model.search.passage_loss import AIM, PassageLoss, validation_prompts
from tokmend.model.train.budget import Step, TrainState
from tokmend.model.train.classroom import Classroom
from tokmend.model.train.distributed import World
from tokmend.model.train.row_trainer import RowTrainer
from tokmend.report.quality import Initialization, Writing

_ROOM_A_WEIGHT, _MOST_WEIGHT = 0.005, 1.6
"""A weight of 1 cost about this much on a model of 350M parameters."""
_MISQUOTED_SHARE = 0.5
"""Writing may take this share of the margin for a skill, since reading takes from it too."""
_QUOTATIONS_A_PROMPT = 2.5


@dataclass(frozen=True)
class WritingPlan:
    inputs: ModelInputs
    weight: float

    @classmethod
    def of(cls, inputs: ModelInputs, rows: Initialization) -> Self | None:
        """There is none unless the search measured this vocabulary, and found room."""
        tried = rows.distillation.tried if rows.distillation else ()
        kept = next((size for size in tried if size.passed and size.new_tokens == rows.rows), None)
        room = AIM * inputs.margins.target - kept.loss_change if kept else 0
        if room <= 0 or not RECIPES[inputs.mode].writes_new_tokens:
            return None
        return cls(inputs, min(room / _ROOM_A_WEIGHT, _MOST_WEIGHT))

    def trainer(self, classroom: Classroom, world: World, done: float) -> RowTrainer:
        return _WritingTrainer(self, classroom, world, halfway=(1 + done) / 2)

    def outcome(self, state: TrainState) -> Writing | None:
        """Give None until the check has been made."""
        if state.writing_costs is None:
            return None
        (change, misquoted), margins = state.writing_costs, self.inputs.margins
        passed = (
            change <= AIM * margins.target and misquoted <= AIM * _MISQUOTED_SHARE * margins.skill
        )
        return Writing(weight=self.weight, loss_change=change, misquoted=misquoted, passed=passed)

    @torch.no_grad()
    def costs(self, classroom: Classroom) -> list[float]:
        """Give the change in bits per byte, and the share misquoted, on the validation split."""
        inputs, model, lines = self.inputs, classroom.model, split_lines(self.inputs.texts)[1]
        prompts = validation_prompts(Compute.of(inputs, model.device, model.stored.parameters))
        # With no LoRA and its new ids silenced, the grown model is the original. It is scored
        # again, since the search may have run on another kind of device, with other passages.
        classroom.growth.silence(model, classroom.rows.ids)
        original = classroom.replay.objective(model, inputs.old_tokenizer)
        loss = PassageLoss(original, lines, prompts, Journal())
        classroom.rows.write()
        with classroom.lora.applied():
            change = loss.change(classroom.student, inputs.new_tokens.tokens)
        with classroom.quantized():
            return [change, misquoted(classroom, lines, round(_QUOTATIONS_A_PROMPT * prompts))]


def misquoted(classroom: Classroom, lines: list[str], count: int) -> float:
    """Give the share of quotations in which a wrong new token is ever the first choice."""
    material, pieces = replace(classroom.material, lines=lines), classroom.pieces
    batches, found = sources.echoes(material, random.Random(0)), list[bool]()

    def is_wrong(choice: int, rest: list[int]) -> bool:
        return choice in pieces.of and any(map(int.__ne__, pieces.of[choice], pieces.spell(rest)))

    for examples in islice(batches, count // material.preset.examples + 1):
        outputs = classroom.outputs(READING, examples)
        choices = iter(outputs.softmax.ids[outputs.logprobs.argmax(1)].tolist())
        for answer in (each.answer for each in examples):
            chosen = list(islice(choices, len(answer)))
            found.append(any(is_wrong(each, answer[at:]) for at, each in enumerate(chosen)))
    return fmean(found or [0])


class _WritingTrainer(RowTrainer):
    """Another model may pay more, so the costs are measured halfway.

    Where they are too high the other half trains without writing.
    """

    def __init__(
        self, plan: WritingPlan, classroom: Classroom, world: World, *, halfway: float
    ) -> None:
        given = classroom.recipe.lessons, [classroom.material], plan.inputs.config, world
        super().__init__(classroom, *given)
        self._plan, self._halfway = plan, halfway

    def advance(self, state: TrainState, done: float) -> Step | None:
        if state.writing_costs is None and done >= self._halfway:
            costs = self._plan.costs(self._classroom)
            state.writing_costs = self.world.mean(costs, self.model.device)
        found = self._plan.outcome(state)
        self.writing_weight = 0 if found and not found.passed else self._plan.weight
        return super().advance(state, done)
