"""What an early try decides: the vocabularies to train in, and whether to add LoRA.

A row serves best in a vocabulary near those that it was trained in: in a smaller one it also
stands where longer tokens stood. Every `sizes` here rises in saving, and a harm passes up to 1.
"""

import math
from collections.abc import Sequence

from tokmend.model.data.vocabularies import Size

_TRAINED_SAVINGS = (0.35, 0.5, 0.65, 0.85)
"""These are shares of the largest vocabulary's saving."""
_REACH = 5
"""Further training is taken to let at most this many times the probe's saving for its harm pass."""
_LORA_GAIN = 2
"""LoRA is taken to divide the harm in bits per byte by this. It does not help reading."""


def trained(sizes: Sequence[Size]) -> list[Size]:
    return [_nearest(sizes, share * sizes[-1].saving) for share in _TRAINED_SAVINGS]


def probe_of(sizes: Sequence[Size]) -> Size:
    """Give the size of the middle saving, on a log scale."""
    return _nearest(sizes, math.sqrt(max(sizes[0].saving * sizes[-1].saving, 0)))


def lora_pays(harm: float, reading_harm: float) -> bool:
    """It does where the probe fails on bits per byte alone, as reading would count with LoRA.

    LoRA itself costs some reading at every size, so with less room than that none would pass.
    """
    return reading_harm <= 1 < harm


def within_reach(sizes: Sequence[Size], probe: Size, harm: float, *, adds_lora: bool) -> list[Size]:
    """Leave out the sizes that cannot pass. `harm` is the probe's."""
    reach = _REACH * probe.saving * (_LORA_GAIN if adds_lora else 1) / max(harm, 1e-9)
    most = max(reach, sizes[0].saving / _TRAINED_SAVINGS[0])
    return [size for size in sizes if size.saving <= most]


def _nearest(sizes: Sequence[Size], saving: float) -> Size:
    return min(sizes, key=lambda size: abs(size.saving - saving))
