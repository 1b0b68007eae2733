"""The verdict on models whose worth is known: the original, and the original with fewer bits."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from benchmarks.chat.models import GRANITE, cached
from benchmarks.quality.cases import Figure, Figures
from benchmarks.quality.jobs import CACHE, Job
from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.save import save_checkpoint
from tokmend.model.evaluate.stage import evaluate_finished
from tokmend.progress import silent
from tokmend.report.quality import Evaluation
from tokmend.report.tokenizer import NewTokens

_BLOCK = 32
"""So many weights share a scale, as in llama.cpp's Q8_0 and Q4_0."""


@dataclass(frozen=True)
class Rounded:
    bits: int | None
    must_pass: bool = True

    def __call__(self) -> Figures:
        path = CACHE / f"rounded-{self.bits}.json"
        evaluation = Evaluation.model_validate(cached(path, _evaluate, self.bits))
        for skill in evaluation.skills:
            if skill.kept is not None:
                yield Figure(f"kept, {skill.name}", skill.kept)
        passes = evaluation.verdict in ("better", "even")
        yield Figure("the verdict passes", passes, self.must_pass, detail=evaluation.explanation)


def _evaluate(bits: int | None) -> dict[str, object]:
    with Job("ko", GRANITE).inputs("rebuild") as inputs, tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "rounded")
        _write_rounded(inputs.source, bits, folder)
        unchanged = NewTokens(total_count=0, tokens=())
        same = replace(inputs, tokenizer=inputs.source, new_tokens=unchanged)
        return evaluate_finished(same, folder, Path(scratch), silent).model_dump(mode="json")


def _write_rounded(source: Path, bits: int | None, folder: Path) -> None:
    model = LanguageModel.load(source, torch.device("cpu"))
    layers = model.linear_layers() if bits else {}
    for layer in layers.values():
        blocks = layer.weight.view(-1, _BLOCK)
        scales = blocks.abs().amax(1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
        blocks.copy_((blocks / scales).round() * scales)
    changed = [f"{name}.weight" for name in layers]
    save_checkpoint(model, Growth(model.rows, model.rows, ()), changed, folder)
