"""What was done to the weights, and what it won and lost."""

from typing import Literal

from tokmend.record import Record

Verdict = Literal["better", "even", "worse", "unmeasured", "tokenizer-only"]


class Initialization(Record):
    method: str
    rows: int
    parameters_before: int
    parameters_after: int
    tied_before: bool
    tied_after: bool
    seconds: float


class Calibration(Record):
    method: str
    device: str
    budget_seconds: float
    seconds: float
    steps: int
    tokens: int
    real_text: bool
    """False where the job had only the lexicon."""
    replay_source: str
    losses: tuple[tuple[float, float], ...]
    """Seconds and training loss, thinned to a curve."""


class Loss(Record):
    """Bits per byte on one held-out text."""

    text: Literal["target", "english", "code"]
    source: str
    bytes: int
    before: float
    after: float
    change_interval: tuple[float, float] | None
    """The 95% paired bootstrap interval of after / before - 1."""
    control: float | None = None


class Sample(Record):
    prompt: str
    before: str
    after: str


class Speed(Record):
    """Bytes of text that each model generates in a second."""

    text: Literal["target", "english"]
    before: float
    after: float


class Evaluation(Record):
    verdict: Verdict
    explanation: str
    losses: tuple[Loss, ...]
    speeds: tuple[Speed, ...] = ()
    samples: tuple[Sample, ...] = ()
