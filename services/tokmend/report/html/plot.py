"""Draw a chart as SVG. It has colours of its own, which a style sheet may override."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from markupsafe import Markup

Point = tuple[float, float]
Style = Literal["curve", "floor", "new-floor", "result"]

_WIDTH, _LEFT, _RIGHT, _TOP, _BOTTOM = 520, 58, 496, 42, 272
_LEGEND_TOP, _LEGEND_ROW = 346, 23
_TICK_GAP = 48
_STROKES: dict[Style, Markup] = {
    "curve": Markup('stroke="#0b7a75" stroke-width="2.5"'),
    "floor": Markup('stroke="#c2410c" stroke-width="1.5" stroke-dasharray="7 5"'),
    "new-floor": Markup('stroke="#64748b" stroke-width="2" stroke-dasharray="1 6"'),
    "result": Markup('stroke="#6d28d9" stroke-width="13"'),
}
_FRAME = Markup(
    '<svg xmlns="http://www.w3.org/2000/svg" class="chart" role="img" width="{width}" '
    'viewBox="0 0 {width} {height}" font-family="system-ui, sans-serif" font-size="14" '
    'fill="#475569"><title>{title}</title>'
    '<rect width="{width}" height="{height}" rx="8" fill="#fff"/>{body}</svg>'
)


@dataclass(frozen=True)
class Axis:
    title: str
    ticks: Sequence[float]
    """Ticks rise, and the first and the last are the ends of the axis."""
    label: Callable[[float], str]
    scale: Callable[[float], float] = float

    def place(self, value: float, start: float, end: float) -> float:
        low, high = self.scale(self.ticks[0]), self.scale(self.ticks[-1])
        return round(start + (end - start) * (self.scale(value) - low) / (high - low), 1)


@dataclass(frozen=True)
class Line:
    label: str
    style: Style
    points: Sequence[Point]
    """A single point is drawn as a dot."""


def draw(x: Axis, y: Axis, lines: Sequence[Line]) -> Markup:
    parts = [*_y_axis(y), *_x_axis(x)]
    for line in lines:
        placed = [(x.place(a, _LEFT, _RIGHT), y.place(b, _BOTTOM, _TOP)) for a, b in line.points]
        parts.append(_path(line.style, placed))
    legend = lines if len(lines) > 1 else ()
    for row, line in enumerate(legend):
        top = _LEGEND_TOP + row * _LEGEND_ROW
        ends = (15,) if len(line.points) == 1 else (0, 30)
        parts.append(_path(line.style, [(_LEFT + end, top - 5) for end in ends]))
        parts.append(_text(line.label, _LEFT + 42, top, "start"))
    return _FRAME.format(
        width=_WIDTH,
        height=_LEGEND_TOP + len(legend) * _LEGEND_ROW - 8,
        title=f"{y.title}. {'; '.join(line.label for line in lines)}",
        body=Markup().join(parts),
    )


def draw_bars(title: str, bars: Sequence[tuple[str, float, float]]) -> Markup:
    """Each bar has a label, and the shares of the width to which it is solid and light."""
    parts, bar = [_text(title, 14, 20, "start")], Markup('<rect x="14" y="{}" {} height="14"/>')
    for row, (label, solid, light) in enumerate(bars):
        top = _TOP + 2 * row * _LEGEND_ROW + 10
        parts.append(_text(label, 14, top, "start"))
        for share, colour in ((light, "#9fd3d0"), (solid, "#0b7a75")):
            size = Markup('width="{:.1f}" fill="{}"').format(share * (_RIGHT - 14), colour)
            parts.append(bar.format(top + 6, size))
    height = _TOP + 2 * len(bars) * _LEGEND_ROW
    return _FRAME.format(width=_WIDTH, height=height, title=title, body=Markup().join(parts))


def round_ticks(low: float, high: float) -> list[float]:
    """Enclose a range in about five round values: 0 to 171 gives 0, 50, 100, 150, 200."""
    rough = (high - low or abs(high) or 1) / 5
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first = math.floor(low / step)
    last = max(math.ceil(high / step), first + 1)
    return [round(index * step, 10) for index in range(first, last + 1)]


def _y_axis(y: Axis) -> Iterator[Markup]:
    yield _text(y.title, 14, 20, "start")
    for tick in y.ticks:
        top = y.place(tick, _BOTTOM, _TOP)
        grid = Markup('<path class="grid" d="M{} {}H{}" stroke="#e2e8f0"/>')
        yield grid.format(_LEFT, top, _RIGHT)
        yield _text(y.label(tick), _LEFT - 8, top + 5, "end")


def _x_axis(x: Axis) -> Iterator[Markup]:
    yield _text(x.title, (_LEFT + _RIGHT) / 2, _BOTTOM + 46, "middle")
    free_from = 0.0
    for tick in x.ticks:
        if (left := x.place(tick, _LEFT, _RIGHT)) >= free_from:
            yield _text(x.label(tick), left, _BOTTOM + 22, "middle")
            free_from = left + _TICK_GAP


def _path(style: Style, points: Sequence[Point]) -> Markup:
    steps = "L".join(f"{left} {top}" for left, top in points) + "h0"
    return Markup(
        '<path class="{}" d="M{}" fill="none" stroke-linecap="round" stroke-linejoin="round" {}/>'
    ).format(style, steps, _STROKES[style])


def _text(text: str, left: float, top: float, anchor: str) -> Markup:
    return Markup('<text x="{}" y="{}" text-anchor="{}">{}</text>').format(left, top, anchor, text)
