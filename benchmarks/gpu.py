"""The weight stages on a random model of Llama-3.1-8B's shape: `python -m benchmarks.gpu`.

It needs no download, and 50 GB of free disk. The weights are random, so it says nothing of quality.
"""

import argparse
import random
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import psutil
import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

import tokmend
from tests.support.repairs import made_up_text
from tests.support.tiny_models import ENGLISH, tiny_tokenizer
from tokmend.model.calibrate import calibrate
from tokmend.model.device import best_device, release_memory
from tokmend.model.evaluate.stage import evaluate
from tokmend.model.initialize import initialize
from tokmend.model.inputs import ModelInputs
from tokmend.pipeline import STAGES
from tokmend.progress import silent
from tokmend.request import JobRequest
from tokmend.stage import Workspace
from tokmend.stages.artifacts import TokenizerArtifacts
from tokmend.stages.weights import model_inputs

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
H100_TERAFLOPS = 989
"""This is the SXM card's dense bf16 peak."""
_WARM_UP_STEPS = 2


@dataclass(frozen=True)
class Figures:
    peak_gigabytes: dict[str, float]
    seconds: dict[str, float]
    tokens_a_second: float
    teraflops: float


class _Enough(Exception):
    pass


def measure(folder: Path, shape: dict, *, tokens: int, new_tokens: int, lines: int) -> Figures:
    device, peaks, seconds, steps = best_device(), {}, {}, []
    workspace = _tokenizer_stages(folder, shape, device, new_tokens, lines)
    initialized, calibrated = folder / "initialize", folder / "calibrate"

    def timed(name, stage, *arguments):
        release_memory(device)
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats()
        began, result = time.perf_counter(), stage(*arguments)
        seconds[name], peaks[name] = time.perf_counter() - began, _peak_bytes(device) / 1e9
        return result

    def note(step, fraction, /, **_):
        steps.extend([time.perf_counter()] * (step == "training"))

    with model_inputs(TokenizerArtifacts(workspace, folder / "rebuild")) as inputs:
        # A random model knows no language, so a job would do without its teacher.
        config = inputs.config.model_copy(update={"has_teacher": True})
        inputs = replace(inputs, config=config, budget_tokens=tokens)
        rows = timed("initialize", initialize, inputs, _made(initialized), silent)
        folders = initialized, _made(calibrated), _made(folder / "snapshots")
        run = timed("calibrate", calibrate, inputs, *folders, note)
        timed("evaluate", evaluate, inputs, initialized, calibrated, silent)
        step_flops = _count_flops(inputs, initialized, _made(folder / "counting"))
    warm = steps[_WARM_UP_STEPS - 1 :]
    steps_a_second = (len(warm) - 1) / (warm[-1] - warm[0])
    speed = steps_a_second * (run.tokens - rows.distillation.tokens) / len(steps)
    return Figures(peaks, seconds, speed, steps_a_second * step_flops / 1e12)


def _count_flops(inputs: ModelInputs, initialized: Path, folder: Path) -> float:
    """Counting is slow, so a few steps are taken again. The teacher's pass is part of a step."""
    totals = []

    def note(step, fraction, /, **_):
        totals.extend([counter.get_total_flops()] * (step == "training"))
        if len(totals) > _WARM_UP_STEPS + 1:
            raise _Enough

    with FlopCounterMode(display=False) as counter, suppress(_Enough):
        calibrate(inputs, initialized, folder, folder, note)
    return (totals[-1] - totals[0]) / (len(totals) - 1)


def _tokenizer_stages(
    folder: Path, shape: dict, device: torch.device, new_tokens: int, lines: int
) -> Workspace:
    """Like Llama's, the source's tokenizer knows some Nepali, but cuts its words at each mark."""
    dice, words = random.Random(0), made_up_text("ne", 200).split()
    coined = [dice.choice(words)[:3] + dice.choice(words)[-3:] for _ in range(new_tokens)]
    corpus, english, source = folder / "ne.txt", folder / "en.txt", folder / "source"
    corpus.write_text(made_up_text("ne", lines, coined), "utf-8")
    english.write_text("\n".join(f"{n}. {line}" for n in range(200) for line in ENGLISH[:6]))
    options = {"corpus": corpus, "regex": "keep", "new_tokens": 300, "tokenizer_only": True}
    tokmend.repair(tiny_tokenizer(folder / "plain", "llama"), "Deva", out=source, **options)
    specials = transformers.AutoTokenizer.from_pretrained(source)
    ids = {"bos_token_id": specials.bos_token_id, "eos_token_id": specials.eos_token_id}
    with device:
        config = transformers.LlamaConfig(**shape, **ids)
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(source, max_shard_size="5GB")
    texts = {"corpus": (str(corpus),), "replay": (str(english),)}
    # The small tokenizer leaves most rows unused, so they are added as a real one's would be.
    rows = shape["vocab_size"] + new_tokens
    request = JobRequest(
        model=str(source), script="Deva", new_tokens=new_tokens, min_rows=rows, **texts
    )
    for stage in STAGES[:2]:
        out = _made(folder / stage.name)
        workspace = Workspace("gpu", request, str, folder.joinpath, out, out, silent)
        stage.run(workspace)
    return workspace


def _made(folder: Path) -> Path:
    folder.mkdir()
    return folder


def _peak_bytes(device: torch.device) -> int:
    """Without CUDA this is only the process's size at the stage's end."""
    is_cuda = device.type == "cuda"
    return torch.cuda.max_memory_reserved() if is_cuda else psutil.Process().memory_info().rss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--budget-tokens", type=int, default=500_000)
    parser.add_argument("--new-tokens", type=int, default=8000)
    parser.add_argument("--peak-teraflops", type=float, default=H100_TERAFLOPS)
    args = parser.parse_args()
    if best_device().type != "cuda":
        parser.error("this needs an NVIDIA GPU with about 60 GB of memory")
    with tempfile.TemporaryDirectory() as folder:
        sizes = {"tokens": args.budget_tokens, "new_tokens": args.new_tokens, "lines": 100_000}
        found = measure(Path(folder), LLAMA_8B, **sizes)
    print(torch.cuda.get_device_name(), f"torch {torch.__version__}")
    for name, seconds in found.seconds.items():
        print(f"{name}: {seconds:.0f} s, {found.peak_gigabytes[name]:.1f} GB at most (aim: 60)")
    print(
        f"training: {found.tokens_a_second:,.0f} tokens a second, {found.teraflops:.0f} TFLOPS, "
        f"{found.teraflops / args.peak_teraflops:.0%} of the peak (aim: 35%)"
    )


if __name__ == "__main__":
    main()
