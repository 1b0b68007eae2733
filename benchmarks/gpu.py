"""A whole job on CUDA, for a model of Llama-3.1-8B's shape with random weights.

    python -m benchmarks.gpu [--seconds S] [--cards GB ...]

It measures memory and speed, and says nothing of quality. It needs 60 GB of disk, and the real
Llama-3.1 tokenizer in .cache/tokenizers, where the tests leave it.
"""

import argparse
import shutil
import time
from pathlib import Path

import torch
import transformers

from benchmarks.quality.jobs import CACHE, Job, apart
from benchmarks.rebuild.texts import ROOT
from tokmend.model.budget import Budget
from tokmend.model.course import Course
from tokmend.model.snapshot import Snapshot
from tokmend.model.team import Team
from tokmend.progress import silent
from tokmend.report.quality import Calibration, Evaluation
from tokmend.stage import StageName

MODEL = CACHE / "random-llama-8b"
_STEPS_ON_A_SMALLER_CARD = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=120, help="the job's budget")
    parser.add_argument(
        "--cards", type=int, nargs="*", default=[40], help="also train within this many GB"
    )
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("this needs a CUDA device")
    if not MODEL.exists():
        apart(_write_model)
    job = Job(model=str(MODEL), seconds=options.seconds, new_tokens=32_000)
    job.through("rebuild")
    for stage in ("initialize", "calibrate", "evaluate"):
        print(f"| {stage} | {apart(_stage, job, stage)} |", flush=True)
    run = Calibration.read(job.through("calibrate") / "result.json")
    print(
        f"| training | {run.steps} steps, {run.tokens} tokens in a budget of {run.seconds:.0f} s |"
    )
    for loss in Evaluation.read(job.through("evaluate") / "result.json").losses:
        print(f"| {loss.text} | {loss.before:.3f} to {loss.after:.3f} bits per byte |", flush=True)
    for gigabytes in options.cards:
        print(f"| within {gigabytes} GB | {apart(_train_within, job, gigabytes)} |", flush=True)


def _write_model() -> None:
    config = transformers.LlamaConfig(
        vocab_size=128_256,
        hidden_size=4096,
        intermediate_size=14_336,
        num_hidden_layers=32,
        num_attention_heads=32,
        num_key_value_heads=8,
        max_position_embeddings=8192,
        bos_token_id=128_000,
        eos_token_id=128_001,
    )
    with torch.device("cuda"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    folder = CACHE / "unfinished-model"
    model.save_pretrained(folder, max_shard_size="5GB")
    for file in Path(ROOT, ".cache", "tokenizers", "llama3_1").glob("*.json"):
        shutil.copyfile(file, folder / file.name)
    folder.rename(MODEL)


def _stage(job: Job, stage: StageName) -> str:
    began = time.monotonic()
    job.run_through(stage)
    return f"{time.monotonic() - began:.0f} s, {_peak()}"


def _train_within(job: Job, gigabytes: int) -> str:
    whole = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(min(gigabytes * 1e9 / whole, 1.0))
    snapshot = Snapshot(job.folder / f"within-{gigabytes}.safetensors")
    with job.inputs() as inputs:
        budget = Budget("steps", _STEPS_ON_A_SMALLER_CARD)
        course = Course(inputs, job.through("initialize"), budget)
        run = course.follow(snapshot, Team(), silent).run
    snapshot.path.unlink()
    return f"{run.steps} steps, {_peak()}"


def _peak() -> str:
    return f"at most {torch.cuda.max_memory_allocated() / 1e9:.1f} GB of tensors on the card"


if __name__ == "__main__":
    main()
