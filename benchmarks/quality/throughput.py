"""Tokens trained a second, by calibration and by transformers' Trainer with its defaults."""

import tempfile
import time
from dataclasses import dataclass
from itertools import islice
from typing import Any

import transformers

from benchmarks.quality.jobs import Job, own_peak_bytes
from tokmend.model.passages import read_lines
from tokmend.report.quality import Calibration, Initialization

_ROW_TOKENS, _WARM_UP_STEPS, _STEPS = 128, 1, 4


@dataclass(frozen=True)
class Throughput:
    tokens_a_second: float
    peak_bytes: int


def ours(job: Job) -> Throughput:
    """Over the whole calibrate stage, with its loading, validation and snapshots."""
    run = Calibration.read(job.through("calibrate") / "result.json")
    seconds = run.seconds - Initialization.read(job.through("initialize") / "result.json").seconds
    return Throughput(run.tokens / seconds, int((job.folder / "calibrate.peak").read_text()))


def trainer(job: Job) -> Throughput:
    """Over warm steps alone, on full rows as long as calibration's."""
    model = transformers.AutoModelForCausalLM.from_pretrained(
        job.through("calibrate") / "checkpoint", dtype="float32"
    )
    with job.inputs() as inputs:
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(inputs.tokenizer)
        ids = iter(tokenizer.encode("\n".join(read_lines(inputs.texts.train)[:1000])))
    rows = [list(islice(ids, _ROW_TOKENS)) for _ in range(8 * (_WARM_UP_STEPS + _STEPS))]
    ends = []

    class Stopwatch(transformers.TrainerCallback):
        def on_step_end(self, *_: Any, **__: Any) -> None:
            ends.append(time.perf_counter())

    with tempfile.TemporaryDirectory() as folder:
        arguments = transformers.TrainingArguments(
            folder, num_train_epochs=1, save_strategy="no", report_to="none", disable_tqdm=True
        )
        data = [{"input_ids": row, "labels": row} for row in rows]
        loop = transformers.Trainer(model, arguments, train_dataset=data, callbacks=[Stopwatch()])
        loop.remove_callback(transformers.PrinterCallback)
        loop.train()
    tokens = _STEPS * arguments.per_device_train_batch_size * _ROW_TOKENS
    return Throughput(tokens / (ends[-1] - ends[-1 - _STEPS]), own_peak_bytes())
