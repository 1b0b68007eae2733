"""Running a frozen model's layers in int8 while it is trained on a CPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from tokmend.model.checkpoint import int8
from tokmend.model.checkpoint.int8 import Int8Matrix, Int8Rows, Quantizer
from tokmend.model.checkpoint.load import LanguageModel

_MOST_ERROR = 0.05
"""A layer whose output would be off by more than this share keeps its exact forward pass."""


class Int8Linear:
    """This multiplies by one frozen layer in int8, in both passes."""

    def __init__(
        self, layer: nn.Linear, sample: Tensor, smoothing: Tensor, quantizer: Quantizer
    ) -> None:
        self._weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        self._bias, self._smoothing, self._quantizer = layer.bias, smoothing, quantizer
        matrix, exact = Int8Matrix(self._weight / smoothing), sample @ self._weight.T
        errors = (matrix.times(quantizer(sample, smoothing)) - exact).norm(dim=1)
        is_near = (errors / (exact.norm(dim=1) + 1e-12)).mean() <= _MOST_ERROR
        self._matrix = matrix if is_near else None

    @cached_property
    def transposed(self) -> Int8Matrix:
        return Int8Matrix(self._weight.T)

    def __call__(self, inputs: Tensor) -> Tensor:
        if not inputs.numel():  # An expert can be given no rows.
            return nn.functional.linear(inputs, self._weight, self._bias)
        outputs: Tensor = _Product.apply(inputs.flatten(0, -2), self)  # type: ignore[no-untyped-call]
        return outputs.view(*inputs.shape[:-1], -1)

    def times(self, rows: Tensor) -> Tensor:
        if self._matrix is None:
            return nn.functional.linear(rows, self._weight, self._bias)
        products = self._matrix.times(self._quantizer(rows, self._smoothing))
        return products if self._bias is None else products.add_(self._bias)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, layer: Int8Linear) -> Tensor:
        ctx.layer = layer
        return layer.times(rows)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed.times(Int8Rows.of(gradient)), None


class Int8Layers:
    """This holds int8 copies of the layers that `sample` passes through, where the CPU gains."""

    @torch.no_grad()
    def __init__(
        self, model: LanguageModel, sample: dict[str, Tensor], *, wanted: bool = True
    ) -> None:
        self._copies: dict[nn.Module, Int8Linear] = {}
        self._model, self._sample = model, sample
        is_plain_cpu = model.device.type == "cpu" and model.head.weight.dtype == torch.float32
        if not (wanted and is_plain_cpu and int8.is_available()):
            return
        # A run that must repeat cannot leave the choice to a timing.
        if not (torch.are_deterministic_algorithms_enabled() or int8.is_faster()):
            return
        quantizer, last = Quantizer(), list[Tensor]()

        def copy(layer: nn.Linear, arguments: tuple[Tensor, ...]) -> None:
            if arguments[0].numel() and layer not in self._copies:
                rows = arguments[0].flatten(0, -2)
                if not last or last[0] is not arguments[0]:  # Query, key and value share theirs.
                    last[:] = arguments[0], int8.smoothing_for(rows)
                self._copies[layer] = Int8Linear(layer, rows, last[1], quantizer)

        with ExitStack() as hooks:
            for layer in model.linear_layers().values():
                hooks.enter_context(layer.register_forward_pre_hook(copy))
            model.states(sample)

    @contextmanager
    def enabled(self, *, with_head: bool = False) -> Iterator[None]:
        """The head is half of the work of generating. Its copy lasts only while inside."""
        copies = dict(self._copies)
        if with_head and copies:
            rows = self._model.states(self._sample).flatten(0, -2)
            head = self._model.head
            copies[head] = Int8Linear(head, rows, int8.smoothing_for(rows), Quantizer())
        for layer, copy in copies.items():
            layer.forward = copy
        try:
            yield
        finally:
            for layer in copies:
                del layer.forward
