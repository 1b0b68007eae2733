"""How much of each of the original's skills in the language a repaired chat model keeps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from statistics import fmean

import numpy as np

from tokmend.model.data.chat import Chat, Reply
from tokmend.model.data.objective import Objective
from tokmend.model.evaluate.grading import render
from tokmend.model.evaluate.prompts import Prompt
from tokmend.model.evaluate.score import interval, resampled
from tokmend.model.evaluate.tasks import Task
from tokmend.model.journal import Journal
from tokmend.report.quality import GRAVE, Answer, BeforeAfter, Skill, SkillStatus

_FIRST_PROMPTS, _LEAST_PROMPTS = 4, 8
_USUAL_ROUNDS, _MOST_ROUNDS = 2, 4
_CERTAINTY = 0.995
"""Ten skills are tested, and all together should seldom condemn an unharmed model."""
_SHOWN_CHARACTERS = 200
_ABSENT: tuple[None, None, SkillStatus] = None, None, "absent"
_Measured = list[tuple[Skill, list[Answer]]]


def measure_skills(
    chat: Chat,
    old: Objective,
    new: Objective,
    tasks: Sequence[Task],
    margin: float,
    journal: Journal | None = None,
) -> Iterator[tuple[Skill, list[Answer]]]:
    """Until the original has shown one skill, each begins with a few prompts that can end it."""
    journal, is_able = journal or Journal(), False
    for number, task in enumerate(tasks):
        measure = partial(
            _measure, _Trial(chat, task, iter(task.prompts)), old, new, margin, is_able
        )
        for skill, shown in journal.keep(f"skill-{number}", _Measured, measure):
            is_able = is_able or skill.status != "absent"
            yield skill, shown


def _measure(
    trial: "_Trial", old: Objective, new: Objective, margin: float, is_able: bool
) -> _Measured:
    """Give nothing where the text makes no prompts."""
    size, least = old.model.preset.skill_prompts, trial.task.least
    if not trial.ask_original(old, size if is_able else _FIRST_PROMPTS):
        return []
    if not is_able and fmean(trial.before) >= least / 2:
        trial.ask_original(old, size - _FIRST_PROMPTS)
    if fmean(trial.before) < least:
        return [(trial.skill(margin), [])]
    for rounds in range(1, _MOST_ROUNDS + 1):
        trial.ask_repaired(new)
        skill = trial.skill(margin)
        if _is_settled(skill, margin, rounds) or not trial.ask_original(old, size):
            break
    return [(skill, trial.shown(new))]


def weigh(
    before: Sequence[float], after: Sequence[float], margin: float
) -> tuple[float, tuple[float, float], SkillStatus]:
    """Give the share kept, its 95% paired bootstrap interval, and what they show."""
    old, new = resampled(before, after)
    shares = np.maximum(new, 0) / np.maximum(old, 1e-9)
    kept, bounds = max(fmean(after), 0) / max(fmean(before), 1e-9), interval(shares)
    if len(before) < _LEAST_PROMPTS:
        return kept, bounds, "unclear"
    if kept < 1 - margin:
        return kept, bounds, "lost" if np.quantile(shares, _CERTAINTY) < 1 else "unclear"
    return kept, bounds, "kept" if bounds[0] >= 1 - GRAVE * margin else "unclear"


def _is_settled(skill: Skill, margin: float, rounds: int) -> bool:
    """More prompts go only where they can change the result."""
    low, high = skill.kept_interval or (0, 0)
    is_close = low < 1 - margin < high and rounds < _USUAL_ROUNDS
    return rounds == _MOST_ROUNDS or (skill.status != "unclear" and not is_close)


@dataclass
class _Trial:
    """A trial holds what both models have answered so far for one skill."""

    chat: Chat
    task: Task
    unasked: Iterator[Prompt]
    prompts: list[Prompt] = field(default_factory=list)
    old_replies: list[Reply] = field(default_factory=list)
    new_replies: list[Reply] = field(default_factory=list)
    before: list[float] = field(default_factory=list)
    after: list[float] = field(default_factory=list)

    def ask_original(self, old: Objective, count: int) -> bool:
        """Return False where no prompts are left."""
        if prompts := list(islice(self.unasked, count)):
            replies = self._replies(old, prompts)
            self.prompts += prompts
            self.old_replies += replies
            self.before += self.task.grade(old, prompts, replies)
        return bool(prompts)

    def ask_repaired(self, new: Objective) -> None:
        prompts, replies = self.prompts[len(self.after) :], self.old_replies[len(self.after) :]
        if not self.task.teacher_forced:
            replies = self._replies(new, prompts)
            self.new_replies += replies
        self.after += self.task.grade(new, prompts, replies)

    def skill(self, margin: float) -> Skill:
        kept, bounds, status = weigh(self.before, self.after, margin) if self.after else _ABSENT
        return Skill(
            name=self.task.name,
            measure=self.task.measure,
            prompts=len(self.prompts),
            status=status,
            before=fmean(self.before),
            after=fmean(self.after) if self.after else None,
            kept=kept,
            kept_interval=bounds,
            broken_answers=self._broken_answers(),
        )

    def shown(self, new: Objective) -> list[Answer]:
        """Give the answers to the first prompt, and to the one on which most was lost."""
        worst = max(range(len(self.after)), key=lambda at: self.before[at] - self.after[at])
        chosen = sorted({0, worst})
        prompts = [self.prompts[at] for at in chosen]
        replies = [self.new_replies[at] for at in chosen if self.new_replies]
        return [
            Answer(
                skill=self.task.name,
                prompt=_ending(prompt.text),
                before=self.old_replies[at].text,
                after=reply.text,
            )
            for at, prompt, reply in zip(
                chosen, prompts, replies or self._replies(new, prompts), strict=True
            )
        ]

    def _broken_answers(self) -> BeforeAfter | None:
        if not self.new_replies:
            return None
        sides = self.old_replies, self.new_replies
        before, after = (sum("\ufffd" in reply.text for reply in each) for each in sides)
        return BeforeAfter(before=before, after=after)

    def _replies(self, model: Objective, prompts: Sequence[Prompt]) -> list[Reply]:
        rendered = [render(self.chat, prompt) for prompt in prompts]
        return self.chat.replies(model, rendered, [prompt.room for prompt in prompts])


def _ending(prompt: str) -> str:
    """A long passage is shown from the start of one of its last lines."""
    start = prompt.rfind("\n", _SHOWN_CHARACTERS, max(len(prompt) - _SHOWN_CHARACTERS, 0))
    return prompt if start < 0 else f"…{prompt[start:]}"
