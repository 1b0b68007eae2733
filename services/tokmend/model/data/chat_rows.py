"""Conversations as training rows, rendered by the model's own template."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import orjson

from tokmend.model.data.chat import THOUGHT, Chat
from tokmend.model.data.objective import Objective, Role, TokenRow
from tokmend.source.chat_template import REFUSALS, Message

_MARK = "\ue000answer\ue000"
_MOST_LOGGED_CHATS = 20_000

Tokens = list[tuple[int, Role]]


@dataclass(frozen=True)
class ChatRows:
    objective: Objective
    chat: Chat
    length: int

    def logged(self, chats: Sequence[list[Message]], rng: random.Random) -> Iterator[TokenRow]:
        """Yield a row of a random chat: all of it, or its first token and a part with an answer."""
        while True:
            tokens = self._tokens(rng.choice(chats))
            answers = [at for at, (_, role) in enumerate(tokens) if role is Role.ANSWER]
            start = min(rng.choice(answers) - self.length // 2, len(tokens) - self.length)
            yield self._row([tokens[0], *tokens[max(start, 1) :][: self.length]])

    def rendered(self, path: Path | None) -> list[list[Message]]:
        """Read the user's chats. A template can refuse a role or their order, or omit answers."""
        if path is None:
            return []
        with path.open("rb") as file:
            chats = (orjson.loads(line)["messages"] for line in islice(file, _MOST_LOGGED_CHATS))
            return [each for each in chats if len(self._between_answers(each)) > 1]

    def _between_answers(self, messages: list[Message]) -> list[str]:
        """The template sees each logged thought, and keeps or drops it as it does when served."""
        marked = [
            m | {"content": _split(m["content"])[0] + _MARK} if m["role"] == "assistant" else m
            for m in messages
        ]
        try:
            text = self.chat.template.render(marked, opens_answer=False)
        except REFUSALS:
            return []
        parts = text.split(_MARK)
        return parts if len(parts) == 1 + sum(m["role"] == "assistant" for m in messages) else []

    def _tokens(self, messages: list[Message]) -> Tokens:
        parts = [self.objective.encode(p, specials=True) for p in self._between_answers(messages)]
        answers = (_split(m["content"])[1] for m in messages if m["role"] == "assistant")
        tokens = [(each, Role.PROMPT) for each in parts[0]]
        for answer, after in zip(answers, parts[1:], strict=True):
            end = after.index(self.chat.turn_end) + 1 if self.chat.turn_end in after else 1
            tokens += [(each, Role.ANSWER) for each in self.objective.encode(answer)]
            tokens += [(i, Role.ANSWER if at < end else Role.PROMPT) for at, i in enumerate(after)]
        return tokens

    def _row(self, tokens: Tokens) -> TokenRow:
        ids, roles = [each for each, _ in tokens], [role for _, role in tokens]
        size = len(self.objective.tokenizer.decode(ids).encode())
        return TokenRow(ids[:-1], ids[1:], scored_bytes=size, roles=roles[1:])


def _split(content: str) -> tuple[str, str]:
    """Give the thought that opens an answer, and the rest."""
    thought = THOUGHT.match(content, len(content) - len(content.lstrip()))
    end = len(content) - len(content[thought.end() :].lstrip()) if thought else 0
    return content[:end], content[end:]
