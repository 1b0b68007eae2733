"""The calibrate stage: training within the budget, then the finished checkpoint."""

import json
from pathlib import Path

from tokmend.model.adapters import Adapters
from tokmend.model.budget import Budget
from tokmend.model.export import export
from tokmend.model.initialize import open_initialized
from tokmend.model.inputs import ModelInputs
from tokmend.model.passages import read_lines
from tokmend.model.probe import save_probe
from tokmend.model.replay import GENERATED
from tokmend.model.train import Run, train
from tokmend.progress import Progress
from tokmend.report.quality import Calibration, Initialization


def calibrate(
    inputs: ModelInputs, initialized: Path, out: Path, checkpoints: Path, progress: Progress
) -> Calibration:
    network, objective, growth = open_initialized(inputs, initialized)
    seconds = inputs.budget_seconds
    if seconds is None:
        seconds = network.device.default_budget_seconds(network.parameters)
    budget = Budget(seconds, inputs.recipe, Initialization.read(initialized / "rows.json").seconds)
    run, changed = Run(), list[str]()
    if inputs.texts.real_text:
        adapters = Adapters(network, growth.ids, inputs.recipe)
        target = objective.stream(read_lines(inputs.texts.train), 96, inputs.seed)
        replay = objective.stream(json.loads((initialized / "english.json").read_text()), 96, 0)
        run = train(adapters, objective, target, replay, inputs.recipe, budget, progress)
        changed = adapters.merge()
    export(network, growth, changed, out / "checkpoint")
    save_probe(network, out)
    return Calibration(
        method="LoRA" if run.steps else "none",
        device=network.device.place.type,
        budget_seconds=seconds,
        seconds=budget.spent,
        steps=run.steps,
        tokens=run.tokens,
        real_text=inputs.texts.real_text,
        replay_source=inputs.texts.english_source or GENERATED,
        losses=tuple(run.losses[:: len(run.losses) // 100 + 1]),
    )
