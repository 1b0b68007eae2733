"""The initialize, calibrate and evaluate stages of an embedding model."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
import transformers
from safetensors.torch import load_file

from tokmend.model.checkpoint.grow import Growth, grow
from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.checkpoint.probe import differ, fingerprint, load_probe, probe, save_probe
from tokmend.model.checkpoint.save import CHECKPOINT, save_checkpoint
from tokmend.model.checkpoint.stored import StoredCheckpoint
from tokmend.model.checkpoint.tensor_file import save_tensors
from tokmend.model.checkpoint.verify import header_faults, loaded_fault, promise
from tokmend.model.compute import Compute, reproducible
from tokmend.model.data import passages
from tokmend.model.device import best_device
from tokmend.model.embedding.agreement import agreement, judge
from tokmend.model.embedding.distill import Distiller
from tokmend.model.embedding.encoder import link_finished, load_encoder
from tokmend.model.inputs import CutBack, ModelInputs
from tokmend.model.presets import PRESETS
from tokmend.model.train.budget import Budget, TrainState
from tokmend.progress import Progress
from tokmend.report.quality import Calibration, Evaluation, Initialization
from tokmend.report.tokenizer import PromiseCheck
from tokmend.scripts.languages import english
from tokmend.source.files import MODULES

_SNAPSHOT, _SNAPSHOT_SECONDS = "embedding-rows.safetensors", 60
_PASSAGE_BYTES, _CURVE_POINTS = 300, 100


def is_embedding_model(inputs: ModelInputs) -> bool:
    return (inputs.source / MODULES).exists()


def initialize(inputs: ModelInputs, progress: Progress, cut_back: CutBack | None) -> Initialization:
    """A mix of a token's old pieces is so quick to find that it is not stored."""
    began = time.monotonic()
    progress("loading the model", 0)
    model = LanguageModel.load(inputs.source, best_device())
    before = model.parameters
    size = Compute.of(inputs, model.device, before).teachable
    if cut_back and size < len(inputs.optional_tokens):
        progress("cutting the vocabulary back", 0.5)
        inputs = cut_back(inputs.optional_tokens[size:])
    growth = _grow(model, inputs)
    return Initialization(
        method="mix of pieces",
        rows=len(growth.tokens),
        parameters_before=before,
        parameters_after=model.parameters,
        tied_before=False,
        tied_after=False,
        seconds=time.monotonic() - began,
    )


def calibrate(
    inputs: ModelInputs,
    _: Path,
    out: Path,
    checkpoints: Path,
    progress: Progress,
    sync_checkpoints: Callable[[], None] = lambda: None,
) -> Calibration:
    device = best_device()
    model = LanguageModel.load(inputs.source, device)
    compute = Compute.of(inputs, device, model.parameters)
    growth, state = _grow(model, inputs), TrainState()
    if growth.tokens:
        tokenizer = transformers.PreTrainedTokenizerFast.from_pretrained(inputs.tokenizer)
        encoder, weight = load_encoder(inputs.source, device), model.embedding.weight
        budget = Budget("time", compute.most_seconds, most_tokens=compute.most_tokens)
        with reproducible(inputs):
            distiller, snapshot = Distiller(encoder, tokenizer, growth), checkpoints / _SNAPSHOT
            state = _train(distiller, inputs, budget, snapshot, sync_checkpoints, progress)
        weight[growth.ids] = distiller.rows().detach().to(weight.dtype)
    save_checkpoint(model, growth, (), out / CHECKPOINT)
    save_probe(model, out)
    return Calibration(
        method="the new rows, distilled from the original's embeddings" if state.steps else "none",
        device=device.type,
        budget_seconds=compute.seconds,
        seconds=state.seconds,
        steps=state.steps,
        tokens=state.tokens,
        real_text=inputs.texts.real_text,
        replay_source="none is needed, since no old weight changes",
        losses=tuple(state.losses[:: len(state.losses) // _CURVE_POINTS + 1]),
    )


def evaluate(
    inputs: ModelInputs, _: Path, calibrated: Path, progress: Progress
) -> tuple[Evaluation, PromiseCheck]:
    progress("loading the models", 0)
    weights_match = promise(_fault(inputs, calibrated, best_device()))
    with tempfile.TemporaryDirectory() as folder:
        link_finished(Path(folder), inputs.source, calibrated / CHECKPOINT, inputs.tokenizer)
        evaluation = evaluate_finished(inputs, Path(folder), calibrated, progress)
    logits = fingerprint(load_probe(calibrated), StoredCheckpoint.read(calibrated / CHECKPOINT))
    return evaluation.model_copy(update={"logits": logits}), weights_match


def evaluate_finished(inputs: ModelInputs, folder: Path, _: Path, progress: Progress) -> Evaluation:
    device = best_device()
    old, new = load_encoder(inputs.source, device), load_encoder(folder, device)
    progress("comparing embeddings", 0.2)
    texts, size = inputs.texts, PRESETS[device.type].held_out_bytes
    own = passages.read_lines(texts.english) if texts.english else []
    found = (
        agreement("target", old, new, _passages(passages.read_lines(texts.held_out), 4 * size)),
        agreement("english", old, new, _passages(own or list(english().sample), size // 2)),
    )
    verdict, explanation = judge(found, inputs.margins)
    return Evaluation(
        verdict=verdict,
        explanation=explanation,
        losses=(),
        embeddings=found,
        margins=inputs.margins,
    )


def _grow(model: LanguageModel, inputs: ModelInputs) -> Growth:
    tokens = inputs.new_tokens.tokens
    size = max((token.id + 1 for token in tokens), default=0)
    growth = Growth.plan(model.rows, size, tokens, inputs.min_rows or 0)
    grow(model, growth, untie=False)
    return growth


def _train(
    distiller: Distiller,
    inputs: ModelInputs,
    budget: Budget,
    snapshot: Path,
    sync: Callable[[], None],
    progress: Progress,
) -> TrainState:
    state = TrainState()
    if snapshot.exists():
        saved = load_file(snapshot)
        distiller.rows.start_from(saved["rows"])
        state = TrainState(float(saved["seconds"]), int(saved["steps"]), int(saved["tokens"]))
    lines = passages.read_lines(inputs.texts.train) or passages.read_lines(inputs.texts.held_out)
    batches = distiller.batches(lines, inputs.seed + state.steps)
    began, saved_at = time.monotonic() - state.seconds, state.seconds
    while (done := budget.fraction(state)) < 1:
        loss, tokens = distiller.step(next(batches), 1 - done)
        state.steps, state.tokens = state.steps + 1, state.tokens + tokens
        state.seconds = time.monotonic() - began
        state.losses.append((state.seconds, loss))
        progress("training", done, loss=loss)
        if state.seconds - saved_at > _SNAPSHOT_SECONDS:
            saved_at = state.seconds
            spent = {n: torch.tensor(getattr(state, n)) for n in ("seconds", "steps", "tokens")}
            partial = snapshot.with_suffix(".partial")
            rows = distiller.rows().detach().cpu()
            save_tensors(spent | {"rows": rows}, partial, {"format_version": "1"})
            partial.replace(snapshot)
            sync()
    return state


def _fault(inputs: ModelInputs, calibrated: Path, device: torch.device) -> str | None:
    model = LanguageModel.load(calibrated / CHECKPOINT, device, "embedding")
    size = max((token.id + 1 for token in inputs.new_tokens.tokens), default=0)
    faults = header_faults(model.stored, StoredCheckpoint.read(inputs.source), size)
    fault = next(faults, None) or loaded_fault(model)
    if fault is None and differ(load_probe(calibrated), probe(model)):
        return "the states changed in a reload"
    return fault


def _passages(lines: list[str], most_bytes: int) -> list[str]:
    return passages.spread([*dict.fromkeys(passages.cut(lines, _PASSAGE_BYTES))], most_bytes)
