"""The evaluate stage: the finished checkpoint, reloaded and compared with the original."""

from pathlib import Path

from tokmend.model import passages
from tokmend.model.check import header_faults, loaded_fault, promise
from tokmend.model.device import Device
from tokmend.model.inputs import ModelInputs
from tokmend.model.network import Network
from tokmend.model.objective import Objective
from tokmend.model.probe import differ, load_probe, probe
from tokmend.model.replay import GENERATED, write_english
from tokmend.model.score import change_interval, score
from tokmend.progress import Progress
from tokmend.report.quality import Evaluation, Loss
from tokmend.report.tokenizer import PromiseCheck


def evaluate(
    inputs: ModelInputs, initialized: Path, calibrated: Path, progress: Progress
) -> tuple[Evaluation, PromiseCheck]:
    progress("loading the models", 0)
    device, texts = Device.best(), inputs.texts
    old, new = Network.load(inputs.source, device), Network.load(calibrated / "checkpoint", device)
    old_objective = Objective(old, inputs.old_tokenizer)
    new_objective = Objective(new, inputs.tokenizer / "tokenizer.json")
    fault = next(header_faults(new.stored, old.stored, new_objective.vocabulary_size), None)
    fault = fault or loaded_fault(new)
    if fault is None and differ(load_probe(calibrated), probe(new)):
        fault = "the logits changed in a reload"
    english = (
        passages.read_lines(texts.english)[:200]
        if texts.english
        else write_english(old, old_objective, 32, 48, inputs.seed + 1)
    )
    losses = []
    for name, source, lines in (
        ("target", texts.held_out_source, passages.read_lines(texts.held_out)),
        ("english", texts.english_source or GENERATED, english),
    ):
        progress(f"scoring {name} text", len(losses) / 2)
        if chosen := passages.spread(list(passages.cut(lines, 400)), 16_000):
            before, after = score(old, old_objective, chosen), score(new, new_objective, chosen)
            losses.append(
                Loss(
                    text=name,
                    source=source,
                    bytes=sum(before.bytes),
                    before=before.bits_per_byte,
                    after=after.bits_per_byte,
                    change_interval=change_interval(before, after),
                )
            )
    interval = next((loss.change_interval for loss in losses if loss.text == "target"), None)
    verdict, explanation = "unmeasured", "There is too little held-out text to tell."
    if interval:
        verdict = "better" if interval[1] < 0 else "worse" if interval[0] > 0 else "even"
        explanation = f"Bits per byte changed by {interval[0]:+.1%} to {interval[1]:+.1%}."
    return Evaluation(verdict=verdict, explanation=explanation, losses=losses), promise(fault)
