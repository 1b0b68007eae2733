"""How far a run has come, and how far it may go."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from tokmend.request import ControlMatch


class Step(NamedTuple):
    loss: float
    """It is NaN where the gradient was not finite."""
    tokens: int
    target_bytes: int


@dataclass
class TrainState:
    seconds: float = 0.0
    steps: int = 0
    tokens: int = 0
    target_bytes: int = 0
    losses: list[tuple[float, float]] = field(default_factory=list)
    kept_step: int = 0
    kept_loss: float | None = None
    ngram_weight: float = 0.0
    skipped_steps: int = 0
    """These steps moved nothing, because their gradient was not finite."""
    writing_costs: list[float] | None = None
    """The check on writing new tokens measured these, once it has been made."""

    def spent(self, unit: ControlMatch) -> float:
        return {"time": self.seconds, "steps": self.steps, "bytes": self.target_bytes}[unit]


@dataclass(frozen=True)
class Budget:
    unit: ControlMatch
    amount: float
    most_bytes: float = math.inf
    """A run that has read this much target text ends early."""
    most_tokens: float = math.inf

    def fraction(self, state: TrainState) -> float:
        if not (self.amount and self.most_tokens):
            return 1.0
        spent = state.spent(self.unit) / self.amount
        read = state.target_bytes / self.most_bytes, state.tokens / self.most_tokens
        return min(max(spent, *read), 1.0)
