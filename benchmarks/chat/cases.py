"""Each case gives its figures beside their targets."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.chat.answers import (
    answers,
    bytes_a_second,
    bytes_per_token,
    chrf,
    english_task,
    in_script,
    saved,
    skill_tasks,
)
from benchmarks.chat.controls import Rounded
from benchmarks.chat.models import GRANITE, cached, folder_of, open_chat
from benchmarks.quality import ntrex
from benchmarks.quality.cases import Figure, Figures
from benchmarks.quality.jobs import Job, digest
from tokmend.model.data import passages
from tokmend.model.data.replay import Replay
from tokmend.model.evaluate.score import paired, score
from tokmend.model.init.student import REPLAY
from tokmend.report.quality import Evaluation

_LEAST_KEPT = 0.9
"""NTREX calls a repair worse where any share is under this."""
_CODE_BYTES = 12_000


@dataclass(frozen=True)
class Case:
    job: Job
    least_kept: float = -math.inf
    most_tokens: float = math.inf
    least_bytes_per_token: float = -math.inf
    must_be_worse: bool = False

    def __call__(self) -> Figures:
        job = self.job
        job.through("evaluate")
        yield Figure("peak GB", job.peak_bytes() / 1e9, most=8)
        yield Figure("tokens / original", ntrex.token_share(job), most=self.most_tokens)
        shares = []
        for task in skill_tasks(job):
            old, new, (low, high) = chrf(task, answers(job, task, False), answers(job, task, True))
            shares.append(new / old)
            detail = f"chrF {new:.1f} and {old:.1f}; 95% interval {low:.3f} to {high:.3f}"
            yield Figure(f"kept, {task.name}", new / old, self.least_kept, detail=detail)
        yield from self._same_english() if job.mode == "read" else self._writing()
        for name, old, new in zip(
            ("English", "code"), _losses(job, False), _losses(job, True), strict=True
        ):
            detail = f"{new:.4f} and {old:.4f} bits per byte"
            yield Figure(f"{name} / original", new / old, most=1.005, detail=detail)
        yield from self._verdict(min(shares) < _LEAST_KEPT)

    def _writing(self) -> Figures:
        task = skill_tasks(self.job)[1]
        both = [answers(self.job, task, repaired) for repaired in (False, True)]
        old, new, (low, high) = bytes_per_token(*both)
        name = "bytes per written token / original"
        detail = f"{new:.2f} and {old:.2f}; 95% interval {low:.3f} to {high:.3f}"
        yield Figure(name, new / old, self.least_bytes_per_token, detail=detail)
        old, new = (saved(self.job, each) for each in both)
        yield Figure("saved in its own translations", new, detail=f"the original's: {old:.2%}")
        stays = paired(*(in_script(self.job, each) for each in both))
        detail = f"{stays.after:.0%} and {stays.before:.0%} of the answers"
        yield Figure(
            "in the language, 95% upper bound of change", stays.interval[1], 0, detail=detail
        )
        old, new = bytes_a_second(self.job)
        name, detail = "bytes written a second / original", f"{new:.1f} and {old:.1f}"
        yield Figure(name, new / old, detail=detail)

    def _same_english(self) -> Figures:
        old, new = (answers(self.job, english_task(), repaired).texts for repaired in (False, True))
        same = sum(map(str.__eq__, old, new))
        yield Figure(
            "English answers unchanged", same / len(old), 1, detail=f"{same} of {len(old)}"
        )

    def _verdict(self, is_worse: bool) -> Figures:
        evaluation = Evaluation.read(self.job.through("evaluate") / "result.json")
        verdict = evaluation.verdict
        agrees = verdict == "worse" if is_worse else verdict in ("better", "even")
        detail = (
            f"NTREX: {'worse' if is_worse else 'kept'}. Job: {verdict}. {evaluation.explanation}"
        )
        yield Figure("the verdict agrees with NTREX", agrees, 1, detail=detail)
        wanted = ("worse",) if self.must_be_worse else ("better", "even")
        yield Figure(f"the verdict is {' or '.join(wanted)}", verdict in wanted, 1)


def _losses(job: Job, repaired: bool) -> list[float]:
    """Give the bits per byte of English and of code, after the job's prefix."""
    prefix = Replay.read(job.through("initialize") / REPLAY).prefix
    path = folder_of(job, repaired) / f"losses-{digest(str(prefix))}.json"
    return cached(path, _score, job, repaired, prefix)


def _score(job: Job, repaired: bool, prefix: tuple[int, ...]) -> list[float]:
    model = open_chat(job, repaired)[0].after(prefix)
    code = passages.spread(passages.code_passages(passages.SCORED_MODULES, 400), _CODE_BYTES)
    texts = ntrex.lines("eng")[:: ntrex.EVERY], code
    return [score(model, text).bits_per_byte for text in texts]


def _repair(language: str, seconds: int = 1800, seed: int = 0) -> Case:
    job = Job(language, GRANITE, seconds, seed)
    return Case(job, 0.9, most_tokens=0.88, least_bytes_per_token=1.0)


def _longer(language: str, seconds: int) -> Figures:
    short, long = _repair(language), _repair(language, seconds)
    yield from long()
    share = ntrex.token_share(long.job) / ntrex.token_share(short.job)
    yield Figure("tokens / the shorter repair's", share, most=math.nextafter(1, 0))


CASES: dict[str, Callable[[], Figures]] = {
    "itself": Rounded(None),
    "8-bit": Rounded(8),
    "4-bit": Rounded(4, must_pass=False),
    "ruined": Case(Job("ko", GRANITE, 60, new_tokens=10_000), must_be_worse=True),
    "korean": _repair("ko"),
    "korean-seed-1": _repair("ko", seed=1),
    "korean-seed-2": _repair("ko", seed=2),
    "japanese": _repair("ja"),
    "hindi": _repair("hi"),
    "korean-2h": partial(_longer, "ko", 7200),
    "read": Case(Job("ko", GRANITE, 1800, mode="read"), 0.9, most_tokens=0.88),
}
