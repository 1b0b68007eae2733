"""Which vocabularies the candidates are trained in, before the search measures them.

A row serves best in a vocabulary near those that it was trained in: in a smaller one it also
stands where longer tokens stood. Every `sizes` here rises in saving.
"""

import math
from collections.abc import Sequence

from tokmend.model.data.vocabularies import Size

_TRAINED_SAVINGS = (0.35, 0.5, 0.65, 0.85)
"""These are shares of the largest vocabulary's saving."""
_REACH = 5
"""Further training is taken to let at most this many times the probe's saving for its harm pass."""


def trained(sizes: Sequence[Size]) -> list[Size]:
    return [_nearest(sizes, share * sizes[-1].saving) for share in _TRAINED_SAVINGS]


def probe_of(sizes: Sequence[Size]) -> Size | None:
    """Give the size of the middle saving, on a log scale, if all that are trained save more."""
    middle = math.sqrt(max(sizes[0].saving * sizes[-1].saving, 0))
    return _nearest(sizes, middle) if middle < _TRAINED_SAVINGS[0] * sizes[-1].saving else None


def within_reach(sizes: Sequence[Size], probe: Size, harm: float) -> list[Size]:
    """Leave out the sizes that cannot pass. `harm` is the probe's, and passes up to 1."""
    most = max(_REACH * probe.saving / max(harm, 1e-9), sizes[0].saving / _TRAINED_SAVINGS[0])
    return [size for size in sizes if size.saving <= most]


def _nearest(sizes: Sequence[Size], saving: float) -> Size:
    return min(sizes, key=lambda size: abs(size.saving - saving))
