"""Keeps the target's tokens from turning into attention sinks while they are trained.

A causal model gives its first token a state about a hundred times as long as the others, which
later layers can no longer change. Training can tip ordinary tokens into the same state. The loss
then has no gradient that leads back, and more tokens follow until the upper layers are idle.
"""

import torch
from torch import Tensor

from tokmend.model.checkpoint.load import LanguageModel, outputs_of
from tokmend.model.data.objective import TokenBatch

_MOST_LENGTH = 5
"""A state in the middle layer may be this many times as long as the median before training."""


class SinkPenalty:
    """The log of how far each state's length is past the limit, summed."""

    def __init__(
        self, model: LanguageModel, ids: Tensor, sample: TokenBatch, weight: float
    ) -> None:
        """Only `ids` are guarded, because some models also use a full stop as a sink."""
        self._model, self._ids, self._weight = model, ids, weight
        self._blocks = model.middle_block() if weight and model.kind == "causal" else []
        with torch.no_grad(), outputs_of(self._blocks) as seen:
            model.states(sample.inputs)
        if seen and seen[0].shape[-3:-1] == sample.labels.shape:
            self._limit = (_MOST_LENGTH * seen[0].float().norm(dim=-1).median()).clamp(min=1e-6)
        else:
            self._blocks = []

    def states(self, batch: TokenBatch) -> tuple[Tensor, Tensor | float]:
        """Run the model, and give its final states with their penalty."""
        with outputs_of(self._blocks) as seen:
            states = self._model.states(batch.inputs)
        if not seen:
            return states, 0.0
        guarded = torch.isin(batch.inputs["input_ids"], self._ids)
        guarded[:, 0] = False
        excess = (seen[0].float().norm(dim=-1) / self._limit).clamp(min=1).log()
        return states, self._weight * (excess * guarded).sum()
