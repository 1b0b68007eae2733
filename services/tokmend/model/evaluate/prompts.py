"""Every prompt that skills are measured with, built round the held-out text.

Training words its prompts differently, so that a model cannot pass by knowing these. An
instruction comes before its text, and so is read once for a whole batch.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import regex

from tokmend.model.data import passages
from tokmend.source.chat_template import Tool

TOOL_NAME, TOOL_ARGUMENT = "find_document", "title"

_TOOL: Tool = {
    "type": "function",
    "function": {
        "name": TOOL_NAME,
        "description": "Find a document by its exact title.",
        "parameters": {
            "type": "object",
            "properties": {TOOL_ARGUMENT: {"type": "string", "description": "The title."}},
            "required": [TOOL_ARGUMENT],
        },
    },
}
_INSTRUCTIONS = (
    ("Make a numbered list of these words, and add nothing.", r"1\W+{0}\W+2\W+{0}\W+3\W+{0}"),
    ("Put these words in a JSON array, and add nothing.", r'\[\s*"{0}",\s*"{0}",\s*"{0}"\s*\]'),
    ("Make a bulleted list of these words, and add nothing.", r"(?:[-*•] +{0}\W*?){{3}}"),
    (
        "Put each of these words on a line of its own.",
        r"{0}[^\n,]*\n\P{{L}}*{0}[^\n,]*\n\P{{L}}*{0}",
    ),
)
_WORD = regex.compile(r"(?:\p{L}\p{M}*){3,8}")
_PHRASE_BYTES, _LINE_BYTES, _SENTENCE_BYTES = 36, 72, 130
_SPARE_BYTES = 40
"""An answer has this much room beyond what it must hold."""


@dataclass(frozen=True)
class Prompt:
    text: str
    room: int
    """The answer may take this many bytes."""
    expected: str = ""
    opening: str = ""
    """The answer is begun with this, so that its room is not spent on a preamble."""
    tools: tuple[Tool, ...] = ()
    thinks: bool = False


class Prompts:
    """Each method gives one skill's prompts, as many as the text allows and always alike."""

    def __init__(self, lines: Sequence[str], target_pattern: str, language: str | None) -> None:
        self._target = regex.compile(target_pattern)
        self._lines = [line.strip() for line in lines if self._target.search(line)]
        sample = next(self._pieces(_PHRASE_BYTES), "")
        self._language = language or f'the language of "{sample}"'

    def reading(self) -> Iterator[Prompt]:
        ask = "Retell this passage for someone who reads only English."
        for text in self._pieces(_SENTENCE_BYTES):
            yield Prompt(f"{ask}\n\n{text}", 90, opening="In English, the passage says:\n\n")

    def quoting(self) -> Iterator[Prompt]:
        return self._echoes("Type out the line below letter for letter.", _LINE_BYTES, 8)

    def copying(self) -> Iterator[Prompt]:
        ask, rng = "Confirm this booking by reading back its number and name.", random.Random(0)
        for first, last, _ in self._words():
            name, number = f"{first} {last}", rng.randrange(10_000, 100_000)
            text = f"{ask}\n\nBooking {number} is in the name of {name}."
            room = len(name.encode()) + _SPARE_BYTES
            yield Prompt(text, room, f"{name} {number}", "Confirmed. Booking")

    def thinking(self) -> Iterator[Prompt]:
        """An answer cannot be begun before its thought, so it has room for a preamble."""
        for prompt in self.copying():
            yield replace(prompt, room=prompt.room + 4 * _SPARE_BYTES, opening="", thinks=True)

    def writing(self) -> Iterator[Prompt]:
        ask = f"A friend sent me the message below. Write my reply to it in {self._language}."
        return (Prompt(f"{ask}\n\n{text}", 100) for text in self._pieces(_LINE_BYTES))

    def instructions(self) -> Iterator[Prompt]:
        word = rf"[\p{{L}}\p{{M}}]*(?:{self._target.pattern})[\p{{L}}\p{{M}}]*"
        for words, (ask, form) in zip(self._words(), cycle(_INSTRUCTIONS)):
            text = ", ".join(words)
            room = len(text.encode()) + _SPARE_BYTES
            yield Prompt(f"{ask}\n\n{text}", room, form.format(word), "Here you are:\n\n")

    def ending(self) -> Iterator[Prompt]:
        return self._echoes("Say the line below once, and then stop.", _PHRASE_BYTES, _SPARE_BYTES)

    def tool_call(self) -> Iterator[Prompt]:
        for title in self._pieces(_PHRASE_BYTES):
            if regex.fullmatch(r"[^\"'<>\\]+", title):
                room = len(title.encode()) + 4 * _SPARE_BYTES
                yield Prompt(
                    f'Find the document with the title "{title}".', room, title, tools=(_TOOL,)
                )

    def long_passage(self, most_bytes: int, questions: int) -> Iterator[Prompt]:
        """Ask for a numbered line, so many times for each passage."""
        pieces, count = list(self._pieces(_LINE_BYTES)), max(most_bytes // _LINE_BYTES, 1)
        for start in range(0, len(pieces) - count + 1, count):
            lines = list(enumerate(pieces[start : start + count], 1))
            passage = "\n".join(f"{number}. {line}" for number, line in lines)
            for number, line in random.Random(start).sample(lines, min(questions, count)):
                text = f"{passage}\n\nType out line {number} of this list as it stands."
                yield Prompt(text, len(line.encode()), line, f"{number}.")

    def translation(self, pairs: Sequence[tuple[str, str]], into_english: bool) -> Iterator[Prompt]:
        """`pairs` are target sentences and their English. Those of a usual length come first."""
        language = "English" if into_english else self._language
        ask = f"How would you say the sentence below in {language}? Give that and nothing else."
        for target, english in sorted(pairs, key=lambda pair: abs(len(pair[1]) - 80)):
            source, reference = (target, english) if into_english else (english, target)
            room = len(reference.encode()) * 3 // 2
            yield Prompt(f"{ask}\n\n{source}", room, reference, f"In {language}:\n\n")

    def _echoes(self, ask: str, most_bytes: int, spare_bytes: int) -> Iterator[Prompt]:
        opening = f"Here is the same line, still in {self._language}:\n\n"
        for text in self._pieces(most_bytes):
            yield Prompt(f"{ask}\n\n{text}", len(text.encode()) + spare_bytes, text, opening)

    def _pieces(self, most_bytes: int) -> Iterator[str]:
        """The starts of lines come first, since they make the most sense."""
        lines = random.Random(most_bytes).sample(self._lines, len(self._lines))
        cuts = [passages.cut([line], most_bytes) for line in lines]
        starts = [next(cut) for cut in cuts]
        pieces = dict.fromkeys(p.strip() for p in (*starts, *(p for cut in cuts for p in cut)))
        return (p for p in pieces if len(p.encode()) > most_bytes / 2 and self._target.search(p))

    def _words(self) -> Iterator[tuple[str, str, str]]:
        found = {word for line in self._lines for word in _WORD.findall(line)}
        words = sorted(filter(self._target.search, found))
        random.Random(0).shuffle(words)
        return zip(words[::3], words[1::3], words[2::3], strict=False)
