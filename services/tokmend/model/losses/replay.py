"""The probability that new ids take from English and code.

The layers are frozen, and such text holds no new token. So its final states never change, and are
computed once. This probability is all that a repair can cost it.
"""

from collections.abc import Iterable
from typing import Self

import torch
from torch import Tensor

from tokmend.model.data.objective import IGNORED, TokenBatch
from tokmend.model.losses.softmax import Softmax

_STATES_A_STEP = 512


class Leak:
    def __init__(self, softmax: Softmax, states: Tensor) -> None:
        self._softmax, self._states = softmax, states
        self._old = softmax.old_logits(states).logsumexp(1)

    @classmethod
    @torch.no_grad()
    def on(cls, softmax: Softmax, batches: Iterable[TokenBatch]) -> Self:
        states = []
        for batch in batches:
            softmax.include(batch.labels[batch.labels != IGNORED])
            states.append(softmax.model.states(batch.inputs)[batch.labels != IGNORED])
        return cls(softmax, torch.cat(states))

    def __call__(self, output_rows: Tensor) -> Tensor:
        """Give the nats a token that these rows cost, on a sample of the states."""
        drawn = torch.randint(len(self._states), (_STATES_A_STEP,))
        new = self._softmax.new_logits(self._states[drawn], output_rows).logsumexp(1)
        return torch.nn.functional.softplus(new - self._old[drawn]).mean()
