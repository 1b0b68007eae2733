"""One recipe, trained and scored on text held out from its own corpus."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch

from benchmarks.quality.jobs import Job
from tokmend.model.budget import Budget, Run
from tokmend.model.course import Course
from tokmend.model.device import Device
from tokmend.model.held_out import held_out
from tokmend.model.initialize import Grown
from tokmend.model.inputs import ModelInputs
from tokmend.model.learner import Learner
from tokmend.model.objective import Objective
from tokmend.model.recipe import Recipe
from tokmend.model.rows import Start
from tokmend.model.score import score
from tokmend.model.snapshot import Snapshot
from tokmend.model.team import Team
from tokmend.model.train import train
from tokmend.progress import silent

_SCORED_BYTES = 8000

Change = Callable[[ModelInputs, Grown, Start], tuple[Grown, Start]]


@dataclass(frozen=True)
class Result:
    target: float
    english: float
    token_share: float
    parameters: int
    steps: int


@dataclass(frozen=True)
class Trial:
    name: str
    job: Job = field(default_factory=Job)
    seconds: int = 60
    """Of training alone, whatever came before it."""
    recipe: Recipe = field(default_factory=Recipe)
    change: Change | None = None
    learner: Callable[[Grown], type[Learner]] | None = None
    is_control: bool = False

    def run(self) -> Result:
        torch.manual_seed(0)
        with self.job.inputs() as inputs:
            course = Course(inputs, self.job.through("initialize"), Budget("time", self.seconds))
            grown, start = replace(course, is_control=self.is_control).open(Device.best())
            if self.change:
                with torch.no_grad():
                    grown, start = self.change(inputs, grown, start)
            steps = self._train(grown, start) if self.seconds else 0
            return _measure(inputs, grown, steps)

    def _train(self, grown: Grown, start: Start) -> int:
        # Scoring the validation slice is cut down with the budget, or it would take most of it.
        work = replace(grown.material.workload, validation_rows=2)
        material = replace(grown.material, workload=work)
        kind = self.learner(grown) if self.learner else Learner
        learner = kind(material, start, grown.old_pieces(), self.recipe, Team())
        with tempfile.TemporaryDirectory() as folder:
            snapshot = Snapshot(Path(folder, "snapshot"))
            run = train(learner, Budget("time", self.seconds), Run(), snapshot, 0, silent)
        learner.adapters.merge()
        return run.steps


def _measure(inputs: ModelInputs, grown: Grown, steps: int) -> Result:
    material, network = grown.material, grown.material.network
    work = replace(material.workload, held_out_bytes=_SCORED_BYTES)
    target, english, _ = held_out(inputs.texts, material.replay, network, work)
    before, after = (
        sum(len(each.encode(text)) for text in target.passages)
        for each in (Objective(network, inputs.old_tokenizer), material.objective)
    )
    losses = [score(material.objective, text.passages).bits_per_byte for text in (target, english)]
    return Result(losses[0], losses[1], after / before, network.parameters, steps)
