"""The calibrate stage: training within the budget, the finished checkpoint, and the control."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from tokmend.model.budget import Budget, Run
from tokmend.model.course import Course
from tokmend.model.device import Device
from tokmend.model.export import export
from tokmend.model.held_out import held_out
from tokmend.model.initialize import REPLAY, RESULT
from tokmend.model.inputs import ModelInputs
from tokmend.model.launch import follow
from tokmend.model.probe import save_probe
from tokmend.model.replay import Replay
from tokmend.model.score import Scores, score
from tokmend.model.snapshot import Snapshot
from tokmend.model.workload import workload_for
from tokmend.progress import Progress
from tokmend.record import Record
from tokmend.report.quality import Calibration, Control, Initialization, TextName

CHECKPOINT, CONTROL_SCORES = "checkpoint", "control-scores.json"

_METHOD = "the target's rows, and LoRA merged into the layers"
_CURVE_POINTS = 100
_MOST_PASSES = 4
"""Over the corpus, under the default budget. A GPU would make dozens, and learn it by heart."""


class ControlScores(Record):
    """All that is kept of the control."""

    format_version: Literal[1] = 1
    scores: dict[TextName, Scores]


def calibrate(
    inputs: ModelInputs,
    initialized: Path,
    out: Path,
    checkpoints: Path,
    progress: Progress,
    sync_checkpoints: Callable[[], None] = lambda: None,
) -> Calibration:
    rows, device = Initialization.read(initialized / RESULT), Device.best()
    seconds = inputs.seconds(workload_for(device, rows.parameters_before).default_budget_seconds)
    budget = Budget("time", seconds)
    if inputs.budget_seconds is None and (size := inputs.texts.train.stat().st_size):
        budget = replace(budget, most_bytes=_MOST_PASSES * size)
    course = Course(inputs, initialized, budget, rows.seconds)
    snapshot = Snapshot(checkpoints / "repaired.safetensors", sync_checkpoints)
    # There is nothing to train a control on in a lexicon.
    has_control = inputs.control and inputs.texts.real_text
    run = _repair(course, snapshot, out, _within(progress, "", 0, 0.5 if has_control else 1))
    control = None
    if has_control:
        matched = Budget(inputs.control_match, run.spent(inputs.control_match))
        control = _control(
            Course(inputs, initialized, matched, is_control=True),
            replace(snapshot, path=checkpoints / "control.safetensors"),
            out,
            _within(progress, " the control", 0.5, 1),
        )
    return Calibration(
        method=_METHOD if run.steps else "none",
        device=device.place.type,
        budget_seconds=seconds,
        seconds=run.seconds,
        steps=run.steps,
        tokens=run.tokens,
        real_text=inputs.texts.real_text,
        replay_source=Replay.read(initialized / REPLAY).source,
        losses=tuple(run.losses[:: len(run.losses) // _CURVE_POINTS + 1]),
        kept_step=run.kept_step if run.steps else None,
        control=control,
    )


def _repair(course: Course, snapshot: Snapshot, out: Path, progress: Progress) -> Run:
    trained = follow(course, snapshot, progress)
    network = trained.grown.material.network
    network.device.release_memory()
    export(network, trained.grown.growth, trained.changed, out / CHECKPOINT)
    save_probe(network, out)
    return trained.run


def _control(course: Course, snapshot: Snapshot, out: Path, progress: Progress) -> Control:
    trained = follow(course, snapshot, progress)
    material, run = trained.grown.material, trained.run
    texts = held_out(course.inputs.texts, material.replay, material.network, material.workload)
    scores = {text.name: score(material.objective, text.passages) for text in texts}
    ControlScores(scores=scores).write(out / CONTROL_SCORES, indent=None)
    return Control(
        matched=course.budget.unit, seconds=run.seconds, steps=run.steps, tokens=run.tokens
    )


def _within(progress: Progress, suffix: str, low: float, high: float) -> Progress:
    def report(step: str, fraction: float, /, **metrics: float) -> None:
        progress(step + suffix, low + fraction * (high - low), **metrics)

    return report
