"""Short vectors for each token, whose products give the corpus's bigrams."""

import math
import time
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from tokmend.model.data.stats import CorpusStats

MOST_RANK = 128
_PASSES, _LEAST_STEPS, _CONTEXTS_A_STEP, _RATE = 8, 30, 512, 0.04


@dataclass(frozen=True)
class BigramFactors:
    """log P(b | a) is `as_context[a] @ as_next[b] + log_unigram[b]`, up to a constant."""

    as_context: Tensor
    as_next: Tensor
    log_unigram: Tensor

    @classmethod
    def fit(cls, stats: CorpusStats, rank: int, most_seconds: float) -> Self:
        size, start = len(stats.ids), time.monotonic()
        vectors = 0.05 * torch.randn(2, size, rank).to(stats.ids.device)
        log_unigram = stats.ngrams.unigram.log()
        optimizer = torch.optim.Adam([vectors.requires_grad_()], betas=(0.9, 0.99))
        # Rare tokens are drawn and weighted above their share, or they would learn nothing.
        weights = (stats.counts + 1).sqrt()
        steps = max(_LEAST_STEPS, math.ceil(_PASSES * size / _CONTEXTS_A_STEP)) if rank else 0
        for step in range(steps):
            late = (time.monotonic() - start) / most_seconds if most_seconds else 1
            done = max(step / steps, min(late, step / _LEAST_STEPS))
            if done >= 1:
                break
            slots = torch.multinomial(weights, min(size, _CONTEXTS_A_STEP), replacement=True)
            with torch.enable_grad():
                logits = cls(vectors[0], vectors[1], log_unigram).logits(slots)
                losses = cross_entropy(logits, stats.ngrams.after(slots[:, None]), reduction="none")
                optimizer.zero_grad()
                (losses @ weights[slots].sqrt()).backward()
            optimizer.param_groups[0]["lr"] = _RATE * min(1, 2 * (1 - done))
            optimizer.step()
        return cls(vectors[0].detach(), vectors[1].detach(), log_unigram)

    def logits(self, slots: Tensor) -> Tensor:
        return torch.addmm(self.log_unigram, self.as_context[slots], self.as_next.T)

    def features(self, vectors: Tensor, count: int) -> Tensor:
        """Give the first tokens their features: a vector, a frequency and a constant."""
        frequency = self.log_unigram[:count, None]
        parts = [unit_sized(vectors[:count]), (frequency - frequency.mean()) / 4]
        return torch.cat([*parts, torch.full_like(frequency, 0.5)], 1)


def unit_sized(vectors: Tensor) -> Tensor:
    sized: Tensor = vectors / vectors.norm(dim=1).mean().clamp(min=1e-6)
    return sized
