"""Products with a frozen matrix in 8-bit integers, which most x86 CPUs do faster than float32."""

import platform
import timeit
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from tokmend.compiled import kernel

_WEIGHT_STEPS = 63
"""Without VNNI, two products are added in 16 bits, which larger weights would overflow."""
_INPUT_STEPS, _INPUT_ZERO = 127, 128
_UNSIGNED = 0x7FFFFFFF
_TINY = 1e-30
_TIMINGS = 5

_Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Int8Rows:
    """This is a float32 matrix as bytes, with a scale for each row."""

    values: Tensor
    scales: Tensor

    @classmethod
    def of(cls, rows: Tensor, smoothing: Tensor | None = None) -> Self:
        """`smoothing` is a factor for each channel."""
        smoothing = torch.ones(rows.shape[1]) if smoothing is None else smoothing
        values, scales = torch.empty(rows.shape, dtype=torch.uint8), torch.empty(len(rows), 1)
        _round(
            rows.detach().contiguous().numpy(), smoothing.numpy(), values.numpy(), scales.numpy()
        )
        return cls(values, scales)


@kernel
def _round(rows: _Floats, smoothing: _Floats, values: NDArray[np.uint8], scales: _Floats) -> None:
    """Read the rows from memory once, where torch's operators would take five passes."""
    row = np.empty_like(smoothing)
    bits = row.view(np.int32)
    for at in range(len(rows)):
        for channel in range(len(row)):
            row[channel] = rows[at, channel] * smoothing[channel]
        # Without its sign a float is ordered as its bits are, and their maximum is vectorised.
        largest = np.int32(0)
        for channel in range(len(row)):
            largest = max(largest, np.int32(bits[channel] & _UNSIGNED))
        scales[at, 0] = np.int32(largest).view(np.float32) / _INPUT_STEPS + _TINY
        factor = np.float32(1) / scales[at, 0]
        for channel in range(len(row)):
            values[at, channel] = np.int32(row[channel] * factor + np.float32(_INPUT_ZERO + 0.5))


class Quantizer:
    """This shrinks the few channels that dwarf the others, and rounds.

    Query, key and value read the same rows, which are rounded once.
    """

    def __init__(self) -> None:
        self._last: tuple[object, Tensor, Int8Rows] | None = None

    def __call__(self, rows: Tensor, smoothing: Tensor) -> Int8Rows:
        key = rows.data_ptr(), rows.shape, rows.stride(), rows._version, id(smoothing)
        if self._last is None or self._last[0] != key:
            # The rows are held, so that no other tensor can take their address.
            self._last = key, rows.detach(), Int8Rows.of(rows, smoothing)
        return self._last[2]


def smoothing_for(sample: Tensor) -> Tensor:
    """Give each channel a factor. The weights take its inverse, and so half of the unevenness."""
    sizes = torch.nn.functional.normalize(sample).square().mean(0).sqrt()
    return sizes.clamp(min=float(sizes.median()) + _TINY).rsqrt()


class Int8Matrix:
    def __init__(self, matrix: Tensor) -> None:
        self._scales = matrix.abs().amax(1).clamp(min=_TINY) / _WEIGHT_STEPS
        whole = (matrix / self._scales[:, None]).round_().to(torch.int8).contiguous()
        self._packed = torch.ops.onednn.qlinear_prepack(whole, None)
        self._zeros = torch.zeros(len(matrix), dtype=torch.long)

    def times(self, rows: Int8Rows) -> Tensor:
        """Give `rows @ matrix.T`."""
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
        products = Int8Matrix(signs).times(Int8Rows.of(signs))
    except (AttributeError, RuntimeError, TypeError):
        return False
    return torch.allclose(products, signs @ signs.T, atol=0.01)


@cache
def is_faster() -> bool:
    """Time one layer's product both ways. On AMD's first Zen cores int8 takes twice as long."""
    rows, matrix = torch.ones(192, 768), torch.ones(1536, 768)
    packed, rounded = Int8Matrix(matrix), Int8Rows.of(rows)
    products = (lambda: packed.times(rounded), lambda: rows @ matrix.T)
    turns = [[timeit.timeit(each, number=1) for each in products] for _ in range(_TIMINGS)]
    in_int8, in_float32 = map(min, zip(*turns, strict=True))
    return bool(in_int8 < in_float32)
