"""One step of training, and one look at the validation slice."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from tokmend.errors import TokmendError
from tokmend.model import int8
from tokmend.model.adapters import Adapters
from tokmend.model.device import is_out_of_memory
from tokmend.model.directions import main_directions
from tokmend.model.loss import Losses
from tokmend.model.material import Material
from tokmend.model.objective import IGNORED, Batch, Example
from tokmend.model.recipe import Recipe
from tokmend.model.rows import Start
from tokmend.model.sinks import SinkGuard
from tokmend.model.team import Team

_MOST_GRADIENT_NORM = 1.0
_SPARED_TOKENS = 768


@dataclass(frozen=True)
class Validation:
    loss: float
    """In nats a token."""
    ngram_weight: float
    """The n-grams' share in the best mix with the model. It fades as the model overtakes them."""


class Learner:
    def __init__(
        self, material: Material, start: Start, stand_by: Tensor, recipe: Recipe, team: Team
    ) -> None:
        self.material, self.team, self.recipe = material, team, recipe
        network = material.network
        self.adapters = Adapters(network, start, recipe)
        self.optimizer = torch.optim.Adam(
            self.adapters.groups(recipe),
            betas=(0.8, 0.98),
            fused=network.device.place.type != "mps",
        )
        self._validation = material.validation_rows()
        sample = material.objective.collate(self._validation[:1])
        guard = SinkGuard(network, start.ids, sample, recipe.sink_weight)
        self._losses = Losses(self.adapters, material, stand_by, guard)
        self._rows_at_once = material.workload.target_rows
        self._recomputes = False
        count = math.ceil(_SPARED_TOKENS / material.workload.replay_tokens)
        english = material.objective.collate([*islice(material.replay_rows(0), count)])
        layers = list(self.adapters.layers.values())
        self._spared = main_directions(network, layers, english, recipe.spared_directions)
        self.adapters.blind(self._spared)
        if material.workload.rounds_layers and int8.is_available():
            self.adapters.round_layers(sample)

    def step(
        self, target: list[Example], replay: list[Example], rate: float, ngram_weight: float
    ) -> float:
        """`rate` is a share of each peak rate. Returns the target's loss, in nats a token.

        The lower layers and the input rows learn only in a step that has replay.
        """
        self.adapters.rest(0 if replay else self.recipe.resting_share)
        with self.adapters.fast():
            while (loss := self._try_gradient(target, replay, ngram_weight)) is None:
                self._use_less_memory()
        self.team.average_gradients(list(self.adapters.parameters()))
        for group in self.optimizer.param_groups:
            group["lr"] = group["peak"] * rate
        norm = torch.nn.utils.clip_grad_norm_(self.adapters.parameters(), _MOST_GRADIENT_NORM)
        if norm.isfinite():
            self.optimizer.step()
            self.adapters.blind(self._spared)
        return loss

    def validate(self) -> Validation:
        batches = list(self._batches(self._validation))
        chances = torch.cat([self._losses.chances(batch) for batch in batches])
        loss = float(-chances.mean())
        if self.material.network.kind != "causal":
            return Validation(loss, 0.0)
        ngrams, weight = torch.cat([self._ngram_chances(batch) for batch in batches]), 0.5
        for _ in range(20):  # Expectation maximisation.
            mixed = weight * ngrams + (1 - weight) * chances.exp()
            weight = float((weight * ngrams / mixed.clamp(min=1e-30)).mean())
        return Validation(loss, weight * self.recipe.ngram_weight)

    def _try_gradient(
        self, target: list[Example], replay: list[Example], ngram_weight: float
    ) -> float | None:
        """None when memory ran out. Its tensors are free only once the exception is gone."""
        self.adapters.zero_grad()
        scale = 1 / max(count_labels(target), 1)
        replay_weight = self.recipe.replay_weight * self.material.workload.deep_every
        replay_scale = replay_weight / max(count_labels(replay), 1)
        try:
            batches = self._batches(target)
            nats = sum(self._losses.learn_target(batch, ngram_weight, scale) for batch in batches)
            for batch in self._batches(replay):
                self._losses.learn_replay(batch, self.recipe.replay_labels, replay_scale)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return None
            raise
        return nats * scale

    def _use_less_memory(self) -> None:
        """First by gradient checkpointing, then by fewer rows at once. A step stays the same."""
        network = self.material.network
        network.device.release_memory()
        if not self._recomputes:
            self._recomputes = True
            for block in (block for stack in network.stacks() for block in stack):
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)
        elif self._rows_at_once > 1:
            self._rows_at_once //= 2
        else:
            message = "one row of text does not fit in memory beside the model; use a larger worker"
            raise TokmendError("out-of-memory", message)

    def _batches(self, rows: list[Example]) -> Iterator[Batch]:
        for start in range(0, len(rows), self._rows_at_once):
            yield self.material.objective.collate(rows[start : start + self._rows_at_once])

    def _ngram_chances(self, batch: Batch) -> Tensor:
        usage = self.material.usage
        contexts = usage.contexts(batch.inputs["input_ids"])
        found = []
        for row, labels in zip(contexts, batch.labels, strict=True):
            chances = torch.nn.functional.pad(usage.ngrams.after(row), (0, 1))
            found.append(chances.gather(1, usage.slots[labels, None])[:, 0])
        return torch.cat(found)


def count_labels(rows: Sequence[Example]) -> int:
    return sum(len(row.labels) - row.labels.count(IGNORED) for row in rows)
