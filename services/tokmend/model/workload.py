"""How much work each part of a job does, by the device and the size of the model."""

from dataclasses import dataclass, replace

from tokmend.model.device import Device

_BUDGET_SECONDS_PER_PARAMETER = {"cpu": 180 / 135e6, "mps": 120 / 135e6, "cuda": 3600 / 8e9}
_LEAST_BUDGET_SECONDS, _MOST_BUDGET_SECONDS = 120, 4 * 3600
_TOY_PARAMETERS = 5e6


@dataclass(frozen=True)
class Workload:
    default_budget_seconds: float
    row_tokens: int
    target_rows: int
    """In one step, on one device."""
    replay_tokens: int
    replay_rows: int
    deep_every: int
    """One step in this many has replay, and lets no layer rest."""
    rounds_layers: bool
    """Whether training multiplies by the frozen layers in int8."""
    validation_rows: int
    logits_at_once: int
    held_out_bytes: int
    """Of each text."""
    samples: int
    sample_tokens: int
    timed_rounds: int


_CPU = Workload(
    default_budget_seconds=0,
    row_tokens=128,
    target_rows=3,
    replay_tokens=64,
    replay_rows=2,
    deep_every=3,
    rounds_layers=True,
    validation_rows=8,
    logits_at_once=7_000_000,
    held_out_bytes=16_000,
    samples=8,
    sample_tokens=32,
    timed_rounds=3,
)
_WORKLOADS = {
    "cpu": _CPU,
    "mps": replace(
        _CPU, target_rows=8, deep_every=1, rounds_layers=False, logits_at_once=30_000_000
    ),
    "cuda": Workload(
        default_budget_seconds=0,
        row_tokens=512,
        target_rows=12,
        replay_tokens=512,
        replay_rows=4,
        deep_every=1,
        rounds_layers=False,
        validation_rows=32,
        logits_at_once=150_000_000,
        held_out_bytes=250_000,
        samples=32,
        sample_tokens=64,
        timed_rounds=5,
    ),
}
_TOY = replace(
    _CPU,
    default_budget_seconds=5,
    row_tokens=32,
    target_rows=5,
    replay_tokens=32,
    replay_rows=1,
    deep_every=1,
    rounds_layers=False,
    validation_rows=4,
    held_out_bytes=4000,
    samples=4,
    sample_tokens=6,
    timed_rounds=1,
)


def workload_for(device: Device, parameters: int) -> Workload:
    if parameters < _TOY_PARAMETERS:
        return _TOY
    seconds = parameters * _BUDGET_SECONDS_PER_PARAMETER[device.place.type]
    seconds = round(min(max(seconds, _LEAST_BUDGET_SECONDS), _MOST_BUDGET_SECONDS), -1)
    return replace(_WORKLOADS[device.place.type], default_budget_seconds=seconds)
