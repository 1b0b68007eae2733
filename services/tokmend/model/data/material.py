"""A job's text and chats, and how they become examples."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice

from torch import Tensor

from tokmend.model.data.chat import Chat
from tokmend.model.data.collator import Example
from tokmend.model.data.conversations import Round, Wording
from tokmend.model.data.objective import Objective, TokenRow
from tokmend.model.data.pieces import OldPieces
from tokmend.model.data.replay import Replay
from tokmend.model.presets import Preset
from tokmend.scripts.languages import all_languages
from tokmend.source.chat_template import Message

_MARK = "\ue000"
_SPLIT_SHARE = 0.5
_OTHER_LANGUAGES = 24


@dataclass(frozen=True)
class Material:
    """This is a job's text, for one vocabulary."""

    student: Objective
    pieces: OldPieces
    preset: Preset
    lines: list[str]
    chat: Chat | None
    rounds: Sequence[Round]
    logs: Sequence[list[Message]]
    replay: Replay
    writes_new_tokens: bool

    @cached_property
    def text(self) -> Tensor:
        return self.student.running_text(self.lines)

    def other_rows(self, seed: int) -> Iterator[TokenRow]:
        """Yield English, code and chats, and in every fourth row another of the main languages."""
        student, replayed = self.student, self.replay.rows(self.student, seed)
        spoken = islice((each for each in all_languages() if each.has_sample), _OTHER_LANGUAGES)
        samples = (line for language in spoken for line in language.sample)
        lines = [line for line in samples if self.pieces.of.keys().isdisjoint(student.encode(line))]
        foreign = student.stream(lines, self.preset.replay_tokens, seed) if lines else replayed
        return map(next, cycle([replayed, replayed, replayed, foreign]))

    def example(
        self, prompt: list[int], answer: list[int], is_whole: Callable[[], bool]
    ) -> Example:
        """Keep each new token of the answer where `is_whole`, and spell the others out."""
        ids, whole = list[int](), list[int]()
        for token in answer:
            spelled = self.pieces.spell([token])
            written = [token] if self.writes_new_tokens and is_whole() else spelled
            ids += written
            whole += [token if self.writes_new_tokens else written[0], *written[1:]]
        return Example(prompt, ids, whole)

    def split(self, ids: list[int], rng: random.Random) -> list[int]:
        """Undo the last merges of some tokens, as BPE-dropout does (Provilkov et al., 2020).

        A token that begins a longer one is otherwise never followed by the rest of it. Its row
        would learn that the rest cannot come, though a model may write it or a prompt end with it.
        """
        splits, found = self.pieces.splits, list[int]()
        for token in ids:
            is_split = token in splits and rng.random() < _SPLIT_SHARE
            found += rng.choice(splits[token]) if is_split else [token]
        return found

    def frame(self, wording: Wording) -> Callable[[list[int]], list[int]]:
        """Give what makes a prompt of ids, which stay text even where they name a special token."""
        frame = wording.render(self.chat, _MARK, "") if self.chat else f"{_MARK}\n"
        opening, closing = (self.student.encode(each, specials=True) for each in frame.split(_MARK))
        return lambda ids: [*(opening or self.student.prefix), *ids, *closing]

    def fitting(self, examples: list[Example]) -> list[Example]:
        """Leave out the examples that the teacher could not read to their end."""
        room, spell = self.student.model.context_tokens, self.pieces.spell
        return [e for e in examples if e.answer and len(spell(e.prompt + e.answer)) <= room]

    def batches(self, examples: list[Example], rng: random.Random) -> list[list[Example]]:
        fitting = self.fitting(examples)
        fitting.sort(key=lambda each: len(each.prompt) + len(each.answer) + 4 * rng.random())
        size = self.preset.examples
        found = [fitting[at : at + size] for at in range(0, len(fitting), size)]
        return rng.sample(found, len(found))
