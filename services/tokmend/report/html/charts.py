"""Draw the charts of a report."""

import math
from collections.abc import Sequence

from markupsafe import Markup

from tokmend.report import Report, bill_tables, figures, teaching
from tokmend.report.bills import Bills
from tokmend.report.html.plot import Axis, Line, Point, draw, draw_bars, round_ticks
from tokmend.report.tokenizer import Diagnosis, Rebuild


def saving_chart(diagnosis: Diagnosis, rebuild: Rebuild | None = None) -> Markup | None:
    """Plot tokens against the vocabulary's growth, over the floors, if there is a curve."""
    curve = [(point.new_tokens, 1 - point.saving) for point in diagnosis.forecast]
    if not diagnosis.tokens or not any(size for size, _ in curve):
        return None
    result = []
    if rebuild is not None and rebuild.target.before:
        share = rebuild.target.after / rebuild.target.before
        label = f"This repair: {figures.percent(share)}"
        result = [Line(label, "result", [(rebuild.new_tokens, share)])]
    sizes = sorted({0, *(size for size, _ in curve), *(line.points[0][0] for line in result)})
    lines = [Line("Forecast", "curve", curve), *_floors(diagnosis, sizes[-1]), *result]
    highest = max(share for line in lines for _, share in line.points)
    return draw(
        Axis("New tokens", sizes, lambda size: figures.compact(round(size)), math.sqrt),
        Axis(
            "Tokens needed, as a share of the original's", round_ticks(0, highest), "{:.0%}".format
        ),
        lines,
    )


def loss_chart(losses: Sequence[Point]) -> Markup | None:
    """Plot `losses`, which are seconds and training loss, once there are two."""
    points = [point for point in losses if math.isfinite(point[1])]
    if len(points) < 2:
        return None
    seconds, values = zip(*points, strict=True)
    return draw(
        Axis("Seconds", round_ticks(0, max(seconds)), "{:,g}".format),
        Axis("Training loss", round_ticks(min(values), max(values)), "{:g}".format),
        [Line(f"From {values[0]:.2f} to {values[-1]:.2f}", "curve", points)],
    )


def trade_chart(report: Report) -> Markup | None:
    """Plot the saving against the skill that is kept, for the sizes tried and for the repair."""
    sizes, evaluation, target = (
        teaching.tried_sizes(report),
        report.evaluation,
        report.rebuild.target,
    )
    tried = [(size.saving, size.reading) for size in sizes if size.reading is not None]
    if not (tried and evaluation and evaluation.margins):
        return None
    lines = [Line("Reading, on the validation split", "curve", [(0, 1), *tried])]
    if skills := [(each.kept, each.name) for each in evaluation.skills if each.kept is not None]:
        (kept, name), saving = min(skills), 1 - target.after / target.before
        lines.append(Line(f"This repair's weakest skill: {name}", "result", [(saving, kept)]))
    savings, shares = zip(*(point for line in lines for point in line.points), strict=True)
    least, across = 1 - evaluation.margins.skill, round_ticks(0, max(savings))
    lines.append(Line("The least that passes", "floor", [(0, least), (across[-1], least)]))
    return draw(
        Axis("Prompt tokens saved", across, "{:.0%}".format),
        Axis(
            "Share of the skill that is kept",
            round_ticks(min(least, *shares), max(shares)),
            "{:.0%}".format,
        ),
        lines,
    )


def bill_chart(bills: Bills) -> Markup:
    title, bars = bill_tables.bars(bills)
    return draw_bars(f"{title}, against the highest. A repair may save the light part too.", bars)


def _floors(diagnosis: Diagnosis, width: float) -> list[Line]:
    old = diagnosis.floor_tokens / diagnosis.tokens
    new = diagnosis.repaired_floor_tokens / diagnosis.tokens
    label = f"Floor under the original pattern: {figures.percent(old)}"
    floors = [Line(label, "floor", [(0, old), (width, old)])]
    if new != old:
        label = f"Floor under a repaired pattern: {figures.percent(new)}"
        floors.append(Line(label, "new-floor", [(0, new), (width, new)]))
    return floors
