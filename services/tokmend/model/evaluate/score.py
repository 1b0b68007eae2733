"""Bits per byte, and how sure a difference between two models is."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import cross_entropy

from tokmend.model.data.decoder import Decoder
from tokmend.model.data.objective import Objective, TokenRow, by_length
from tokmend.model.data.spellings import Spellings
from tokmend.record import Record
from tokmend.report.quality import BeforeAfter, TextName
from tokmend.report.tokenizer import NewToken

CONTROL_SCORES = "control-scores.json"
BOOTSTRAP_DRAWS = 2000
_LEAST_LOGITS_AT_ONCE = 30_000_000
_MOST_NATS = 100
"""A suppressed token costs this much, and not infinitely much."""

Means = NDArray[np.float64]


@dataclass(frozen=True)
class Scores:
    """The bits and the bytes of each passage."""

    bits: tuple[float, ...]
    bytes: tuple[int, ...]

    @property
    def bits_per_byte(self) -> float:
        return sum(self.bits) / sum(self.bytes)


class ControlScores(Record):
    """All that is kept of the control."""

    format_version: Literal[1] = 1
    scores: dict[TextName, Scores]


def score(
    objective: Objective, passages: Sequence[str], new_tokens: Sequence[NewToken] = ()
) -> Scores:
    """A causal model may write each of `new_tokens` in its old pieces too."""
    rows = [objective.row(text, seed) for seed, text in enumerate(passages)]
    if objective.kind == "causal" and new_tokens:
        found = list(map(Spellings(objective, new_tokens).nats, passages))
    else:
        found = objective.nats(rows)
    parts = zip(found, _spelling_bits(passages, rows), strict=True)
    bits = tuple(nats / math.log(2) + spelling for nats, spelling in parts)
    return Scores(bits, tuple(row.scored_bytes for row in rows))


def bits_after(
    objective: Objective,
    contexts: Sequence[list[int]],
    endings: Sequence[list[int]],
    *,
    beyond_entropy: bool = False,
) -> list[float]:
    """Give the bits of each ending after its context, with suppressed tokens ruled out.

    With `beyond_entropy`, a token costs only what it costs over the entropy at its place.
    """
    model = objective.model
    rows = [[*a, *b[:-1]][-model.context_tokens :] for a, b in zip(contexts, endings, strict=True)]
    bits, decoder = [0.0] * len(rows), Decoder(model, objective.start)
    positions = max(model.preset.logits_at_once, _LEAST_LOGITS_AT_ONCE) // model.rows
    scored = [index for index, ending in enumerate(endings) if ending]
    for group in by_length([len(endings[index]) for index in scored], positions):
        indices = [scored[at] for at in group]
        batch = decoder.read([rows[index] for index in indices], len(endings[indices[-1]]))
        for index, logits in zip(indices, batch, strict=True):
            labels = torch.tensor(endings[index], device=model.device)
            scores = logits[-len(labels) :]
            nats = cross_entropy(scores, labels, reduction="none")
            if beyond_entropy:
                nats -= torch.special.entr(scores.softmax(1)).sum(1)
            bits[index] = nats.clamp(0, _MOST_NATS).sum().item() / math.log(2)
    return bits


def resampled(before: Sequence[float], after: Sequence[float]) -> tuple[Means, Means]:
    """Give the means of both in each draw of a paired bootstrap."""
    draws = np.random.default_rng(0).integers(len(before), size=(BOOTSTRAP_DRAWS, len(before)))
    return np.array(before)[draws].mean(1), np.array(after)[draws].mean(1)


def interval(draws: Means) -> tuple[float, float]:
    """Give the middle 95%."""
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


def paired(before: Sequence[float], after: Sequence[float]) -> BeforeAfter:
    old, new = resampled(before, after)
    return BeforeAfter(before=fmean(before), after=fmean(after), interval=interval(new - old))


def change_interval(before: Scores, after: Scores) -> tuple[float, float] | None:
    """Give the 95% paired bootstrap interval of after / before - 1, over passages."""
    if len(before.bits) < 2:
        return None
    old, new = resampled(before.bits, after.bits)
    return interval((new + 1e-9) / (old + 1e-9) - 1)


def _spelling_bits(passages: Sequence[str], rows: Sequence[TokenRow]) -> list[float]:
    """An unknown token is easy to predict and says nothing, so the text that it swallowed is
    charged too, letter by letter at the letters' frequencies."""
    letters = Counter("".join(passages))
    total = letters.total()
    return [sum(math.log2(total / letters[c]) for c in e.unknown_text) for e in rows]
