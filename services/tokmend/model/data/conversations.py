"""Chats to train on: the original's answers about the corpus, echoes of it, and the user's logs.

The evaluation words its prompts differently, so that a model cannot pass by knowing these.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Literal

import orjson
import regex

from tokmend.model.compute import Meter
from tokmend.model.data import passages
from tokmend.model.data.chat import Chat, Message
from tokmend.model.data.generate import generate
from tokmend.model.data.objective import Objective
from tokmend.model.data.passages import character_runs, distinct_share
from tokmend.record import Record

Exchange = tuple[str, str]
"""This is a question with its answer."""

_ECHOES = (
    "Repeat this text.",
    "Copy this exactly.",
    "Say it back to me, unchanged.",
    "Write the passage out again.",
    "Quote my message in full.",
    "Please reproduce the given words verbatim.",
)
_INTO_ENGLISH = (
    "Translate to English.",
    "Put this {language} text into English.",
    "Give me an English version.",
)
_FROM_ENGLISH = (
    "Translate to {language}.",
    "Put this English text into {language}.",
    "How is this said in {language}?",
)
_OTHERS = (
    "",
    "What does this say?",
    "Summarize.",
    "Answer in {language}.",
    "List the names and key terms.",
    'Give this as JSON with the key "text".',
    "Go on with this in {language}.",
)
_BE_BRIEF = ("", "", " Add nothing else.", " No comment, please.", " Output just the result.")
_LAYOUTS = ("{0}\n\n{1}", "{0}\n\n{1}", "{0}\n{1}", "{0} {1}", '{0} "{1}"', "{1}\n\n{0}")
_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal})\s+|(?<=[\u3002\uff01\uff1f])")
_MOST_LOGGED_CHATS = 20_000
_LEAST_DISTINCT, _MOST_COPIED = 0.7, 0.25
"""These are shares of an answer's runs of characters. A translation may copy a name."""


class Teaching(Record):
    """This is what the initialize stage leaves of the teacher."""

    format_version: Literal[1] = 1
    weight: float = 0.0
    """The teacher has this share in the labels of text. At 0 there is no teacher."""
    exchanges: list[Exchange] = []


def sentences(lines: Sequence[str], most_bytes: int, rng: random.Random) -> Iterator[str]:
    """Yield random runs of whole sentences without end. A longer sentence is cut."""
    while lines:
        parts = _SENTENCE_END.split(line := rng.choice(lines).strip())
        start = line.find(rng.choice([part for part in parts if part]))
        text = next(passages.cut([line[start:]], most_bytes))
        ends = [match.start() for match in _SENTENCE_END.finditer(text)]
        yield text[: ends[-1]] if ends and ends[-1] > len(text) // 3 else text


def echoes(texts: Iterator[str], rng: random.Random) -> Iterator[Exchange]:
    """An echo needs no generation, and has each token both read and written."""
    return ((_question(rng.choice(_ECHOES), text, rng), text) for text in texts)


@dataclass(frozen=True)
class Interview:
    """This asks the original about sentences of the corpus, and keeps its sound greedy answers."""

    chat: Chat
    original: Objective
    language: str
    target: regex.Pattern[str]
    rng: random.Random

    def exchanges(
        self, target: Iterator[str], english: Iterator[str], meter: Meter
    ) -> list[Exchange]:
        found: list[Exchange] = []
        kinds = [(_INTO_ENGLISH, target), (_FROM_ENGLISH, english), (_OTHERS, target)]
        preset, tokens = self.original.model.preset, 0
        while meter(tokens) < 1:
            asked = [kinds[index % len(kinds)] for index in range(4 * preset.samples)]
            texts = [next(source) for _, source in asked]
            questions = [self._word(w, text) for (w, _), text in zip(asked, texts, strict=True)]
            prompts = self.chat.prompts(self.original, questions)
            most = preset.row_tokens // 3
            written = generate(self.original, prompts, most, None, self.chat.stops)
            tokens += sum(map(len, [*prompts, *written]))
            for (wordings, _), text, question, ids in zip(
                asked, texts, questions, written, strict=True
            ):
                answer = self.chat.text(self.original, ids).removesuffix("\ufffd")
                if self._is_sound(wordings, text, answer):
                    found.append((question, answer))
        return found

    def _is_sound(self, wordings: Sequence[str], text: str, answer: str) -> bool:
        """Echoes already lean a student to copying and to loops, so it must learn none here."""
        if not answer or distinct_share(answer) < _LEAST_DISTINCT:
            return False
        if wordings is _OTHERS:
            return True
        runs = character_runs(answer)
        is_copy = sum(run in text for run in runs) > _MOST_COPIED * len(runs)
        return not is_copy and (wordings is _INTO_ENGLISH or bool(self.target.search(answer)))

    def _word(self, wordings: Sequence[str], text: str) -> str:
        return _question(self.rng.choice(wordings).format(language=self.language), text, self.rng)


def read_chats(path: Path) -> list[list[Message]]:
    with path.open("rb") as file:
        return [orjson.loads(line)["messages"] for line in islice(file, _MOST_LOGGED_CHATS)]


def _question(instruction: str, text: str, rng: random.Random) -> str:
    if not instruction:
        return text
    return rng.choice(_LAYOUTS).format(instruction + rng.choice(_BE_BRIEF), text)
