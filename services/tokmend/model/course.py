"""One model's training from its first load: the repaired model's, or its control's."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch

from tokmend.model.budget import Budget, Run
from tokmend.model.device import Device
from tokmend.model.factors import Factors
from tokmend.model.growth import Growth
from tokmend.model.initialize import REPLAY, Grown, open_initialized
from tokmend.model.inputs import ModelInputs
from tokmend.model.learner import Learner
from tokmend.model.material import Material
from tokmend.model.network import Network
from tokmend.model.objective import Objective
from tokmend.model.replay import Replay
from tokmend.model.rows import Start
from tokmend.model.snapshot import Snapshot
from tokmend.model.team import Team
from tokmend.model.train import train
from tokmend.model.workload import workload_for
from tokmend.progress import Progress


@dataclass(frozen=True)
class Trained:
    grown: Grown
    run: Run
    changed: list[str]
    """The layers' weights that differ from the source's."""


@dataclass(frozen=True)
class Course:
    inputs: ModelInputs
    initialized: Path
    budget: Budget
    spent_seconds: float = 0.0
    is_control: bool = False

    def follow(self, snapshot: Snapshot, team: Team, progress: Progress) -> Trained:
        began, inputs = time.monotonic(), self.inputs
        recipe = inputs.recipe.for_control() if self.is_control else inputs.recipe
        device = Device.best(team.rank)
        grown, start = self.open(device)
        if not inputs.texts.real_text:
            return Trained(grown, Run(self.spent_seconds + time.monotonic() - began), [])
        torch.manual_seed(inputs.seed)
        learner = Learner(grown.material, start, grown.old_pieces(), recipe, team)
        [seconds] = team.total([time.monotonic() - began], device.place)
        run = Run(self.spent_seconds + seconds / team.size)
        run = train(learner, self.budget, run, snapshot, inputs.seed, progress)
        changed = learner.adapters.merge()
        return Trained(grown, run, changed if run.kept_step else [])

    def open(self, device: Device) -> tuple[Grown, Start]:
        if not self.is_control:
            return open_initialized(self.inputs, self.initialized, device)
        network = Network.load(self.inputs.source, device)
        replay, work = (
            Replay.read(self.initialized / REPLAY),
            workload_for(device, network.parameters),
        )
        objective = Objective(network, self.inputs.old_tokenizer, replay.turn_end)
        growth = Growth(network.rows, network.rows, ())
        material = Material.prepare(self.inputs, objective, work, replay, growth)
        start = Start.of(network, material.usage, Factors.fit(material.usage, 0, 0))
        return Grown(material, growth), start
