"""What a repair will take, from the model's config alone."""

from typing import Literal

from tokmend.errors import InputError
from tokmend.record import Record
from tokmend.report import figures
from tokmend.report.tables import Table
from tokmend.report.tokenizer import Diagnosis
from tokmend.request import JobRequest

_DEFAULT_SECONDS_PER_PARAMETER = {"cpu": 180 / 135e6, "mps": 120 / 135e6, "cuda": 3600 / 8e9}
_LEAST_DEFAULT_SECONDS, _MOST_DEFAULT_SECONDS = 120, 4 * 3600
_USUAL_CPU_FLOPS, _MOST_STRETCH = 2.5e11, 4
_SETUP_TOKENS = {True: 35_000, False: 25_000}
_JUDGING_TOKENS = {True: 105_000, False: 90_000}
"""A chat model's work, and another's, takes as long as reading so many tokens on a CPU."""
_GPU_WORK = 100
"""A GPU judges on more text, and writes at a small share of the speed at which it reads."""
_TRAINING_OVER_READING = 2.5
_FILE_SECONDS, _BYTES_A_SECOND = 15, 2e8
_WORKING_BYTES = {"cpu": 1.6e9, "mps": 3e9, "cuda": 6e9}
_COPIES = {"cpu": 3.5, "mps": 2, "cuda": 2}
"""The verdict holds two models. On a CPU their stored weights stay mapped too."""


NOTE = (
    "These are estimates. A model that knows the language keeps only as much of the saving as "
    "passes its verdict. A GPU's figures were checked on one H100, with random weights."
)


class Machine(Record):
    name: str
    device: str
    flops: float
    """This is the measured speed of a product of matrices."""
    weight_bytes: int
    memory_bytes: int
    disk_bytes: int | None = None


_USUAL_MACHINES = (
    Machine(
        name="Two CPU cores",
        device="cpu",
        flops=_USUAL_CPU_FLOPS,
        weight_bytes=4,
        memory_bytes=2**34,
    ),
    Machine(name="An H100", device="cuda", flops=6e14, weight_bytes=2, memory_bytes=80 * 10**9),
)


class Estimate(Record):
    format_version: Literal[1] = 1
    machine: Machine
    seconds: dict[str, float]
    """These are by stage. Initialising and calibrating share the budget, under `calibrate`."""
    least_budget_seconds: float
    """A shorter budget ends before the first training step."""
    memory_bytes: int
    least_memory_bytes: int
    """The two models of the verdict take this much, however small the batches."""
    disk_bytes: int
    most_saving: float | None
    """A model that knows the language keeps as much of this as passes its verdict."""
    stretch: float = 1.0
    """The default budget is this many times its usual length, because the CPU is slow."""

    def require_fit(self) -> None:
        machine = self.machine
        if self.least_memory_bytes > machine.memory_bytes:
            fits = figures.compact(int(0.8 * machine.memory_bytes) // (2 * machine.weight_bytes))
            raise InputError(
                "does-not-fit",
                f"this repair needs about {figures.size(self.memory_bytes)} of memory, and the "
                f"{machine.device} device has {figures.size(machine.memory_bytes)}; use a larger "
                f"one, a model of under {fits} parameters, or --tokenizer-only",
            )
        if machine.disk_bytes is not None and self.disk_bytes > machine.disk_bytes:
            raise InputError(
                "does-not-fit",
                f"this repair needs about {figures.size(self.disk_bytes)} of disk, and "
                f"{figures.size(machine.disk_bytes)} is free; make room, or give another folder",
            )

    @property
    def shortfall(self) -> str | None:
        if not 0 < self.seconds["calibrate"] < self.least_budget_seconds:
            return None
        return (
            f"The budget ends before the first step: setting up takes about "
            f"{figures.duration(self.least_budget_seconds)} here. To train, give "
            f"--budget-seconds {60 * round(4 * self.least_budget_seconds / 60 + 0.5)} or more."
        )


def default_seconds(device: str, parameters: int) -> float:
    seconds = parameters * _DEFAULT_SECONDS_PER_PARAMETER[device]
    return round(min(max(seconds, _LEAST_DEFAULT_SECONDS), _MOST_DEFAULT_SECONDS), -1)


def _stretch(machine: Machine, seconds: float) -> float:
    """Give a slow CPU the time for the usual work. Even a slow GPU does far more than that."""
    slowness = _USUAL_CPU_FLOPS / machine.flops if machine.device == "cpu" else 1
    return min(max(round(slowness, 1), 1), _MOST_STRETCH, _MOST_DEFAULT_SECONDS / seconds)


def estimate(request: JobRequest, diagnosis: Diagnosis, machine: Machine) -> Estimate | None:
    """Give None where the size of the model is not known."""
    source = diagnosis.source
    if not (source.shape and (parameters := source.shape.parameters)):
        return None
    a_token = 2 * parameters / machine.flops
    scale = a_token * (_GPU_WORK if machine.device == "cuda" else 1)
    budgets = [] if request.budget_seconds is None else [request.budget_seconds]
    setup = _SETUP_TOKENS[source.is_chat] * scale
    if request.budget_tokens is not None:
        budgets.append(setup + _TRAINING_OVER_READING * request.budget_tokens * a_token)
    usual = default_seconds(machine.device, parameters)
    stretch = 1 if budgets else _stretch(machine, usual)
    budget = min(budgets, default=usual * stretch * request.trains)
    weights, stored = machine.weight_bytes * parameters, source.shape.weight_bytes * parameters
    files = _FILE_SECONDS / 3 + stored / _BYTES_A_SECOND
    seconds = {
        "rebuild": _FILE_SECONDS / 3,
        "initialize": files + max(setup - budget, 0),
        "calibrate": budget * (1 + request.control),
        "evaluate": files + _JUDGING_TOKENS[source.is_chat] * scale,
        "publish": _FILE_SECONDS / 3,
    }
    wanted = diagnosis.recommendation.new_tokens or 0
    chosen = min(diagnosis.forecast, key=lambda each: abs(each.new_tokens - wanted), default=None)
    return Estimate(
        machine=machine,
        seconds=seconds,
        least_budget_seconds=setup,
        memory_bytes=round(_COPIES[machine.device] * weights + _WORKING_BYTES[machine.device]),
        least_memory_bytes=2 * weights,
        disk_bytes=round(1.3 * stored),
        most_saving=chosen.saving if chosen else None,
        stretch=stretch,
    )


def on_usual_machines(request: JobRequest, diagnosis: Diagnosis) -> list[Estimate]:
    return [*filter(None, (estimate(request, diagnosis, each) for each in _USUAL_MACHINES))]


def table(estimates: list[Estimate]) -> Table:
    def column(each: Estimate) -> tuple[str, ...]:
        seconds = each.seconds
        times = (
            seconds["rebuild"],
            seconds["initialize"] + seconds["calibrate"],
            seconds["evaluate"],
            seconds["publish"],
            sum(seconds.values()),
        )
        sizes = map(figures.size, (each.memory_bytes, each.disk_bytes))
        return *map(figures.duration, times), *sizes, figures.percent(each.most_saving)

    labels = (
        *("Rebuilding the tokenizer", "Initialising and calibrating", "Evaluating", "Publishing"),
        *("In all", "Memory", "Disk, beside the original's download", "Tokens saved, at most"),
    )
    rows = zip(labels, *map(column, estimates), strict=True)
    return Table(("", *(each.machine.name for each in estimates)), tuple(rows))
