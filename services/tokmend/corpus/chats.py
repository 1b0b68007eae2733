"""Chats are sampled as they are read, and the records of one conversation are joined."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypedDict

import orjson
import regex

from tokmend.corpus.records import Record
from tokmend.corpus.sample import Sample

SAMPLE_BYTES = 32_000_000
_SENTENCE_END = regex.compile(r"(?<=\p{Sentence_Terminal})\s*|\s*[\r\n]\s*")
_TELLING_CHARACTERS = 16
UNSAID = ("", "reasoning", "rejected", "tools")


class Message(TypedDict):
    role: str
    content: str


class Chat(NamedTuple):
    conversation: str | None
    messages: list[Message]


def messages_of(record: Record) -> list[Message]:
    messages: list[Message] = []
    for (role, _), parts in groupby(record.texts, lambda each: (each.role, each.turn)):
        content = "\n".join(part.text for part in parts if part.text)
        if content and messages and role == messages[-1]["role"] == "user":
            messages[-1]["content"] += f"\n\n{content}"  # As Alpaca's instruction and input.
        elif content or role == "tool":
            messages.append(Message(role=role, content=content))
    return messages


class ChatLog:
    """Count a source's chats as they are read, and keep a sample of distinct ones."""

    def __init__(self) -> None:
        self.count = 0
        self.roles: Counter[str] = Counter()
        self.fields: set[str] = set()
        self._sample = Sample(SAMPLE_BYTES)

    def add(self, record: Record) -> None:
        messages = messages_of(record)
        self.count += 1
        self.roles.update(each["role"] for each in messages if each["role"] and each["content"])
        self.fields.update(each.field[:80] for each in record.texts if each.text)
        data = orjson.dumps([record.conversation, messages])
        key = int.from_bytes(hashlib.blake2b(data, digest_size=7).digest())
        self._sample.offer([(key, b"[%d,%b]" % (self.count, data))])

    def sample(self) -> list[Chat]:
        """Return the chats in the order that they were read."""
        numbered = sorted(map(orjson.loads, self._sample.texts()), key=lambda each: each[0])
        return [Chat(*chat) for _, chat in numbered]


class Conversations:
    """Join the records of each conversation, whichever sources they came in.

    A record belongs with an earlier one that has its id, or all that its user says. It also
    goes on from one, of whose own words it repeats the last. Each is gone on from only once, so a
    greeting that opens many conversations does not join them.
    """

    def __init__(self) -> None:
        self._texts: list[list[str]] = []
        self._seen: set[str] = set()
        self._owners: dict[str, int] = {}
        self._open: dict[str, int] = {}
        self._ids: dict[str, int] = {}

    def add(self, chat: Chat) -> None:
        asked = [*_sentences(each for each in chat.messages if each["role"] in ("user", ""))]
        new = [sentence for sentence in asked if sentence not in self._owners]
        earlier = [self._open.pop(sentence) for sentence in asked if new and sentence in self._open]
        if asked and not new and not chat.conversation:
            earlier.append(self._owners[max(asked, key=len)])
        number = earlier[-1] if earlier else len(self._texts)
        if chat.conversation:
            number = self._ids.setdefault(chat.conversation, number)
        if number == len(self._texts):
            self._texts.append([])
        self._owners.update(dict.fromkeys(new, number))
        telling = [sentence for sentence in new if len(sentence) >= _TELLING_CHARACTERS] or new
        self._open.update(dict.fromkeys(telling[-1:], number))
        # A system prompt is the operator's, however many conversations it opens.
        said = (each for each in chat.messages if each["role"] not in ("system", "tools"))
        for sentence in _sentences(said):
            if sentence not in self._seen:
                self._seen.add(sentence)
                self._texts[number].append(sentence)

    def texts(self) -> tuple[str, ...]:
        """Return what was said in each conversation, and in none before it."""
        return tuple(map("\n".join, self._texts))


def _sentences(messages: Iterator[Message]) -> Iterator[str]:
    return (part for each in messages for part in _SENTENCE_END.split(each["content"]) if part)


def trainable(chat: Sequence[Message]) -> list[Message]:
    """Cut a chat before its first tool call, and after its last answer."""
    kept: list[Message] = []
    for message in chat:
        if message["role"] in ("system", "user", "assistant"):
            kept.append(message)
        elif message["role"] not in UNSAID:
            break
    while kept and kept[-1]["role"] != "assistant":
        kept.pop()
    return kept if any(each["role"] == "user" for each in kept) else []
