"""A local job shows its progress on stderr."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from tokmend.local import Watcher
from tokmend.progress import Progress
from tokmend.stage import StageName


@contextmanager
def progress_bars() -> Iterator[Watcher]:
    """Show bars on a terminal, and a line for each step in a log."""
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if not sys.stderr.isatty():
        yield lambda stage: partial(_log, stage, set())
        return
    from rich import progress as rich
    from rich.console import Console

    columns = (
        rich.TextColumn("{task.description:<10}"),
        rich.BarColumn(),
        rich.TimeElapsedColumn(),
        rich.TextColumn("{task.fields[step]}", markup=False),
    )
    with rich.Progress(*columns, console=Console(stderr=True), transient=True) as bars:

        def watch(stage: StageName) -> Progress:
            for earlier in bars.task_ids:
                bars.update(earlier, completed=1, step="")
            task, said = bars.add_task(stage, total=1, step=""), set[str]()

            def report(step: str, fraction: float, /, **metrics: float) -> None:
                if step.endswith(".") and step not in said:  # A notice outlives the bars.
                    said.add(step)
                    bars.console.print(step, markup=False, highlight=False, style="yellow")
                figures = "".join(f", {name} {value:.3g}" for name, value in metrics.items())
                bars.update(task, completed=min(fraction, 0.999), step=step + figures)

            return report

        yield watch


def _log(stage: str, seen: set[str], step: str, fraction: float, /, **metrics: float) -> None:
    if step not in seen:
        seen.add(step)
        left = f" ({metrics['minutes left']:.0f} min left)" if "minutes left" in metrics else ""
        print(f"{stage}: {step}{left}", file=sys.stderr, flush=True)
