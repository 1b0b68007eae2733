"""The loss against the teacher, whose vocabulary lacks the new tokens.

The teacher's probability of a new token is the product along its old pieces. So the student's
tokens are grouped by their first old piece, and each group is to have the teacher's probability of
that piece. Within the label's group, the teacher's next position shares it out by second piece,
and the label takes the share of the path that the text takes.
"""

from dataclasses import dataclass, fields
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import linear, normalize, pad

from tokmend.model.checkpoint.load import outputs_of
from tokmend.model.data.dataset import Dataset
from tokmend.model.data.matching import mismatch, mixers_of
from tokmend.model.data.objective import IGNORED, Role, TokenBatch
from tokmend.model.data.teacher import Boundaries, Teacher
from tokmend.model.train.adapters import Adapters
from tokmend.model.train.loss import Columns, Losses, LossTerms
from tokmend.model.train.sinks import SinkPenalty

_ANSWER_WEIGHT = 0.5
"""The teacher has this share in the labels of an answer, and all of a prompt's.

The answer's own tokens make the student surer than the teacher. It needs that, because its choice
is split among more tokens, and greedy decoding would fall to the few that are not split.
"""
_STATE_WEIGHT = 5.0
"""This weighs the distance between the normalised states of the middle layer."""
_ATTENTION_WEIGHT, _ATTENTION_FROM = 6.0, 0.3
"""This weighs what the attention layers give, from that share of the depth on.

The teacher's probabilities say little of a passage's meaning until an answer needs it.
"""
_TINY = 1e-30


@dataclass(frozen=True)
class _Reading:
    """This is what the teacher found at each scored position."""

    before: Tensor
    """These are its final states before the label, and `inside` after the label's first piece."""
    inside: Tensor
    second_pieces: Tensor
    previous: Tensor
    fits: Tensor
    """The teacher's row is longer than the student's, and can pass the end of the context."""

    def __getitem__(self, part: slice) -> Self:
        return type(self)(*(getattr(self, field.name)[part] for field in fields(self)))


@dataclass(frozen=True)
class _Layers:
    """This is what the middle layer and the attention layers gave at each scored position."""

    middle: list[Tensor]
    mixed: list[Tensor]

    @classmethod
    def at(cls, places: tuple[Tensor, ...], shape: torch.Size, *seen: list[Tensor]) -> Self:
        """States of another shape than the ids' are left out."""
        return cls(*([x[places] for x in each if x.shape[:-1] == shape] for each in seen))

    def distances(self, wanted: Self, attends_alike: Tensor) -> Tensor:
        middle = zip(self.middle, wanted.middle, strict=False)
        states = sum(
            (normalize(a.float()) - normalize(b.float())).square().sum(1) for a, b in middle
        )
        attention = sum(map(mismatch, self.mixed, wanted.mixed)) / max(len(self.mixed), 1)
        return _STATE_WEIGHT * states + _ATTENTION_WEIGHT * attention * attends_alike


class Distillation(Losses):
    def __init__(
        self, adapters: Adapters, dataset: Dataset, teacher: Teacher, sinks: SinkPenalty
    ) -> None:
        only_reads = dataset.only_reads
        model, old = dataset.objective.model, teacher.pieces
        pieces = torch.tensor(old.spell(list(old.of)), dtype=torch.long)
        super().__init__(model, adapters, dataset.stats, pieces, sinks)
        self._teacher, self._only_reads, self._new = teacher, only_reads, len(old.of)
        self._firsts, self._seconds = old.nth(0).to(model.device), old.nth(1).to(model.device)
        self._boundaries = Boundaries.count(dataset.stats.text, old, model.rows, model.device)
        weights = {Role.TEXT: dataset.teaching.weight, Role.PROMPT: 1, Role.ANSWER: _ANSWER_WEIGHT}
        if only_reads:  # Only its answers are in the old tokens that it writes.
            weights[Role.TEXT] = 1
        self._weights = torch.tensor([float(weights[role]) for role in Role])
        self._middle, blocks = model.middle_block(), model.blocks()
        self._mixers = mixers_of(blocks[int(_ATTENTION_FROM * len(blocks)) :])

    def validate(self, batch: TokenBatch) -> tuple[float, Tensor]:
        return self._measure(
            self._terms(batch, 0, fixed=True), batch.labels[batch.labels != IGNORED]
        )

    def _terms(self, batch: TokenBatch, ngram_weight: float, *, fixed: bool = False) -> LossTerms:
        reading, wanted = self._read(batch)
        with outputs_of(self._middle) as middle, outputs_of(self._mixers) as mixed:
            plain = super()._terms(batch, ngram_weight, fixed=fixed)
        scored, columns = batch.labels != IGNORED, plain.columns
        weights = self._weights.to(scored.device)[batch.roles[scored]] * reading.fits
        labels, is_answer = columns.places[batch.labels[scored]], batch.roles[scored] == Role.ANSWER

        def losses(part: slice, logprobs: Tensor) -> Tensor:
            taught = self._cross_entropy(reading[part], labels[part], logprobs, columns)
            if self._only_reads:
                own = plain.losses(part, logprobs) * is_answer[part]
                return own.lerp(taught, weights[part])
            return plain.losses(part, logprobs).lerp(taught, weights[part])

        found = _Layers.at(scored.nonzero(as_tuple=True), scored.shape, middle, mixed)
        # To quote a new token the student must fetch all of it, and the teacher its first piece.
        attends_alike = ~(is_answer & (labels < self._new))
        penalty = plain.penalty + (found.distances(wanted, attends_alike) * reading.fits).sum()
        return LossTerms(plain.states, columns, losses, penalty)

    @torch.no_grad()
    def _read(self, batch: TokenBatch) -> tuple[_Reading, _Layers]:
        """Run the teacher."""
        model, ids, scored = self._model, batch.inputs["input_ids"], batch.labels != IGNORED
        following = torch.where(scored, batch.labels, pad(ids[:, 1:], (0, 1)))
        alignment = self._teacher.pieces.align(torch.cat([ids[:, :1], following], 1))
        old = alignment.ids[:, : model.context_tokens]
        with (
            self._adapters.disabled(),
            self._teacher.reading(),
            outputs_of(self._middle) as middle,
            outputs_of(self._mixers) as mixed,
        ):
            states = model.states({"input_ids": old})
        rows, ends, last = scored.nonzero()[:, 0], alignment.ends[:, :-1][scored], old.shape[1] - 1
        before = ends.clamp(max=last)
        reading = _Reading(
            before=states[rows, before],
            inside=states[rows, (ends + 1).clamp(max=last)],
            second_pieces=pad(alignment.ids, (0, 1))[rows, ends + 2],
            previous=ids[scored],
            fits=ends < last,
        )
        return reading, _Layers.at((rows, before), old.shape, middle, mixed)

    def _cross_entropy(
        self, reading: _Reading, labels: Tensor, logprobs: Tensor, columns: Columns
    ) -> Tensor:
        """The new tokens stand in the first columns."""
        probs, new = self._probs(reading.before, columns), self._new
        if self._only_reads:
            return -(probs * logprobs).sum(1)
        boundaries, firsts = self._boundaries, columns.places[self._firsts]
        rows, pairs = (reading.previous[:, None] == boundaries.tokens).nonzero(as_tuple=True)
        probs[rows, columns.places[boundaries.pieces[pairs]]] *= boundaries.shares[pairs]
        own = logprobs.exp()
        groups = own.index_add(1, firsts, own[:, :new]).clamp(min=_TINY).log()
        between = -(probs * groups).sum(1) / probs.sum(1)

        is_new = labels < new
        group = torch.where(is_new, firsts[labels.clamp(max=new - 1)], labels)[:, None]
        seconds = self._probs(reading.inside, columns)[:, columns.places[self._seconds]]
        off_path = self._seconds != reading.second_pieces[:, None]
        shares = seconds * boundaries.of_pair * (firsts == group) * off_path
        slots = labels.clamp(max=new - 1)[:, None]
        # A token of one piece has no second one for the teacher to weigh.
        on_path = torch.where(boundaries.of_pair[slots] > 0, seconds.gather(1, slots), 1.0)
        on_path = torch.minimum(on_path * is_new[:, None], 1 - shares.sum(1, keepdim=True))
        shares.scatter_add_(1, slots, on_path)
        unmerged = (1 - shares.sum(1)) * logprobs.gather(1, group)[:, 0]
        within = groups.gather(1, group)[:, 0] - (shares * logprobs[:, :new]).sum(1) - unmerged
        return between + within

    @torch.no_grad()
    def _probs(self, states: Tensor, columns: Columns) -> Tensor:
        teacher, trained = self._teacher, self._stats.trained
        products = linear(states, columns.weight, columns.bias)
        products[:, self._new : trained] = linear(states, teacher.output_rows, teacher.output_bias)
        assert columns.offsets is not None
        logits = self._model.finish(products) + columns.offsets
        logits[:, : self._new] = -torch.inf
        return logits.softmax(1)
