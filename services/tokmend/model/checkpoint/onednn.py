"""Exact float32 products through oneDNN, which on AMD's CPUs is twice as fast as the default."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear
from torch.overrides import TorchFunctionMode

_LEAST_WEIGHTS = 2**18
"""A smaller matrix does not repay the copies."""
_MOST_SWAPPED_ROWS = 32


class _OneDnnLinear(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func is linear and not kwargs and args[1].numel() >= _LEAST_WEIGHTS and args[0].numel():
            rows = args[0].reshape(-1, args[0].shape[-1]).contiguous()
            return _product(rows, *args[1:]).view(*args[0].shape[:-1], -1)
        return func(*args, **(kwargs or {}))


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """oneDNN repacks its second operand in each call, so a step of decoding puts its rows there."""
    if len(rows) > _MOST_SWAPPED_ROWS:
        return linear(rows.to_mkldnn(), weight, bias).to_dense()
    swapped: Tensor = torch.ops.mkldnn._linear_pointwise(weight, rows, None, "none", [], "")
    products = swapped.T.contiguous()
    return products if bias is None else products.add_(bias)


def fast_linear(weight: Tensor) -> AbstractContextManager[object]:
    """Inside, and with no gradient, run the large linear layers of the model that has `weight`."""
    is_plain_cpu = weight.device.type == "cpu" and weight.dtype == torch.float32
    gains = is_plain_cpu and weight.shape[1] ** 2 >= _LEAST_WEIGHTS
    return _OneDnnLinear() if gains and torch.backends.mkldnn.is_available() else nullcontext()
