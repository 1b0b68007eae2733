"""One step of learning the language from the corpus, and a pass over the validation slice."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tokmend.errors import TokmendError
from tokmend.model.checkpoint.quantize import Int8Layers
from tokmend.model.config import TrainConfig
from tokmend.model.data.objective import IGNORED, Role, TokenBatch, TokenRow
from tokmend.model.device import is_out_of_memory, release_memory
from tokmend.model.init.rows import InitialRows
from tokmend.model.init.student import Student
from tokmend.model.train.adapters import Adapters
from tokmend.model.train.budget import Step, TrainState
from tokmend.model.train.directions import main_directions
from tokmend.model.train.distributed import World
from tokmend.model.train.loss import Losses
from tokmend.model.train.optimizer import adam, descend
from tokmend.model.train.sinks import SinkPenalty

_PROTECTED_TOKENS = 768
"""English's main directions are found on this much of the replay."""


class Trainer:
    def __init__(
        self,
        student: Student,
        rows: InitialRows,
        config: TrainConfig,
        world: World,
        lora: dict[str, Tensor] | None = None,
    ) -> None:
        model, growth, dataset = student
        self.model, self.dataset, self.world, self.config = model, dataset, world, config
        self.preset, self._stats = dataset.preset, dataset.stats
        self._collate = dataset.objective.collate
        self._validation = dataset.validation_rows()
        sample = self._collate(self._validation[:1])
        self._int8 = Int8Layers(model, sample.inputs, wanted=config.int8)
        self.weights = self.adapters = Adapters(model, rows, config.rank)
        self.optimizer = adam(self.adapters.groups(config), model.device)
        sinks = SinkPenalty(model, rows.ids, sample, config.sink_weight)
        self._losses = Losses(model, self.adapters, dataset.stats, growth.old_pieces(), sinks)
        self._rows_at_once, self._recomputes = self.preset.target_rows, False
        count = math.ceil(_PROTECTED_TOKENS / self.preset.replay_tokens)
        english = self._collate([*islice(dataset.replay_rows(0), count)])
        layers = list(self.adapters.layers.values())
        self._protected = main_directions(model, layers, english, config.protected_directions)
        self.adapters.start_from(lora or {})
        self.adapters.project_out(self._protected)

    def begin(self, seed: int) -> None:
        self._target, self._replay = self.dataset.target_rows(seed), self.dataset.replay_rows(seed)

    def advance(self, state: TrainState, done: float) -> Step:
        rows = [*islice(self._target, self.preset.target_rows)]
        replays = self.config.replay_weight and not state.steps % self.preset.replay_every
        others = [*islice(self._replay, self.preset.replay_rows)] if replays else []
        loss = self.step(rows, others, self.config.rate(state.steps + 1, done), state.ngram_weight)
        return Step(loss, count_labels([*rows, *others]), sum(row.scored_bytes for row in rows))

    def step(
        self, target: list[TokenRow], replay: list[TokenRow], rate: float, ngram_weight: float
    ) -> float:
        """Take a step at a share `rate` of each peak rate, and return the target's loss a token.

        A step whose gradient is not finite moves nothing, and returns NaN.
        """
        with self._int8.enabled():
            while (loss := self._try_gradient(target, replay, ngram_weight)) is None:
                self._use_less_memory()
        if not descend(self.optimizer, self.world, rate):
            return math.nan
        self.adapters.project_out(self._protected)
        return loss

    @torch.no_grad()
    def validate(self, state: TrainState) -> float:
        """Give the loss in nats a token, and set the n-grams' share in the labels to their share
        in the best mix. It fades as the model overtakes them."""
        batches = list(self._batches(self._validation))
        sums, found = zip(*map(self._losses.validate, batches), strict=True)
        loss = sum(sums) / max(count_labels(self._validation), 1)
        weight = self._ngram_weight(batches, found) if self.model.kind == "causal" else 0.0
        loss, state.ngram_weight = self.world.mean([loss, weight], self.model.device)
        return float(loss)

    def _ngram_weight(self, batches: list[TokenBatch], found: Sequence[Tensor]) -> float:
        is_text = torch.cat([b.roles[b.labels != IGNORED] == Role.TEXT for b in batches])
        ngrams = torch.cat([self._ngram_probs(batch) for batch in batches])[is_text]
        logprobs, weight = torch.cat([*found])[is_text], 0.5
        for _ in range(20):  # Expectation maximisation.
            mixed = weight * ngrams + (1 - weight) * logprobs.exp()
            weight = float((weight * ngrams / mixed.clamp(min=1e-30)).mean())
        return weight * self.config.ngram_weight

    def _try_gradient(
        self, target: list[TokenRow], replay: list[TokenRow], ngram_weight: float
    ) -> float | None:
        """Return None when memory ran out. Its tensors are free only once the exception is gone."""
        self.adapters.zero_grad()
        scale = 1 / max(count_labels(target), 1)
        replay_weight = self.config.replay_weight * self.preset.replay_every
        replay_scale = replay_weight / max(count_labels(replay), 1)
        try:
            batches = self._batches(target)
            nats = sum(self._losses.backward_target(b, ngram_weight, scale) for b in batches)
            for batch in self._batches(replay):
                self._losses.backward_replay(batch, self.config.replay_labels, replay_scale)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return None
            raise
        return nats * scale

    def _use_less_memory(self) -> None:
        """Turn on gradient checkpointing, then take fewer rows at once. A step stays the same."""
        release_memory(self.model.device)
        if not self._recomputes:
            self._recomputes = True
            for block in (block for stack in self.model.stacks() for block in stack):
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)
        elif self._rows_at_once > 1:
            self._rows_at_once //= 2
        else:
            message = "one row of text does not fit in memory beside the model; use a larger worker"
            raise TokmendError("out-of-memory", message)

    def _batches(self, rows: list[TokenRow]) -> Iterator[TokenBatch]:
        for start in range(0, len(rows), self._rows_at_once):
            yield self._collate(rows[start : start + self._rows_at_once])

    def _ngram_probs(self, batch: TokenBatch) -> Tensor:
        stats, found = self._stats, []
        for row, labels in zip(stats.histories(batch.labels), batch.labels, strict=True):
            probs = torch.nn.functional.pad(stats.ngrams.after(row), (0, 1))
            scored = labels != IGNORED
            found.append(probs[scored].gather(1, stats.slots[labels[scored], None])[:, 0])
        return torch.cat(found)


def count_labels(rows: Sequence[TokenRow]) -> int:
    return sum(len(row.labels) - row.labels.count(IGNORED) for row in rows)
