"""Each case gives its figures beside their targets."""

import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.quality import ntrex
from benchmarks.quality.jobs import CACHE, SMALL, Job, apart
from tokmend.model.checkpoint.save import save_checkpoint
from tokmend.model.evaluate.generation import openings
from tokmend.model.evaluate.score import Scores, change_interval
from tokmend.model.evaluate.speed import writing_speed
from tokmend.report.quality import BeforeAfter, Evaluation

_TIMED_PROMPTS, _TIMED_TOKENS = 8, 64


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    least: float = float("-inf")
    most: float = float("inf")
    detail: str = ""

    @property
    def is_met(self) -> bool:
        return self.least <= self.value <= self.most


Figures = Iterator[Figure]


def _ratio(name: str, ours: Scores, theirs: Scores, most: float) -> Figure:
    low, high = change_interval(theirs, ours) or (0, 0)
    bits = f"{ours.bits_per_byte:.4f} and {theirs.bits_per_byte:.4f} bits per byte"
    detail = f"{bits}; 95% interval {1 + low:.3f} to {1 + high:.3f}"
    return Figure(name, ours.bits_per_byte / theirs.bits_per_byte, most=most, detail=detail)


def _against_untouched(job: Job, most: float, most_in_english: float = float("inf")) -> Figures:
    (target, english), before = ntrex.repaired(job), ntrex.untouched(job)
    yield _ratio("target / untouched", target, before[0], most)
    yield _ratio("English / untouched", english, before[1], most_in_english)


def _against_control(job: Job, most: float = 1, most_tokens: float = 1) -> Figures:
    yield _ratio("target / control", ntrex.repaired(job)[0], ntrex.control(job)[0], most)
    yield Figure("tokens / original", ntrex.token_share(job), most=most_tokens)


def _short() -> Figures:
    job = Job(seconds=300)
    job.through("publish")
    yield from _against_untouched(job, 1, 1.01)
    yield Figure("peak GB", job.peak_bytes() / 1e9, most=4)


def _nepali(seed: int) -> Figures:
    yield from _against_untouched(Job(seed=seed), 0.8, 1.005)
    yield from _against_control(Job(seed=seed), 0.95, 1 / 3)


def _resumed() -> Figures:
    halves = Job(seconds=300, resumed=Job(seconds=300))
    yield _ratio(
        "300 s and 300 s / 600 s", ntrex.repaired(halves)[0], ntrex.repaired(Job())[0], 1.02
    )


def _polish() -> Figures:
    job = Job("pl", seconds=None)
    evaluation = Evaluation.read(job.through("evaluate") / "result.json")
    passes = evaluation.verdict in ("better", "even")
    yield Figure("the verdict passes", passes, 1, detail=evaluation.explanation)
    yield from _against_untouched(job, 1.02)
    yield Figure("tokens / original", ntrex.token_share(job), most=0.95)


def _knows_nepali() -> Figures:
    if not (base := CACHE / "SmolLM2-135M-nepali").exists():
        apart(_teach_nepali)
    # With the seed of the base, the control would read the same rows again.
    yield from _against_control(Job(model=str(base), seed=2), 1, 0.5)


def _teach_nepali() -> None:
    trained, folder = ntrex.train_original(Job(), 1800), CACHE / "unfinished-base"
    model = trained.objective.model
    shutil.rmtree(folder, ignore_errors=True)
    save_checkpoint(model, trained.growth, trained.changed, folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(model.stored.folder / name, folder / name)
    folder.rename(CACHE / "SmolLM2-135M-nepali")


def _writing() -> Figures:
    for (name, least), speed in zip(
        {"Nepali": 3, "English": 0.9}.items(), apart(_time), strict=True
    ):
        detail = f"{speed.after:.0f} and {speed.before:.0f} bytes a second"
        yield Figure(f"{name} speed / original", speed.after / speed.before, least, detail=detail)


def _time() -> list[BeforeAfter]:
    old, new = ntrex.original(Job()), ntrex.finished(Job())
    prompts = (openings(ntrex.lines(name), _TIMED_PROMPTS, 24) for name in ("nep", "eng"))
    return [writing_speed(old, new, each, _TIMED_TOKENS) for each in prompts]


def _instruct(seconds: int) -> Figures:
    job = Job(model=f"{SMALL}-Instruct", seconds=seconds)
    evaluation = Evaluation.read(job.through("evaluate") / "result.json")
    for check in evaluation.chat:
        detail = f"{check.status}: {check.detail}"
        yield Figure(f"{check.name}: failures", check.status == "failed", most=0, detail=detail)


def _memory() -> Figures:
    Job().through("calibrate")
    yield Figure("peak GB", Job().peak_bytes() / 1e9, most=4)


CASES: dict[str, Callable[[], Figures]] = {
    "short": _short,
    "nepali": partial(_nepali, 0),
    "nepali-again": partial(_nepali, 1),
    "resumed": _resumed,
    "writing": _writing,
    "memory": _memory,
    "instruct": partial(_instruct, 600),
    "instruct-short": partial(_instruct, 180),
    "polish": _polish,
    "knows-nepali": _knows_nepali,
    "thai": partial(_against_control, Job("th")),
    "tamil": partial(_against_control, Job("ta")),
    "360m": partial(_against_control, Job(model="HuggingFaceTB/SmolLM2-360M")),
}
