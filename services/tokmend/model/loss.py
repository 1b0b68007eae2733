"""The losses and their gradients, a few positions at a time, so that no batch's logits are held."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from tokmend.model.adapters import Adapters
from tokmend.model.material import Material
from tokmend.model.objective import IGNORED, Batch
from tokmend.model.sinks import SinkGuard

_SAMPLED_SHARE = 1 / 16
"""Of the ids that the target text lacks. They stand in for the rest in its softmax."""
_LEAST_UNUSED_FOR_SAMPLING = 8192
_OPENING_WEIGHT = 0.05
"""Of a row's first token. At full weight, a model with no prompt would stop writing English."""


@dataclass(frozen=True)
class _Columns:
    """The part of the head that a softmax runs over."""

    weight: Tensor
    bias: Tensor | None
    trained: Tensor
    """The columns of the trained ids."""
    offsets: Tensor | None = None


class Losses:
    def __init__(
        self, adapters: Adapters, material: Material, stand_by: Tensor, guard: SinkGuard
    ) -> None:
        """`stand_by` has ids that the text lacks but the model expects: the tokens' old pieces."""
        self._adapters, self._network, self._usage = adapters, adapters.network, material.usage
        self._logits_at_once = material.workload.logits_at_once
        head = self._network.head
        self._whole = _Columns(head.weight, head.bias, adapters.ids)
        self._unused = self._usage.slots == len(self._usage.ids)
        self._stand_by, self._guard = stand_by, guard
        many = int(self._unused.sum()) >= _LEAST_UNUSED_FOR_SAMPLING
        self._sampled_share = _SAMPLED_SHARE if many else 1.0

    def learn_target(self, batch: Batch, ngram_weight: float, scale: float) -> float:
        """Adds the gradient of `scale` times the summed loss, and returns the labels' nats.

        The labels are mixed with the n-grams' predictions, which bring the whole corpus to bear
        on each position and give every row a gradient.
        """
        scored = batch.labels != IGNORED
        columns, labels = self._sample(batch.labels[scored])
        weights = torch.full(scored.shape, scale, device=scored.device)
        contexts = None
        if self._network.kind == "causal":
            weights[:, 0] *= _OPENING_WEIGHT
            contexts = self._usage.contexts(batch.inputs["input_ids"])[scored]
        weights, nats = weights[scored], []

        def errors(part: slice, chances: Tensor) -> Tensor:
            at = torch.arange(len(chances), device=chances.device), labels[part]
            nats.append(-chances[at].clamp(min=1e-30).log().sum())
            if contexts is None or not ngram_weight:
                chances[at] -= 1
            else:
                chances[at] -= 1 - ngram_weight
                expected = self._usage.ngrams.after(contexts[part])
                chances[:, : expected.shape[1]].sub_(expected, alpha=ngram_weight)
            return chances.mul_(weights[part, None])

        with self._guard.around(batch, scale):
            states = self._network.states(batch.inputs)
        self._descend(states[scored], columns, errors)
        return float(sum(nats))

    def learn_replay(self, batch: Batch, label_weight: float, scale: float) -> None:
        """The same for the divergence from what the original model predicts."""
        scored = batch.labels != IGNORED
        with torch.no_grad(), self._adapters.lifted():
            original = self._network.states(batch.inputs)[scored]

        def errors(part: slice, chances: Tensor) -> Tensor:
            logits = self._network.finish(self._network.head(original[part]))
            logits.index_fill_(1, self._adapters.ids, -torch.inf)
            chances[torch.arange(len(chances)), batch.labels[scored][part]] -= label_weight
            return chances.sub_(logits.softmax(1), alpha=1 - label_weight).mul_(scale)

        self._descend(self._network.states(batch.inputs)[scored], self._whole, errors)

    @torch.no_grad()
    def chances(self, batch: Batch) -> Tensor:
        """The exact log probability of each label."""
        scored = batch.labels != IGNORED
        states, labels = self._network.states(batch.inputs)[scored], batch.labels[scored]
        rows, found = self._adapters.outputs(), [states.new_empty(0).float()]
        for part in self._parts(states, self._whole):
            logits = self._logits(states[part], rows, self._whole)
            found.append(logits.log_softmax(1).gather(1, labels[part, None])[:, 0])
        return torch.cat(found)

    def _descend(
        self, states: Tensor, columns: _Columns, errors: Callable[[slice, Tensor], Tensor]
    ) -> None:
        """`errors` turns some positions' probabilities into the gradient of their logits."""
        if not len(states):
            return
        ends = [states, self._adapters.outputs()]
        cut_states, cut_rows = cuts = [
            end.detach().requires_grad_(end.requires_grad) for end in ends
        ]
        for part in self._parts(states, columns):
            logits = self._logits(cut_states[part], cut_rows, columns)
            with torch.no_grad():
                gradient = errors(part, logits.softmax(1))
            torch.autograd.backward(logits, gradient)
        pairs = [
            (end, cut.grad) for end, cut in zip(ends, cuts, strict=True) if cut.grad is not None
        ]
        torch.autograd.backward([end for end, _ in pairs], [gradient for _, gradient in pairs])

    def _parts(self, states: Tensor, columns: _Columns) -> Iterator[slice]:
        size = max(1, self._logits_at_once // len(columns.weight))
        return (slice(start, start + size) for start in range(0, len(states), size))

    def _logits(self, states: Tensor, rows: Tensor, columns: _Columns) -> Tensor:
        products = torch.nn.functional.linear(states, columns.weight, columns.bias).float()
        products.index_add_(1, columns.trained, self._adapters.output_change(states, rows))
        logits = self._network.finish(products)
        return logits if columns.offsets is None else logits + columns.offsets

    def _sample(self, labels: Tensor) -> tuple[_Columns, Tensor]:
        """The text's ids in the order of their slots, then some others; and the labels' columns."""
        usage, head = self._usage, self._network.head
        certain = torch.zeros_like(self._unused)
        certain[self._stand_by] = certain[labels] = True
        drawn = torch.rand(len(certain), device=certain.device) < self._sampled_share
        others = (self._unused & (certain | drawn)).nonzero()[:, 0]
        ids = torch.cat([usage.ids, others])
        offsets = torch.where(certain[others], 1.0, 1 / self._sampled_share).log()
        places = torch.zeros_like(usage.slots)
        places[ids] = torch.arange(len(ids), device=ids.device)
        columns = _Columns(
            weight=head.weight[ids],
            bias=None if head.bias is None else head.bias[ids],
            trained=places[self._adapters.ids],
            offsets=torch.nn.functional.pad(offsets, (len(usage.ids), 0)),
        )
        return columns, places[labels]
