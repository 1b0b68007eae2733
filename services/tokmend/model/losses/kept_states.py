"""The teacher's final states from earlier steps, on which the output rows go on training."""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor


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
