"""What one model is trained on: the target text, a slice kept back from it, and the replay."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Self

from tokmend.model import passages
from tokmend.model.growth import Growth
from tokmend.model.inputs import ModelInputs
from tokmend.model.network import Network
from tokmend.model.objective import Example, Objective
from tokmend.model.replay import Replay
from tokmend.model.usage import Usage
from tokmend.model.workload import Workload

_VALIDATION_SHARE, _MOST_VALIDATION_LINES = 0.05, 400
_COUNTED_BYTES_A_SECOND, _LEAST_COUNTED_BYTES, _MOST_COUNTED_BYTES = 50_000, 2e6, 64e6
"""How much text the n-grams read, by the budget."""


@dataclass(frozen=True)
class Material:
    objective: Objective
    workload: Workload
    lines: list[str]
    validation_lines: list[str]
    replay: Replay
    usage: Usage

    @classmethod
    def prepare(
        cls,
        inputs: ModelInputs,
        objective: Objective,
        workload: Workload,
        replay: Replay,
        growth: Growth,
    ) -> Self:
        lines = passages.read_lines(inputs.texts.train) or passages.read_lines(
            inputs.texts.held_out
        )
        kept_back = min(int(len(lines) * _VALIDATION_SHARE), _MOST_VALIDATION_LINES)
        validation, lines = lines[:kept_back] or lines, lines[kept_back:]
        size = inputs.seconds(workload.default_budget_seconds) * _COUNTED_BYTES_A_SECOND
        size = min(max(size, _LEAST_COUNTED_BYTES), _MOST_COUNTED_BYTES)
        counted = passages.spread(lines, int(size))
        usage = Usage.count(objective, counted, growth, inputs.target_pattern)
        return cls(objective, workload, lines, validation, replay, usage)

    @property
    def network(self) -> Network:
        return self.objective.network

    def target_rows(self, seed: int) -> Iterator[Example]:
        return self._rows(self.lines, self.workload.row_tokens, seed)

    def validation_rows(self) -> list[Example]:
        rows = self._rows(self.validation_lines, self.workload.row_tokens, 0)
        return list(islice(rows, self.workload.validation_rows))

    def plain_replay_rows(self, seed: int) -> Iterator[Example]:
        tokens = self.workload.replay_tokens
        english = self._rows(self.replay.english, tokens, seed)
        if self.network.kind != "causal":
            return english
        code = self._rows(passages.code_passages(passages.REPLAYED_MODULES, 1000), tokens, seed)
        return map(next, cycle([english, english, code]))

    def replay_rows(self, seed: int) -> Iterator[Example]:
        plain = self.plain_replay_rows(seed)
        if not self.replay.conversations:
            return plain
        chats = (Example(list(ids[:-1]), list(ids[1:])) for ids in cycle(self.replay.conversations))
        return map(next, cycle([plain, plain, chats]))

    def _rows(self, lines: list[str], tokens: int, seed: int) -> Iterator[Example]:
        # Rows of other kinds are cut by bytes, and can be three times as long.
        length = min(
            tokens, self.network.context_tokens // (1 if self.network.kind == "causal" else 4)
        )
        return self.objective.stream(lines, length, seed)
