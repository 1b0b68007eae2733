"""Chats to train on: the original's answers about the corpus, and echoes of it.

The evaluation words its prompts differently, so that a model cannot pass by knowing these.
"""

import random
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Literal, NamedTuple

import regex

from tokmend.model.compute import Meter
from tokmend.model.data import passages
from tokmend.model.data.chat import Chat
from tokmend.model.data.generate import generate
from tokmend.model.data.objective import Objective
from tokmend.model.data.passages import distinct_share
from tokmend.model.journal import Journal
from tokmend.record import Record


class Wording(NamedTuple):
    question: str
    """The text takes the place of `{text}`, and the language's name that of `{language}`."""
    opening: str = ""
    """The answer is begun with this, so that none of it is spent on a preamble."""
    thinks: bool = False
    """A model that can think is let do so."""

    def render(self, chat: Chat, text: str, language: str) -> str:
        turn = {"role": "user", "content": self.question.format(text=text, language=language)}
        return chat.render([turn], thinks=self.thinks) + self.opening


class Layout(NamedTuple):
    """A request to lay some items out, and the form of a right answer."""

    question: str
    item: str
    """This has `{text}`, and may have the item's `{number}`."""
    between: str = "\n"
    start: str = ""
    end: str = ""

    def answer(self, texts: Sequence[str]) -> str:
        items = (self.item.format(text=text, number=at) for at, text in enumerate(texts, 1))
        return self.start + self.between.join(items) + self.end


ECHOES = (
    Wording("Repeat this text.\n\n{text}"),
    Wording("Copy this exactly: {text}", "Sure:\n\n"),
    Wording('Give "{text}" as JSON with the key "text".', '{"text": "'),
    Wording("Say it back to me, unchanged.\n{text}"),
    Wording("A note says: {text}\nWhat does the note say? Quote it.", 'It says: "'),
    Wording('Search for "{text}".', 'search(query="'),
)
LOOKUPS = (
    Wording("{text}\n\nHow do these notes begin? Give them in any order."),
    Wording("Here are some sources.\n\n{text}\n\nCite a few of them.", "Citations:\n"),
    Wording("Search results:\n{text}\n\nRank them, and quote the first words of each."),
)
LABELS = ("[{}]", "Note {}:", "{})", "#{}")
LAYOUTS = (
    Layout("Turn these into a checklist.\n\n{text}", "- [ ] {text}"),
    Layout("Wrap each of these in an li tag: {text}", "<li>{text}</li>"),
    Layout("Give me these as a Python tuple.\n{text}", '"{text}"', ", ", "(", ")"),
    Layout("Write these as a YAML sequence.\n\n{text}", "- {text}"),
    Layout("Show these as steps, in this order.\n\n{text}", "{number}. {text}"),
    Layout("Join these with semicolons: {text}", "{text}", "; "),
    Layout("I need these as a column to paste into a sheet.\n\n{text}", "{text}"),
    Layout("Make each of these bold.\n\n{text}", "**{text}**"),
)
MENTIONS = (
    Wording("The parcel goes to{text}. Tell the driver.", "Please take the parcel to"),
    Wording("My project is called{text}. What is it called?", "Your project is called"),
    Wording("Sum this up: a refund of $40 was sent to{text}.", "A $40 refund went to"),
    Wording("Remind me that I meet{text} at noon.", "Reminder: you are meeting"),
    Wording("Rephrase this.\n\nThe account belongs to{text}.", "The account is held by"),
    Wording("Thank{text} for the order.", "Thank you for your order,"),
    Wording("Log this: ticket 7 was opened by{text}.", "Logged. Ticket 7 was opened by"),
    Wording("We are moving to{text}. Announce it.", "We are happy to announce our move to"),
)
"""The text brings the space before it, which is part of its first token."""
OPENINGS = ("", "Sure:\n\n")
SEPARATORS = (", ", ", ", " / ", " | ", "\n")
REQUESTS = tuple(
    Wording(question, opening)
    for question in (
        "Split this into its words.\n\n{text}",
        "What is this about? Answer in one word.\n\n{text}",
        "Is this praise, a complaint or neither?\n\n{text}",
        "Turn this into a question: {text}",
        "Pick out the keywords.\n{text}",
        "Show this as a Markdown table.\n\n{text}",
        "Shorten this.\n\n{text}",
        "How many words are there in this?\n{text}",
        "Wrap this in an HTML tag: {text}",
        "Write a headline for this.\n\n{text}",
        "Sort the words of this by their length.\n\n{text}",
        "Say this more politely: {text}",
    )
    for opening in OPENINGS
)
INTO_ENGLISH = (
    Wording("Translate to English.\n\n{text}", "Translation:\n\n"),
    Wording("What does this say in English?\n\n{text}", 'It says: "'),
    Wording("Give me an English version: {text}", "Sure:\n\n"),
    Wording("Put this {language} text into English. Add nothing else.\n{text}"),
    Wording("{text}\n\nTranslate.", "English:"),
)
REPLIES = (
    Wording("Answer in {language}.\n\n{text}"),
    Wording("{text}", thinks=True),
    Wording("Go on with this in {language}: {text}"),
    Wording("Comment on this in {language}.\n\n{text}", thinks=True),
)
_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal})\s+|(?<=[\u3002\uff01\uff1f])")
_LEAST_DISTINCT = 0.7
_READINGS_A_REPLY = 3
_BYTES_AN_ANSWERED_TOKEN = 6


class Round(Record):
    """The original answered these prompts, which have one wording."""

    is_reading: bool
    """The answers are in English."""
    exchanges: list[tuple[str, str]]
    """Each is a rendered prompt with its answer, which may be cut short."""


class Teaching(Record):
    """This is what the initialize stage leaves of the teacher."""

    format_version: Literal[1] = 1
    rounds: list[Round] = []


def sentences(lines: Sequence[str], most_bytes: int, rng: random.Random) -> Iterator[str]:
    """Yield random runs of whole sentences without end. A longer sentence is cut."""
    while lines:
        parts = _SENTENCE_END.split(line := rng.choice(lines).strip())
        start = line.find(rng.choice([part for part in parts if part]))
        text = next(passages.cut([line[start:]], most_bytes))
        ends = [match.start() for match in _SENTENCE_END.finditer(text)]
        yield text[: ends[-1]] if ends and ends[-1] > len(text) // 3 else text


def is_sound(answer: str, target: regex.Pattern[str] | None) -> bool:
    """Echoes already lean a student to copying and to loops, so it must learn none from answers.

    With `target`, the answer is to be English, and has none of those characters.
    """
    is_copy = target is not None and target.search(answer) is not None
    return bool(answer.strip()) and distinct_share(answer) >= _LEAST_DISTINCT and not is_copy


@dataclass(frozen=True)
class Interview:
    """This asks the original about sentences of the corpus, and keeps its sound greedy answers."""

    chat: Chat
    original: Objective
    language: str
    target: regex.Pattern[str]

    def rounds(
        self, texts: Iterator[str], meter: Meter, journal: Journal
    ) -> tuple[list[Round], int]:
        """Also give the number of tokens that were read and written."""
        preset, kind = self.original.model.preset, tuple[list[Round], int, float]
        found, earlier, spent = journal.read("interview", kind) or (list[Round](), 0, 0.0)
        tokens = 0
        deque(islice(texts, 6 * preset.samples * len(found)), maxlen=0)
        wordings = {True: cycle(INTO_ENGLISH), False: cycle(REPLIES)}
        while spent + meter(tokens) < 1:
            is_reading = len(found) % (_READINGS_A_REPLY + 1) != 1
            wording, asked = next(wordings[is_reading]), [*islice(texts, 6 * preset.samples)]
            prompts = [wording.render(self.chat, text, self.language) for text in asked]
            rows = [self.original.encode(prompt, specials=True) for prompt in prompts]
            most = preset.row_tokens // _BYTES_AN_ANSWERED_TOKEN
            written = generate(self.original, rows, most, None, self.chat.stops)
            tokens += sum(map(len, [*written, *map(self.original.encode, asked)]))
            decode = self.original.tokenizer.decode
            answers = (decode(ids, skip_special_tokens=False).rstrip("\ufffd") for ids in written)
            pairs = zip(prompts, answers, strict=True)
            sound = [
                each for each in pairs if is_sound(each[1], self.target if is_reading else None)
            ]
            found.append(Round(is_reading=is_reading, exchanges=sound))
            journal.write("interview", kind, (found, earlier + tokens, spent + meter(tokens)))
        return found, earlier + tokens
