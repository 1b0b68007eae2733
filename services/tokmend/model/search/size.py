"""Finding the largest size that passes in few measures, since each costs steps of training."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

_INTERPOLATED_TRIES = 3
_FIRST_STEP = 1.35
"""The second try saves at most this many times what the first does, since it may be the last."""


def largest_passing(
    savings: Sequence[float],
    first: int,
    harm_at: Callable[[int], float],
    is_late: Callable[[], bool],
) -> int:
    """Give an index of the rising `savings`. A size passes up to a harm of 1, and else 0 is given.

    Harm grows nearly in proportion to the saving, so each try after the `first` is where the line
    through the last pass and the last failure reaches 1 (regula falsi). Where that is slow,
    bisection takes over. Once it `is_late`, any size that has passed will do.
    """
    low, high, at = -1, len(savings), first
    passed, failed, tries, least_miss = (0.0, 0.0), None, 0, 1.0
    while low + 1 < high and not (low >= 0 and is_late()):
        harm, tries = harm_at(at), tries + 1
        is_closing, least_miss = abs(harm - 1) < least_miss / 2, min(abs(harm - 1), least_miss)
        if harm <= 1:
            low, passed = at, (savings[at], harm)
        else:
            high, failed = at, (savings[at], harm)
        (x, y), (far_x, far_y) = (passed, failed) if failed else ((0.0, 0.0), passed)
        reach = x + (far_x - x) * (1 - y) / max(far_y - y, 1e-9)
        reach = min(reach, _FIRST_STEP * savings[first]) if tries == 1 else reach
        at = min(max(bisect_right(savings, reach) - 1, low, 0), high - 1)
        if at == low and (not failed or high - low <= 2):
            break
        at = max(at, low + 1) if is_closing or tries < _INTERPOLATED_TRIES else (low + high) // 2
    return max(low, 0)
