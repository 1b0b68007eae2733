"""What one model is trained on: target text and chats, a slice kept back, and the replay."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Self

from tokmend.model.checkpoint.grow import Growth
from tokmend.model.compute import Compute
from tokmend.model.data import passages
from tokmend.model.data.chat import Chat
from tokmend.model.data.chat_rows import ChatRows
from tokmend.model.data.objective import Objective, TokenRow
from tokmend.model.data.replay import Replay
from tokmend.model.data.stats import CorpusStats
from tokmend.model.inputs import ModelInputs, Texts
from tokmend.model.presets import Preset
from tokmend.source.chat_template import Message

_VALIDATION_SHARE, _MOST_VALIDATION_LINES = 0.05, 400
_COUNTED_BYTES_A_SECOND, _LEAST_COUNTED_BYTES, _MOST_COUNTED_BYTES = 50_000, 2e6, 64e6
"""The n-grams read more text in a longer budget."""


@dataclass(frozen=True)
class Dataset:
    objective: Objective
    preset: Preset
    lines: list[str]
    validation_lines: list[str]
    replay: Replay
    stats: CorpusStats
    chat_rows: ChatRows | None
    chats: list[list[Message]]
    """These are the user's own, as far as the template takes them."""

    @classmethod
    def prepare(
        cls,
        inputs: ModelInputs,
        objective: Objective,
        replay: Replay,
        growth: Growth,
    ) -> Self:
        model = objective.model
        lines, validation = split_lines(inputs.texts)
        size = Compute.of(inputs, model.device, model.stored.parameters).seconds / inputs.stretch
        size = min(max(size * _COUNTED_BYTES_A_SECOND, _LEAST_COUNTED_BYTES), _MOST_COUNTED_BYTES)
        counted = passages.spread(lines, int(size))
        stats = CorpusStats.count(objective, counted, growth, inputs.target_pattern)
        preset = inputs.config.sized(model.preset)
        chat = Chat.find(inputs.tokenizer, objective) if inputs.texts.chats else None
        length = min(preset.row_tokens + len(objective.prefix) - 1, model.context_tokens)
        rows = ChatRows(objective, chat, length) if chat else None
        chats = rows.rendered(inputs.texts.chats) if rows else []
        return cls(objective, preset, lines, validation, replay, stats, rows, chats)

    def text_rows(self, seed: int) -> Iterator[TokenRow]:
        return self.objective.stream(self.lines, self.preset.row_tokens, seed)

    def target_rows(self, seed: int) -> Iterator[TokenRow]:
        """Text takes turns with chats."""
        sources = [self.text_rows(seed)]
        if self.chat_rows and self.chats:
            sources.append(self.chat_rows.logged(self.chats, random.Random(seed)))
        return map(next, cycle(sources))

    def validation_rows(self) -> list[TokenRow]:
        count, lines = self.preset.validation_rows, self.validation_lines
        return list(islice(self.objective.stream(lines, self.preset.row_tokens, 0), count))

    def plain_replay_rows(self, seed: int) -> Iterator[TokenRow]:
        return self.replay.plain_rows(self.objective, seed)

    def replay_rows(self, seed: int) -> Iterator[TokenRow]:
        return self.replay.rows(self.objective, seed)


def split_lines(texts: Texts) -> tuple[list[str], list[str]]:
    """Give the lines to train on, and those that are kept back for validation."""
    lines = passages.read_lines(texts.train) or passages.read_lines(texts.held_out)
    kept_back = min(int(len(lines) * _VALIDATION_SHARE), _MOST_VALIDATION_LINES)
    return lines[kept_back:], lines[:kept_back] or lines
