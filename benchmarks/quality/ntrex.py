"""Bits per byte on NTREX, for the untouched model, a repaired one and its control."""

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from benchmarks.quality.jobs import CACHE, LANGUAGES, Job, apart, digest
from benchmarks.rebuild.texts import SHARED
from tokmend import filenames
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.config import TrainConfig
from tokmend.model.data.objective import Objective
from tokmend.model.data.passages import read_lines
from tokmend.model.data.replay import Replay
from tokmend.model.device import best_device
from tokmend.model.evaluate.score import Scores, score
from tokmend.model.init.student import REPLAY
from tokmend.model.train.budget import Budget
from tokmend.model.train.distributed import World
from tokmend.model.train.job import TrainJob, TrainResult
from tokmend.model.train.snapshot import Snapshot
from tokmend.progress import silent
from tokmend.tokenizer.format.file import read_tokenizer

EVERY = 10
"""One line in this many is scored: all would take the original longer than its training."""

Measured = tuple[Scores, Scores]
"""On the target language, and on English."""


def lines(name: str) -> list[str]:
    return read_lines(SHARED / "data" / "ntrex" / f"{name}.txt")


def untouched(job: Job) -> Measured:
    return _kept(CACHE / f"untouched-{Path(job.model).name}-{job.language}.json", original, job)


def repaired(job: Job) -> Measured:
    job.through("calibrate")
    return _kept(job.folder / "ntrex.json", finished, job)


def control(job: Job) -> Measured:
    config = digest(TrainConfig().for_control().model_dump_json())
    name = Path(job.model).name, job.language, job.seconds, config
    return _kept(CACHE / f"control-{'-'.join(map(str, name))}.json", _control, job)


def token_share(job: Job) -> float:
    """The repaired tokenizer's tokens over the original's, on every line."""
    text = lines(LANGUAGES[job.language][1])
    files = [job.rebuilt / name for name in (filenames.ORIGINAL, filenames.TOKENIZER)]
    before, after = (read_tokenizer(file).count(text) for file in files)
    return after / before


def original(job: Job) -> Objective:
    with job.inputs() as inputs:
        model = LanguageModel.load(inputs.source, best_device())
        return _replay(job).objective(model, inputs.old_tokenizer)


def finished(job: Job) -> Objective:
    model = LanguageModel.load(job.through("calibrate") / "checkpoint", best_device())
    return _replay(job).objective(model, job.rebuilt / "tokenizer.json")


def train_original(job: Job, seconds: float) -> TrainResult:
    """What `--control` does. A longer run goes on from the control, where there is one."""
    snapshot = Snapshot(job.folder / f"original-{seconds}.safetensors")
    shorter = job.folder / f"original-{job.seconds}.safetensors"
    if shorter.exists() and not snapshot.path.exists():
        shutil.copyfile(shorter, snapshot.path)
    with job.inputs() as inputs:
        control = TrainJob(
            inputs, job.through("initialize"), Budget("time", seconds), is_control=True
        )
        return control.run(snapshot, World(), silent)


def _replay(job: Job) -> Replay:
    return Replay.read(job.through("initialize") / REPLAY)


def _control(job: Job) -> Objective:
    return train_original(job, job.seconds).objective


def _kept(path: Path, open_model: Callable[[Job], Objective], job: Job) -> Measured:
    if not path.exists():
        path.write_text(json.dumps([asdict(each) for each in apart(_score, open_model, job)]))
    target, english = (Scores(**fields) for fields in json.loads(path.read_text()))
    return target, english


def _score(open_model: Callable[[Job], Objective], job: Job) -> list[Scores]:
    model = open_model(job)
    return [score(model, lines(name)[::EVERY]) for name in (LANGUAGES[job.language][1], "eng")]
