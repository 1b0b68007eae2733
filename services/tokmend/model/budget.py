"""How far a run has come, and how far it may go."""

from dataclasses import dataclass, field

from tokmend.jobs.request import ControlMatch


@dataclass
class Run:
    seconds: float = 0.0
    steps: int = 0
    tokens: int = 0
    target_bytes: int = 0
    losses: list[tuple[float, float]] = field(default_factory=list)
    kept_step: int = 0
    kept_loss: float | None = None
    ngram_weight: float = 0.0

    def spent(self, unit: ControlMatch) -> float:
        return {"time": self.seconds, "steps": self.steps, "bytes": self.target_bytes}[unit]


@dataclass(frozen=True)
class Budget:
    unit: ControlMatch
    amount: float

    def fraction(self, run: Run) -> float:
        return min(run.spent(self.unit) / self.amount, 1.0) if self.amount else 1.0
