"""A whole Korean repair of a random model of Llama-3.1-8B's shape: `python -m benchmarks.gpu`.

It needs 50 GB of free disk, and that model's tokenizer. It says nothing of quality.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from unittest.mock import patch

import psutil
import torch
import transformers

from benchmarks.rebuild.texts import ROOT, SHARED
from tokmend.local import dry_run, run_job
from tokmend.model.device import best_device, release_memory
from tokmend.model.evaluate.tasks import list_tasks
from tokmend.request import JobRequest

LLAMA_8B = {
    "vocab_size": 128_256,
    "hidden_size": 4096,
    "intermediate_size": 14_336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 131_072,
    "tie_word_embeddings": False,
}


@dataclass
class Step:
    name: str
    seconds: float = 0.0
    gigabytes: float = 0.0


def write_model(folder: Path, tokenizer: Path, shape: dict) -> Path:
    found = transformers.AutoTokenizer.from_pretrained(tokenizer)
    ids = {"bos_token_id": found.bos_token_id, "eos_token_id": found.eos_token_id}
    with best_device():
        config = transformers.LlamaConfig(**shape, **ids)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder, max_shard_size="5GB")
    found.save_pretrained(folder)
    return folder


@contextmanager
def pretending(*, has_teacher: bool) -> Iterator[None]:
    """A random model knows no language and has no skill, so a job would skip most of its work."""

    def tasks(*arguments):
        return (replace(task, least=-math.inf) for task in list_tasks(*arguments))

    with (
        patch("tokmend.model.initialize.loss_ratio", lambda *_: 1.0 if has_teacher else 2.0),
        patch("tokmend.model.search.validation.LEAST_READING", -math.inf),
        patch("tokmend.model.evaluate.stage.list_tasks", tasks if has_teacher else list_tasks),
    ):
        yield


class Steps:
    """This watches a job, and prints each step's time and peak memory as it ends."""

    def __init__(self) -> None:
        self.found, self._began = [Step("starting")], time.perf_counter()

    def __call__(self, stage: str):
        return lambda step, *_, **__: self.begin(f"{stage}: {step}")

    def begin(self, name: str) -> None:
        if (last := self.found[-1]).name != name:
            last.seconds, last.gigabytes = time.perf_counter() - self._began, _peak_bytes() / 1e9
            print(f"{last.seconds:6.1f} s {last.gigabytes:5.1f} GB  {last.name}", flush=True)
            self.found.append(Step(name))
            self._began = time.perf_counter()


def _peak_bytes() -> int:
    """Without CUDA this is only the process's present size."""
    if not torch.cuda.is_available():
        return psutil.Process().memory_info().rss
    peak = torch.cuda.max_memory_reserved()
    torch.cuda.reset_peak_memory_stats()
    return peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", type=Path, default=ROOT / ".cache/tokenizers/llama3_1")
    parser.add_argument("--texts", type=Path, default=SHARED / "data" / "train")
    parser.add_argument("--budget-seconds", type=int, default=180)
    parser.add_argument("--layers", type=int, default=LLAMA_8B["num_hidden_layers"])
    parser.add_argument("--gigabytes", type=float, help="use no more of the GPU than this")
    parser.add_argument("--no-teacher", action="store_true")
    args = parser.parse_args()
    if (device := best_device()).type != "cuda":
        parser.error("this needs an NVIDIA GPU with 40 GB of memory")
    if args.gigabytes:
        total = torch.cuda.mem_get_info()[1]
        torch.cuda.set_per_process_memory_fraction(args.gigabytes * 1e9 / total)
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as name, pretending(has_teacher=not args.no_teacher):
        shape, out = LLAMA_8B | {"num_hidden_layers": args.layers}, Path(name, "repaired")
        request = JobRequest(
            model=str(write_model(Path(name, "source"), args.tokenizer, shape)),
            language="ko",
            corpus=(str(args.texts / "ko.txt.gz"),),
            replay=(str(args.texts / "en.txt.gz"),),
            budget_seconds=args.budget_seconds,
        )
        release_memory(device)
        print("expected:", dry_run(request, out).model_dump_json())
        report = run_job(request, out, steps := Steps()).report
        steps.begin("")
    print(f"{max(step.gigabytes for step in steps.found):.1f} GB at most")
    print(report.initialization.model_dump_json())
    print(report.calibration.model_dump_json(exclude={"losses"}))


if __name__ == "__main__":
    main()
