"""The recipe without a teacher, on SmolLM2-135M in Nepali, scored on the job's held-out text."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.quality.jobs import Job
from tokmend.model import initialize as initializer
from tokmend.model.data.held_out import held_out
from tokmend.model.data.replay import Replay
from tokmend.model.evaluate.score import score
from tokmend.model.init.student import REPLAY
from tokmend.model.inputs import ModelInputs
from tokmend.model.train.budget import Budget
from tokmend.model.train.distributed import World
from tokmend.model.train.job import TrainJob
from tokmend.progress import silent

JOB, SECONDS = Job("ne"), 180
_PASSAGES = 14
_CHANGES: dict[str, object] = {}


def _setting(**changes: object) -> Callable[[], AbstractContextManager]:
    return partial(patch.dict, _CHANGES, changes)


PARTS: dict[str, Callable[[], AbstractContextManager]] = {
    "nothing": nullcontext,
    "fitted-rows": _setting(rows="mean"),
    "bigrams": lambda: patch.object(initializer, "MOST_RANK", 0),
    "untying": _setting(keep_tied=True),
    "lora": _setting(rank=0),
    "trigram-labels": _setting(ngram_weight=0.0),
    "protected-directions": _setting(protected_directions=0),
    "sink-penalty": _setting(sink_weight=0.0),
    "replay": _setting(replay_weight=0.0),
    "int8": _setting(int8=False),
}


@contextmanager
def runner() -> Iterator[Callable[[float, int], dict[str, float]]]:
    with JOB.inputs("rebuild") as inputs, tempfile.TemporaryDirectory() as name:
        yield partial(_run, inputs, Path(name))


def _run(inputs: ModelInputs, kept: Path, seconds: float, seed: int) -> dict[str, float]:
    """Runs that differ only in training share their first rows, and each is charged for them."""
    config = inputs.config.model_copy(update={"has_teacher": False, **_CHANGES})
    inputs = replace(inputs, config=config, budget_seconds=seconds, seed=seed)
    first = config.rows, config.keep_tied, config.int8, initializer.MOST_RANK, seconds, seed
    if not (folder := kept / repr(first)).exists():
        folder.mkdir()
        initializer.initialize(inputs, folder, silent)
    result = TrainJob(inputs, folder, Budget("time", seconds)).run(None, World(), silent)
    texts = held_out(inputs.texts, Replay.read(folder / REPLAY), result.objective.model)
    with torch.no_grad():
        found = {t.name: score(result.objective, t.passages[:_PASSAGES]) for t in texts[:2]}
    losses = {f"{name}, bits per byte": each.bits_per_byte for name, each in found.items()}
    return {"steps": result.state.steps, **losses}
