"""A figure is written the same in the terminal, on the card and on the page."""

import math
from collections.abc import Sequence

MISSING = "n/a"


def count(value: int | None) -> str:
    """`235270` is `235,270`."""
    return MISSING if value is None else f"{value:,}"


def compact(value: int | None) -> str:
    """`134515008` is `135M`."""
    return MISSING if value is None else "".join(_scaled(value, ("", "K", "M", "B", "T")))


def size(value: int | None) -> str:
    """`2104556` bytes are `2.1 MB`."""
    return MISSING if value is None else " ".join(_scaled(value, ("B", "kB", "MB", "GB", "TB")))


def decimal(value: float | None, places: int = 2) -> str:
    return MISSING if value is None else f"{value:,.{places}f}"


def money(amount: float | None) -> str:
    """An amount is in the price's own currency. One below 1 keeps three digits: `0.0375`."""
    if amount is None or abs(amount) >= 1 or round(amount, 2) == amount:
        return decimal(amount)
    return decimal(amount, 2 - math.floor(math.log10(abs(amount))))


def percent(share: float | None) -> str:
    """`0.733` is `73.3%`."""
    return MISSING if share is None else f"{share:.1%}"


def change(before: float | None, after: float | None) -> str:
    """From 200 to 50 is `-75.0%`."""
    return signed(after / before - 1) if before and after is not None else MISSING


def signed(share: float) -> str:
    return f"{share:+z.1%}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def series(names: Sequence[str]) -> str:
    """Three are `Han, Hiragana and Katakana`."""
    return " and ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def _scaled(value: float, units: tuple[str, ...]) -> tuple[str, str]:
    step = 0
    while abs(value) >= 999.5 and step < len(units) - 1:
        value, step = value / 1000, step + 1
    return f"{value:.3g}", units[step]
