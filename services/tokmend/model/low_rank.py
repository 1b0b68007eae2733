"""One frozen linear layer with a trained change of low rank."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokmend.model.int8 import Int8Matrix, Rounded, Rounder

_MOST_ROUNDING_ERROR = 0.05
"""Of a layer's output, against its length."""


class Frozen:
    """A layer's own products: exact, or in int8 once it is rounded and while `fast`."""

    def __init__(self, layer: nn.Linear) -> None:
        self.layer, self.fast = layer, False
        self._forward: Int8Matrix | None = None
        self._backward: Int8Matrix | None = None
        self._round: Callable[[Tensor], Rounded] = Rounded.of

    @property
    def weight(self) -> Tensor:
        """Outputs by inputs. GPT-2 stores it the other way."""
        return self.layer.weight.T if isinstance(self.layer, Conv1D) else self.layer.weight

    def round(self, rounder: Rounder, sample: Tensor, evening: Tensor) -> None:
        """The forward pass stays exact where rounding would spoil its outputs for `sample`."""
        matrix, exact = Int8Matrix(self.weight / evening), sample @ self.weight.T
        self._round = partial(rounder, evening=evening)
        errors = (matrix.times(self._round(sample)) - exact).norm(dim=1) / (
            exact.norm(dim=1) + 1e-12
        )
        self._forward = matrix if errors.mean() <= _MOST_ROUNDING_ERROR else None
        self._backward = Int8Matrix(self.weight.T)

    def forward(self, rows: Tensor) -> Tensor:
        if not (self.fast and self._forward and len(rows)):
            return nn.functional.linear(rows, self.weight, self.layer.bias)
        products = self._forward.times(self._round(rows))
        return products if self.layer.bias is None else products.add_(self.layer.bias)

    def backward(self, gradient: Tensor) -> Tensor:
        if not (self.fast and self._backward and len(gradient)):
            return gradient @ self.weight
        return self._backward.times(Rounded.of(gradient))


class LowRank(nn.Module):
    """LoRA: the layer's weight plus `up @ down`."""

    def __init__(self, layer: nn.Linear, rank: int) -> None:
        super().__init__()
        self.frozen, self.is_lifted = Frozen(layer), False
        outputs, inputs = self.frozen.weight.shape
        rank = min(rank, inputs, outputs)
        self.down = nn.Parameter(torch.randn(rank, inputs) / math.sqrt(inputs))
        self.up = nn.Parameter(torch.zeros(outputs, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        outputs: Tensor
        if self.is_lifted:
            outputs = self.frozen.forward(rows)
        else:
            down, up = self.down.to(rows.dtype), self.up.to(rows.dtype)
            outputs = _Sum.apply(rows, down, up, self.frozen)  # type: ignore[no-untyped-call]
        return outputs.view(*inputs.shape[:-1], len(self.up))

    @torch.no_grad()
    def merge(self) -> None:
        weight = self.frozen.weight
        weight.copy_(weight + self.up @ self.down)


class _Sum(torch.autograd.Function):
    """Adds the change in place, in both passes."""

    @staticmethod
    def forward(ctx: Any, rows: Tensor, down: Tensor, up: Tensor, frozen: Frozen) -> Tensor:
        inner = rows @ down.T
        ctx.save_for_backward(rows, inner, down, up)
        ctx.frozen = frozen
        return frozen.forward(rows).addmm_(inner, up.T)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor, Tensor, None]:
        rows, inner, down, up = ctx.saved_tensors
        of_inner, of_rows = gradient @ up, None
        if ctx.needs_input_grad[0]:
            of_rows = ctx.frozen.backward(gradient).addmm_(of_inner, down)
        return of_rows, of_inner.T @ rows, gradient.T @ inner, None
