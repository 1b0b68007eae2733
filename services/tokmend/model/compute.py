"""How much compute a job may spend, and how large a vocabulary that can teach."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

import torch

from tokmend.estimate import default_seconds
from tokmend.model.inputs import ModelInputs

_TOKEN_PARAMETERS_A_SECOND = {"cpu": 5e10, "mps": 2.5e11, "cuda": 3e13}
"""A second of budget trains about this many tokens, times the model's parameters.

These are nominal for a kind of device, so that a busy machine does not change the vocabulary. Two
slow cores reach a third of the CPU's. CUDA's is arithmetic, for an H100 at 35% of its peak.
"""
_LEAST_PARAMETERS = 30e6
"""A smaller model is no faster."""
_TAUGHT, _TAUGHT_BY_TOKENS, _TAUGHT_EXPONENT = 900, 256_000, 0.7
"""The teacher passes on this many new tokens in that many trained ones. Later ones are rarer."""
_LEAST_TAUGHT = 100

Meter = Callable[[int], float]
"""Given the tokens read so far, this says what share of a step's allowance is spent."""


@dataclass(frozen=True)
class Compute:
    """Of `seconds` and `tokens`, one that the user did not give is estimated from the other."""

    seconds: float
    tokens: float
    most_seconds: float
    most_tokens: float

    @classmethod
    def of(cls, inputs: ModelInputs, device: torch.device, parameters: int) -> Self:
        rate = _TOKEN_PARAMETERS_A_SECOND[device.type] / max(parameters, _LEAST_PARAMETERS)
        most_tokens = math.inf if inputs.budget_tokens is None else inputs.budget_tokens
        if (most_seconds := inputs.budget_seconds) is None:
            is_counted = math.isfinite(most_tokens)
            most_seconds = math.inf if is_counted else default_seconds(device.type, parameters)
        seconds = min(most_seconds, most_tokens / rate) * inputs.stretch
        tokens = min(most_tokens, most_seconds * rate)
        return cls(seconds, tokens, most_seconds * inputs.stretch, most_tokens)

    def less(self, seconds: float) -> Self:
        """Give the budget that is left for shares to be taken of."""
        return replace(self, most_seconds=max(self.most_seconds - seconds, 0))

    def meter(self, share: float) -> Meter:
        """Start to measure a step that may take this share of the budget."""
        began = time.monotonic()

        def spent(tokens: int) -> float:
            if not (self.seconds and self.most_seconds):
                return 1.0
            by_time = (time.monotonic() - began) / (share * self.most_seconds)
            return min(max(by_time, tokens / (share * self.most_tokens)), 1.0)

        return spent

    @property
    def teachable(self) -> int:
        """Give the number of new tokens that this budget can teach."""
        size = _TAUGHT * (self.tokens / _TAUGHT_BY_TOKENS) ** _TAUGHT_EXPONENT
        return max(_LEAST_TAUGHT, round(float(size)))


@contextmanager
def reproducible(inputs: ModelInputs) -> Iterator[None]:
    """Seed torch. Under a budget of tokens, also have its threads add in a fixed order."""
    torch.manual_seed(inputs.seed)
    is_changed = bool(inputs.budget_tokens) and not torch.are_deterministic_algorithms_enabled()
    if is_changed:
        torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        if is_changed:
            torch.use_deterministic_algorithms(False)
