"""What the original teaches before it grows: which tokens stay, their input rows, and answers."""

import random
from contextlib import nullcontext
from dataclasses import dataclass

import regex
from torch import Tensor

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.checkpoint.quantize import Int8Layers
from tokmend.model.compute import Compute
from tokmend.model.data import passages
from tokmend.model.data.chat import Chat
from tokmend.model.data.conversations import Exchange, Interview, Teaching, sentences
from tokmend.model.data.dataset import split_lines
from tokmend.model.data.objective import Objective
from tokmend.model.data.replay import Replay
from tokmend.model.initialize.input_rows import InputRows, distil_input_rows
from tokmend.model.initialize.vocabulary import CutBack, costly_ids, larger_sizes
from tokmend.model.inputs import ModelInputs
from tokmend.progress import Progress, within
from tokmend.report.quality import Distillation

_ROW_SHARES = {"full": (0.35, 0.7), "read": (0.65, 2.0)}
"""The input rows take this share of a budget in seconds, or this many times one in tokens."""
_ANSWER_SHARES = 0.08, 0.15
_WINDOW_BYTES_A_TOKEN, _LEAST_WINDOW_BYTES, _MOST_WINDOW_BYTES = 2000, 2_000_000, 64_000_000
"""Windows are drawn from more text for a larger vocabulary, whose last tokens are rarer."""


@dataclass(frozen=True)
class Taught:
    inputs: ModelInputs
    """These have the tokenizer that was kept."""
    input_rows: Tensor | None
    teaching: Teaching
    report: Distillation


def teach(
    inputs: ModelInputs,
    original: Objective,
    replay: Replay,
    weight: float,
    cut_back: CutBack | None,
    progress: Progress,
) -> Taught:
    """Without `cut_back` the vocabulary stays as it is."""
    model, offered = original.model, len(inputs.new_tokens.tokens)
    compute = Compute.of(inputs, model.device, model.stored.parameters)
    size = compute.teachable(only_reads=inputs.mode == "read")
    if cut_back and size < offered:
        progress("cutting the vocabulary back", 0)
        inputs = cut_back(size, ())
    lines, rows, taught = split_lines(inputs.texts)[0], None, len(inputs.new_tokens.tokens)
    repaired = replay.objective(model, inputs.tokenizer / "tokenizer.json")
    growth = Growth.plan(model.rows, repaired.vocabulary_size, inputs.new_tokens.tokens)
    sample = original.collate([next(original.stream(lines, model.preset.replay_tokens, 0))])
    with Int8Layers(model, sample.inputs).enabled() if inputs.config.int8 else nullcontext():
        if inputs.config.rows == "fitted" and not inputs.resumed:
            rows = _input_rows(inputs, repaired, growth, lines, compute, within(progress, 0.1, 0.8))
        progress("asking the original", 0.8)
        exchanges = _exchanges(inputs, original, replay, lines, compute)
    kept = rows.rows if rows else None
    if cut_back and rows and (costly := costly_ids(growth, rows.errors)):
        name = repaired.tokenizer.id_to_token
        slots = {name(token.id): slot for slot, token in enumerate(growth.tokens)}
        inputs = cut_back(size, [str(name(each)) for each in costly])
        name = replay.objective(model, inputs.tokenizer / "tokenizer.json").tokenizer.id_to_token
        kept = rows.rows[[slots[name(token.id)] for token in inputs.new_tokens.tokens]]
    report = Distillation(
        teacher_weight=weight,
        exchanges=len(exchanges),
        tokens_offered=offered,
        tokens_dropped=taught - len(inputs.new_tokens.tokens),
        larger_sizes=larger_sizes(inputs, compute),
    )
    return Taught(inputs, kept, Teaching(weight=weight, exchanges=exchanges), report)


def _input_rows(
    inputs: ModelInputs,
    repaired: Objective,
    growth: Growth,
    lines: list[str],
    compute: Compute,
    progress: Progress,
) -> InputRows:
    size = max(len(growth.tokens) * _WINDOW_BYTES_A_TOKEN, _LEAST_WINDOW_BYTES)
    text = repaired.running_text(passages.spread(lines, min(size, _MOST_WINDOW_BYTES)))
    meter = compute.meter(*_ROW_SHARES[inputs.mode])
    only_reads = inputs.mode == "read"
    return distil_input_rows(repaired, growth, text, meter, progress, only_reads=only_reads)


def _exchanges(
    inputs: ModelInputs, original: Objective, replay: Replay, lines: list[str], compute: Compute
) -> list[Exchange]:
    if not (inputs.texts.real_text and (chat := Chat.find(inputs.tokenizer, original))):
        return []
    rng, size = random.Random(inputs.seed), original.model.preset.row_tokens
    language = inputs.language or "the language of my other texts"
    interview = Interview(chat, original, language, regex.compile(inputs.target_pattern), rng)
    texts = (sentences(each, size, rng) for each in (lines, replay.english))
    return interview.exchanges(next(texts), next(texts), compute.meter(*_ANSWER_SHARES))
