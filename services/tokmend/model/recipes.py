"""How the original teaches its repair: the new ids' rows, and LoRA where the search adds it.

A model that does not know the language has no teacher, and `TrainConfig` has its settings.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tokmend.model.data import sources
from tokmend.model.data.sources import Source
from tokmend.model.losses.copy import copy
from tokmend.model.losses.folded_kl import folded_kl
from tokmend.model.losses.greedy_writing import greedy_writing
from tokmend.model.losses.hard_labels import hard_labels
from tokmend.model.losses.misquoting import misquoting
from tokmend.model.losses.old_spelling import old_spelling
from tokmend.model.losses.outputs import Loss
from tokmend.model.losses.replay import replay
from tokmend.model.losses.state_matching import state_matching
from tokmend.model.losses.whole_characters import whole_characters
from tokmend.request import Mode


@dataclass(frozen=True)
class Lesson:
    """A lesson is one kind of step. One whose source has nothing to give is passed over."""

    source: Source
    losses: tuple[tuple[Loss, float], ...]
    depth: float = 1.0
    """This share of the layers is run, and their states are matched."""
    waits_for_search: bool = False
    """It teaches what the search does not measure, and so is kept for the tokens that stay."""


@dataclass(frozen=True)
class RowRecipe:
    trains: str
    writes_new_tokens: bool
    warm_up: tuple[Lesson, ...]
    lessons: tuple[Lesson, ...]
    """These take turns."""

    @property
    def candidate_lessons(self) -> tuple[Lesson, ...]:
        return tuple(each for each in self.lessons if not each.waits_for_search)


_MATCHING, _ENGLISH = (state_matching, 1.0), (replay, 2.0)
_KEEPING = ((old_spelling, 0.4), _MATCHING, _ENGLISH)
_DISTILLING = ((folded_kl, 0.2), *_KEEPING)
_QUOTING = ((copy, 0.1), (whole_characters, 0.2), _ENGLISH)
WINDOWS = Lesson(sources.windows, (_MATCHING,), depth=0.28)
READING = Lesson(sources.readings, _DISTILLING)
TEXT = Lesson(sources.texts, ((hard_labels, 0.2), *_KEEPING))
_SOFT_TEXT = Lesson(sources.texts, ((hard_labels, 0.1), *_DISTILLING))
_OTHER_TEXT = Lesson(sources.other_texts, ((folded_kl, 1.0),))
_FINDING = ((copy, 0.2), (whole_characters, 0.2), _ENGLISH)
_FOLLOWING = ((folded_kl, 0.6), *_KEEPING)
_LIST = Lesson(sources.lists, _FOLLOWING, waits_for_search=True)
_MENTION = Lesson(sources.mentions, _FOLLOWING, waits_for_search=True)
_LESSONS = (
    READING,
    _MENTION,
    TEXT,
    Lesson(sources.echoes, _QUOTING),
    _LIST,
    TEXT,
    Lesson(sources.lookups, _FINDING, waits_for_search=True),
    Lesson(sources.replies, _DISTILLING),
    _LIST,
    READING,
    _MENTION,
    TEXT,
    Lesson(sources.fragments, _QUOTING),
    TEXT,
    _LIST,
    Lesson(sources.requests, _DISTILLING),
    Lesson(sources.logs, _DISTILLING),
)
_QUOTATIONS = (sources.echoes, sources.fragments, sources.lookups, sources.lists, sources.mentions)
_MISQUOTING = 0.2

RECIPES: dict[Mode, RowRecipe] = {
    "full": RowRecipe("the new rows", True, (WINDOWS,), _LESSONS),
    "read": RowRecipe("the new input rows", False, (WINDOWS,), _LESSONS),
}


def with_writing(lesson: Lesson, weight: float) -> Lesson:
    """Teach it to write new tokens on the teacher's kept states, and to quote no wrong one."""
    if not weight:
        return lesson
    writing = [(greedy_writing, weight)] * (old_spelling in dict(lesson.losses))
    quoting = [(misquoting, _MISQUOTING * weight)] * (lesson.source in _QUOTATIONS)
    return replace(lesson, losses=(*lesson.losses, *writing, *quoting))


def with_lora(lessons: Sequence[Lesson]) -> list[Lesson]:
    """Hold the layers to the teacher, on the target's text and on other text."""
    return [*(_SOFT_TEXT if each == TEXT else each for each in lessons), _OTHER_TEXT]
