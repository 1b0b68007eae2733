"""Products with a frozen matrix in 8-bit integers, which an x86 CPU does twice as fast or more."""

import platform
from dataclasses import dataclass
from functools import cache
from typing import Self

import torch
from torch import Tensor

_WEIGHT_STEPS = 63
"""Without VNNI, two products are added in 16 bits, which larger weights would overflow."""
_INPUT_STEPS, _INPUT_ZERO = 127, 128
_WHOLE = 2.0**23
"""A float32 of this size holds a whole number, in its lowest bits."""
_TINY = 1e-30


@dataclass(frozen=True)
class Rounded:
    """A float32 matrix as bytes, and a scale for each row."""

    values: Tensor
    scales: Tensor

    @classmethod
    def of(cls, rows: Tensor) -> Self:
        largest = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True))
        scales = largest.clamp_(min=_TINY).div_(_INPUT_STEPS)
        shift = rows.new_full(rows.shape[1:], _WHOLE + _INPUT_ZERO)
        whole = torch.addcmul(shift, rows, scales.reciprocal())
        return cls(whole.view(torch.int32).to(torch.uint8).contiguous(), scales)


class Rounder:
    """Shrinks the few channels that dwarf the others, and rounds.

    Query, key and value read the same rows, which are rounded once.
    """

    def __init__(self) -> None:
        self._last: tuple[object, Tensor, Rounded] | None = None

    def __call__(self, rows: Tensor, evening: Tensor) -> Rounded:
        key = rows.data_ptr(), rows.shape, rows.stride(), rows._version, id(evening)
        if self._last is None or self._last[0] != key:
            # The rows are held, so that no other tensor can take their address.
            self._last = key, rows.detach(), Rounded.of(rows * evening)
        return self._last[2]


def evening_for(sample: Tensor) -> Tensor:
    """A factor for each channel. The weights take its inverse, and so half of the unevenness."""
    sizes = torch.nn.functional.normalize(sample).square().mean(0).sqrt()
    return sizes.clamp(min=float(sizes.median()) + _TINY).rsqrt()


class Int8Matrix:
    def __init__(self, matrix: Tensor) -> None:
        self._scales = matrix.abs().amax(1).clamp(min=_TINY) / _WEIGHT_STEPS
        whole = (matrix / self._scales[:, None]).round_().to(torch.int8).contiguous()
        self._packed = torch.ops.onednn.qlinear_prepack(whole, None)
        self._zeros = torch.zeros(len(matrix), dtype=torch.long)

    def times(self, rows: Rounded) -> Tensor:
        """`rows @ matrix.T`"""
        inputs, weights = (rows.values, 1.0, _INPUT_ZERO), (self._packed, self._scales, self._zeros)
        products: Tensor = torch.ops.onednn.qlinear_pointwise(
            *inputs, *weights, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return products.mul_(rows.scales)


@cache
def is_available() -> bool:
    """The operators are not public in torch, so they are tried, on the largest values."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return False
    signs = torch.ones(32, 64).triu() * 2 - 1
    try:
        products = Int8Matrix(signs).times(Rounded.of(signs))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.allclose(products, signs @ signs.T, atol=0.01)
