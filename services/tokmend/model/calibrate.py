"""The calibrate stage: training within the budget, the finished checkpoint, and the control."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tokmend.model.checkpoint.probe import save_probe
from tokmend.model.checkpoint.save import CHECKPOINT, save_checkpoint
from tokmend.model.checkpoint.suppress import suppress_new_ids
from tokmend.model.compute import Compute
from tokmend.model.data import passages
from tokmend.model.data.held_out import held_out
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device, release_memory
from tokmend.model.evaluate.score import CONTROL_SCORES, ControlScores, score
from tokmend.model.init.student import REPLAY, RESULT
from tokmend.model.inputs import ModelInputs
from tokmend.model.recipes import RECIPES
from tokmend.model.search.writing import WritingPlan
from tokmend.model.train.budget import Budget, TrainState
from tokmend.model.train.job import TrainJob
from tokmend.model.train.launch import launch
from tokmend.model.train.snapshot import Snapshot
from tokmend.progress import Progress, within
from tokmend.report.quality import Calibration, Control, Initialization

_CORPUS_METHOD = "the target's rows, and LoRA merged into the layers"
_CURVE_POINTS = 100
_MOST_PASSES = 4
"""The default budget ends after these. A GPU would make dozens, and learn the corpus by heart."""


def calibrate(
    inputs: ModelInputs,
    initialized: Path,
    out: Path,
    checkpoints: Path,
    progress: Progress,
    sync_checkpoints: Callable[[], None] = lambda: None,
) -> Calibration:
    rows, device = Initialization.read(initialized / RESULT), best_device()
    compute = Compute.of(inputs, device, rows.parameters_before)
    budget = Budget("time", compute.most_seconds, most_tokens=compute.most_tokens)
    size, replay = inputs.texts.train.stat().st_size, Replay.read(initialized / REPLAY)
    if inputs.budget_seconds is None and inputs.budget_tokens is None and size:
        budget = replace(budget, most_bytes=_MOST_PASSES * size)
    writing = WritingPlan.of(inputs, rows)
    job = TrainJob(inputs, initialized, budget, row_trainer=writing.trainer if writing else None)
    method = _CORPUS_METHOD
    if rows.distillation:
        lora = "and LoRA" if rows.distillation.lora_layers else "alone"
        method = f"{RECIPES[inputs.mode].trains} {lora}, distilled from the original"
    name = "rows" if rows.distillation else "repaired"
    snapshot = Snapshot(checkpoints / f"{name}.safetensors", sync_checkpoints)
    # There is nothing to train a control on in a lexicon.
    has_control = inputs.control and inputs.texts.real_text
    state = _repair(job, snapshot, out, within(progress, 0, 0.5 if has_control else 1))
    control = None
    if has_control:
        matched = Budget(inputs.control_match, state.spent(inputs.control_match))
        control = _control(
            TrainJob(inputs, initialized, matched, is_control=True),
            replace(snapshot, path=checkpoints / "control.safetensors"),
            out,
            within(progress, 0.5, 1, " the control"),
        )
    steps = state.steps + (rows.distillation.steps if rows.distillation else 0)
    return Calibration(
        method=method if steps else "none",
        device=device.type,
        budget_seconds=compute.seconds,
        seconds=state.seconds,
        steps=steps,
        skipped_steps=state.skipped_steps,
        tokens=state.tokens,
        real_text=inputs.texts.real_text,
        replay_source=replay.source,
        text_bytes=size,
        replay_bytes=passages.size(replay.english),
        losses=tuple(state.losses[:: len(state.losses) // _CURVE_POINTS + 1]),
        kept_step=steps - state.steps + state.kept_step if steps else None,
        writing=writing.outcome(state) if writing else None,
        control=control,
    )


def _repair(job: TrainJob, snapshot: Snapshot, out: Path, progress: Progress) -> TrainState:
    result = launch(job, snapshot, progress)
    model = result.objective.model
    release_memory(model.device)
    save_checkpoint(model, result.growth, result.changed, out / CHECKPOINT)
    if not RECIPES[job.inputs.mode].writes_new_tokens:
        suppress_new_ids(model, result.growth, out / CHECKPOINT)
    save_probe(model, out)
    return result.state


def _control(job: TrainJob, snapshot: Snapshot, out: Path, progress: Progress) -> Control:
    result = launch(job, snapshot, progress)
    objective, state = result.objective, result.state
    texts = held_out(job.inputs.texts, Replay.read(job.initialized / REPLAY), objective.model)
    scores = {text.name: score(objective, text.passages) for text in texts}
    ControlScores(scores=scores).write(out / CONTROL_SCORES, indent=None)
    return Control(
        matched=job.budget.unit, seconds=state.seconds, steps=state.steps, tokens=state.tokens
    )
