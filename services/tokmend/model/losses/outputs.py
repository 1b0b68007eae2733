"""What the student and the teacher make of one batch. Each runs only when a loss asks for it.

The two are one frozen model. The teacher reads the old pieces, and has no new ids to predict.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor, nn

from tokmend.model.data.collator import AlignedBatch
from tokmend.model.data.prefix_cache import PrefixCache
from tokmend.model.init.mixed_rows import put_rows
from tokmend.model.losses.kept_states import KeptStates, Positions, positions_of
from tokmend.model.losses.softmax import Softmax

_RECALLED_BATCHES, _STATES_A_BATCH = 16, 128


class Pass(NamedTuple):
    states: Tensor
    """[rows, length, width]: the head's input, where the whole depth was run."""
    watched: list[Tensor]


@dataclass(frozen=True)
class Outputs:
    batch: AlignedBatch
    reader: PrefixCache
    softmax: Softmax
    input_rows: Tensor
    """[new tokens, width]"""
    output_rows: Tensor
    watched: Sequence[nn.Module]
    stop: nn.Module | None
    english: tuple[Tensor, Tensor]
    """The final states on English and code, [positions, width], and their `old_total`."""
    memory: KeptStates
    """This lasts from step to step."""
    adapted: Callable[[], AbstractContextManager[None]]
    """Inside, the layers have the student's LoRA."""

    @cached_property
    def is_new(self) -> Tensor:
        """[rows, S]"""
        return self.softmax.slots[self.batch.ids] >= 0

    @cached_property
    def student(self) -> Pass:
        batch, embedding = self.batch, self.softmax.model.embedding
        with put_rows(embedding, self.input_rows, self.softmax.slots.__getitem__):
            run = self.reader.run(batch.prefix, batch.ids, self.watched, self.stop, self.adapted)
        return Pass(*run)

    @cached_property
    @torch.no_grad()
    def teacher(self) -> Pass:
        batch = self.batch
        return Pass(*self.reader.run(batch.prefix, batch.old_ids, self.watched, self.stop))

    @cached_property
    def recalled(self) -> tuple[Positions, Tensor]:
        """Keep this batch's positions, and draw from all, with [drawn, new tokens] logits."""
        self.memory.add(positions_of(self.batch, self.teacher.states, self.softmax))
        drawn = self.memory.sample(_RECALLED_BATCHES, _STATES_A_BATCH)
        return drawn, self.softmax.new_logits(drawn.states, self.output_rows)

    def aligned(self, states: Tensor) -> Tensor:
        """Take the teacher's [rows, T, width] at the student's boundaries: [rows, S, width]."""
        return states.take_along_dim(self.batch.ends[..., None], 1)

    @cached_property
    def logprobs(self) -> Tensor:
        """[scored, old columns + new tokens]"""
        return self.softmax.student(self._scored(self.student.states), self.output_rows)

    @cached_property
    def teacher_logprobs(self) -> Tensor:
        """[scored, old columns]"""
        return self.softmax.teacher(self._scored(self.aligned(self.teacher.states)))

    @cached_property
    def folded_labels(self) -> Tensor:
        """[scored, 1]: the teacher's column of each label, or of its first piece."""
        return self.softmax.column(self.softmax.first_pieces[self.batch.whole])

    @cached_property
    def folded_logprobs(self) -> Tensor:
        """[scored, old columns]: the student's, in the teacher's columns.

        The new token that really comes next is added to its first piece, since either writes the
        text. Probability on any other new token is left out, and so counts as error.
        """
        softmax, whole, first = self.softmax, self.batch.whole, self.folded_labels
        old = self.logprobs[:, : -len(softmax.new_ids)]
        piece = old.gather(1, first)
        either = torch.logaddexp(piece, self.logprobs.gather(1, softmax.column(whole)))
        return old.scatter(1, first, torch.where(softmax.slots[whole, None] < 0, piece, either))

    def _scored(self, states: Tensor) -> Tensor:
        if self.stop is not None:
            raise ValueError("a lesson that stops before the head has no logprobs; give it depth 1")
        return states[self.batch.is_scored]


Loss = Callable[[Outputs], Tensor]
