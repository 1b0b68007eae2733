"""The teacher's final states from earlier steps, on which the output rows go on training.

After text in old pieces the student's are the same, or near them with LoRA. So each step trains
the output rows on thousands, with no pass through the layers.
"""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from tokmend.model.data.collator import AlignedBatch
from tokmend.model.losses.softmax import Softmax


class Positions(NamedTuple):
    """These are of the teacher's text. `states` is [positions, width], and the rest [positions]."""

    states: Tensor
    old_total: Tensor
    """The logsumexp of the old ids' logits."""
    old_best: Tensor
    """The largest of those logits."""
    slots: Tensor
    """The new token that the next pieces spell, or -1."""
    spelled: Tensor
    """The teacher's logprob of those pieces."""
    is_chosen: Tensor
    """The next piece is the teacher's first choice."""
    is_foreseen: Tensor
    """So is each piece of that new token, though the teacher has not read it before."""
    is_inside: Tensor
    """The position ends inside a character."""


@torch.no_grad()
def positions_of(batch: AlignedBatch, states: Tensor, softmax: Softmax) -> Positions:
    """`states` is the teacher's [rows, T, width]."""
    places = torch.arange(batch.old_ids.shape[1], device=batch.ends.device)
    has_next = places < batch.ends.amax(1, keepdim=True)
    states, following = states[has_next], batch.old_ids.roll(-1, 1)[has_next]
    logits = softmax.old_logits(states)
    total, best = logits.logsumexp(1), logits.amax(1)
    right = logits.gather(1, softmax.column(following))[:, 0]
    rows, at = ((softmax.slots[batch.ids] >= 0) & batch.is_text)[:, 1:].nonzero().T
    starts, ends = batch.ends[rows, at], batch.ends[rows, at + 1]

    def over_pieces(values: Tensor) -> Tensor:
        """Sum them over each new token's pieces, and put the sum where it begins."""
        padded = values.new_zeros(has_next.shape).masked_scatter(has_next, values)
        before, sums = pad(padded.cumsum(1), (1, 0)), torch.zeros_like(padded)
        sums[rows, starts] = before[rows, ends] - before[rows, starts]
        return sums[has_next]

    slots = torch.full_like(batch.old_ids, -1)
    slots[rows, starts] = softmax.slots[batch.ids[rows, at + 1]]
    is_first = torch.zeros_like(has_next)
    is_read = (batch.ids[:, :, None] == batch.ids[:, None]).tril(-1).any(2)
    is_first[rows, starts] = ~is_read[rows, at + 1]
    slots, spelled = slots[has_next], over_pieces(right - total)
    is_foreseen = is_first[has_next] & (over_pieces((right < best).long()) == 0)
    flags = right == best, is_foreseen, softmax.continues[following]
    return Positions(states, total, best, slots, spelled, *flags)


class KeptStates:
    """A ring buffer of the latest batches.

    Tensors that outlived their steps would lie between later activations, and fragment the heap.
    """

    def __init__(self, size: int = 65_536) -> None:
        self._size, self._ring, self._batches = size, list[Tensor](), deque[range]()

    def add(self, batch: Positions) -> None:
        self._ring = self._ring or [each.new_empty(self._size, *each.shape[1:]) for each in batch]
        start = self._batches[-1].stop if self._batches else 0
        stop = start + min(len(batch.slots), self._size)
        places = torch.arange(start, stop, device=batch.slots.device) % self._size
        for ring, values in zip(self._ring, batch, strict=True):
            ring[places] = values[: len(places)]
        self._batches.append(range(start, stop))
        while self._batches[0].start < stop - self._size:
            self._batches.popleft()

    def sample(self, batches: int, positions: int) -> Positions:
        """Draw so many batches, and so many positions of each, with replacement."""
        drawn = [self._batches[at] for at in torch.randint(len(self._batches), (batches,)).tolist()]
        places = torch.cat([each.start + torch.randint(len(each), (positions,)) for each in drawn])
        return Positions(*(ring[places % self._size] for ring in self._ring))
