"""Keeps the target's tokens from turning into attention sinks while they are trained.

A causal model gives its first token a state about a hundred times as long as the others, which
later layers can no longer change. Training can tip ordinary tokens into the same state. The loss
then has no gradient that leads back, and more tokens follow until the upper layers are idle.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from tokmend.model.network import Network
from tokmend.model.objective import Batch

_MOST_LENGTH = 5
"""Of a state in the middle of the network, against the median before training."""


class SinkGuard:
    """Adds the log of a state's length to the loss, where that length is past the limit."""

    def __init__(self, network: Network, ids: Tensor, sample: Batch, weight: float) -> None:
        """Only `ids` are guarded, because some models also use a full stop as a sink."""
        self._ids, self._weight = ids, weight
        stacks = network.stacks() if weight and network.kind == "causal" else []
        self._block = stacks[0][len(stacks[0]) // 2] if stacks else None
        with torch.no_grad(), self._watched() as seen:
            network.states(sample.inputs)
        if seen and seen[0].shape[-3:-1] == sample.labels.shape:
            self._limit = _MOST_LENGTH * seen[0].float().norm(dim=-1).median()
        else:
            self._block = None

    @contextmanager
    def around(self, batch: Batch, scale: float) -> Iterator[None]:
        """For the forward pass of `batch`. The penalty's gradient joins its backward pass."""
        with self._watched() as seen:
            yield
        if seen and (states := seen[0]).requires_grad:
            guarded = torch.isin(batch.inputs["input_ids"], self._ids)[..., None]
            guarded[:, 0] = False
            values = states.detach().float()
            lengths = values.norm(dim=-1, keepdim=True)
            over = guarded & (lengths > self._limit)
            push = values * torch.where(over, self._weight * scale / lengths.square(), 0)
            states.register_hook(push.to(states.dtype).add)

    @contextmanager
    def _watched(self) -> Iterator[list[Tensor]]:
        seen: list[Tensor] = []

        def note(_: nn.Module, __: object, output: Any) -> None:
            seen.append(output[0] if isinstance(output, tuple) else output)

        if self._block is None:
            yield seen
        else:
            with self._block.register_forward_hook(note):
                yield seen
