"""The losses, taken a few positions at a time, so that a batch's logits are never held whole."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from tokmend.model.checkpoint.load import LanguageModel
from tokmend.model.data.objective import IGNORED, Role, TokenBatch
from tokmend.model.data.stats import CorpusStats
from tokmend.model.train.adapters import Adapters
from tokmend.model.train.sinks import SinkPenalty

_SAMPLED_SHARE = 1 / 16
"""This share of the ids that the target text lacks stands in for the rest in its softmax."""
_LEAST_UNUSED_FOR_SAMPLING = 8192
_OPENING_WEIGHT = 0.05
"""A row's first token counts little, or a model with no prompt would stop writing English."""


@dataclass(frozen=True)
class Columns:
    """The part of the head that a softmax runs over."""

    weight: Tensor
    bias: Tensor | None
    places: Tensor
    """This gives the column of each id that has one."""
    offsets: Tensor | None = None


@dataclass(frozen=True)
class LossTerms:
    """This is a batch's loss, with all but the head computed."""

    states: Tensor
    columns: Columns
    losses: Callable[[slice, Tensor], Tensor]
    """Given a part of the positions and its logprobs, this gives the loss of each."""
    penalty: Tensor | float = 0.0


class Losses:
    def __init__(
        self,
        model: LanguageModel,
        adapters: Adapters,
        stats: CorpusStats,
        old_pieces: Tensor,
        sinks: SinkPenalty,
    ) -> None:
        """The text lacks the new tokens' `old_pieces`, but the model expects them."""
        self._model, self._adapters, self._stats, self._sinks = model, adapters, stats, sinks
        self._logits_at_once = model.preset.logits_at_once
        self._whole = Columns(
            model.head.weight, model.head.bias, torch.arange(model.rows, device=model.device)
        )
        self._unused, self._old_pieces = stats.slots == len(stats.ids), old_pieces
        many = int(self._unused.sum()) >= _LEAST_UNUSED_FOR_SAMPLING
        self._sampled_share = _SAMPLED_SHARE if many else 1.0

    def backward_target(self, batch: TokenBatch, ngram_weight: float, scale: float) -> float:
        """Add the gradient of `scale` times the summed loss, and return that loss unscaled."""
        return self._backward(self._terms(batch, ngram_weight), scale)

    def backward_replay(self, batch: TokenBatch, label_weight: float, scale: float) -> None:
        """Add the gradient of the divergence from what the original model predicts."""
        model, scored = self._model, batch.labels != IGNORED
        with torch.no_grad(), self._adapters.disabled():
            original, labels = model.states(batch.inputs)[scored], batch.labels[scored]

        def losses(part: slice, logprobs: Tensor) -> Tensor:
            logits = model.finish(model.head(original[part]))
            probs = logits.index_fill_(1, self._adapters.ids, -torch.inf).softmax(1)
            probs.mul_(1 - label_weight)[torch.arange(len(probs)), labels[part]] += label_weight
            return -(probs.flatten() @ logprobs.flatten())

        self._backward(LossTerms(model.states(batch.inputs)[scored], self._whole, losses), scale)

    def validate(self, batch: TokenBatch) -> tuple[float, Tensor]:
        """Give the summed loss, which here is exact nats, and the logprob of each label."""
        scored = batch.labels != IGNORED
        states, labels = self._model.states(batch.inputs)[scored], batch.labels[scored]

        def losses(part: slice, logprobs: Tensor) -> Tensor:
            return -logprobs.gather(1, labels[part, None])[:, 0]

        return self._measure(LossTerms(states, self._whole, losses), labels)

    def _terms(self, batch: TokenBatch, ngram_weight: float) -> LossTerms:
        """Text's labels are mixed with the n-grams' predictions, which bring the whole corpus to
        bear on each position and give every row a gradient. A prompt's count for nothing."""
        scored = batch.labels != IGNORED
        columns = self._sample(batch.labels[scored])
        labels = columns.places[batch.labels[scored]]
        weights = (batch.roles != Role.PROMPT).float()
        if self._model.kind == "causal":
            weights[scored.cumsum(1) == 1] *= _OPENING_WEIGHT
        weights, histories = weights[scored], self._stats.histories(batch.labels)[scored]
        mix = ngram_weight * (batch.roles[scored] == Role.TEXT)

        def losses(part: slice, logprobs: Tensor) -> Tensor:
            nats = -logprobs.gather(1, labels[part, None])[:, 0]
            if ngram_weight:
                expected = self._stats.ngrams.after(histories[part])
                nats = nats.lerp(-(logprobs[:, : expected.shape[1]] * expected).sum(1), mix[part])
            return nats * weights[part]

        states, penalty = self._sinks.states(batch)
        return LossTerms(states[scored], columns, losses, penalty)

    def _backward(self, terms: LossTerms, scale: float) -> float:
        """The graph is cut at the head, so that each part's logits are freed before the next."""
        if not len(terms.states):
            return 0.0
        ends, sums = (terms.states, self._adapters.outputs()), []
        states, rows = cuts = [end.detach().requires_grad_() for end in ends]
        for part in self._parts(states, terms.columns):
            loss = terms.losses(part, self._logprobs(states[part], rows, terms.columns)).sum()
            (scale * loss).backward()
            sums.append(loss.detach())
        rest = scale * terms.penalty
        for end, cut in zip(ends, cuts, strict=True):
            assert cut.grad is not None
            rest = (end * cut.grad).sum() + rest
        torch.autograd.backward(torch.as_tensor(rest))
        return float(sum(sums))

    def _measure(self, terms: LossTerms, labels: Tensor) -> tuple[float, Tensor]:
        rows, columns, total = self._adapters.outputs(), terms.columns, float(terms.penalty)
        found = [terms.states.new_empty(0).float()]
        for part in self._parts(terms.states, columns):
            logprobs = self._logprobs(terms.states[part], rows, columns)
            total += float(terms.losses(part, logprobs).sum())
            found.append(logprobs.gather(1, columns.places[labels[part], None])[:, 0])
        return total, torch.cat(found)

    def _parts(self, states: Tensor, columns: Columns) -> Iterator[slice]:
        size = max(1, self._logits_at_once // len(columns.weight))
        return (slice(start, start + size) for start in range(0, len(states), size))

    def _logprobs(self, states: Tensor, rows: Tensor, columns: Columns) -> Tensor:
        products = torch.nn.functional.linear(states, columns.weight, columns.bias).float()
        trained = columns.places[self._adapters.ids]
        products.index_add_(1, trained, self._adapters.output_change(states, rows))
        logits = self._model.finish(products)
        return (logits if columns.offsets is None else logits + columns.offsets).log_softmax(1)

    def _sample(self, labels: Tensor) -> Columns:
        """Take the text's ids in the order of their slots, then a sample of the others."""
        stats, head = self._stats, self._model.head
        certain = torch.zeros_like(self._unused)
        certain[self._old_pieces] = certain[labels] = True
        draws = torch.rand(len(certain), device=certain.device)
        others = (self._unused & (certain | (draws < self._sampled_share))).nonzero()[:, 0]
        ids = torch.cat([stats.ids, others])
        offsets = torch.where(certain[others], 1.0, 1 / self._sampled_share).log()
        places = torch.zeros_like(stats.slots)
        places[ids] = torch.arange(len(ids), device=ids.device)
        return Columns(
            weight=head.weight[ids],
            bias=None if head.bias is None else head.bias[ids],
            places=places,
            offsets=torch.nn.functional.pad(offsets, (len(stats.ids), 0)),
        )
