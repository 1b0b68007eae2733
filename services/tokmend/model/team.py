"""The processes that train one model together, one on each GPU. Each holds the whole model."""

from dataclasses import dataclass

import torch
from accelerate.utils import reduce
from torch import nn


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def average_gradients(self, parameters: list[nn.Parameter]) -> None:
        if self.size == 1:
            return
        parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        mean = reduce(torch.cat([part.flatten() for part in parts]), "sum") / self.size
        for parameter, part in zip(parameters, mean.split([p.numel() for p in parts]), strict=True):
            parameter.grad = part.view_as(parameter)

    def total(self, values: list[float], place: torch.device) -> list[float]:
        """The same sums in every process, so that all of them take the same decisions."""
        if self.size == 1:
            return values
        return list(reduce(torch.tensor(values, device=place), "sum").tolist())
