"""What a CI system reads of a finished job: the exit status, and a JUnit file."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from tokmend.report import Outcome
from tokmend.report.junit import junit_xml
from tokmend.report.quality import HELD_VERDICTS

HELD = 3
"""The job finished, with a verdict that would hold a push."""


def add_junit(parser: argparse.ArgumentParser) -> None:
    about = "write the verdict and the tests' results as JUnit XML"
    parser.add_argument("--junit", type=_writable, metavar="FILE", help=about)


def gate(outcomes: Sequence[Outcome], junit: Path | None) -> int:
    if junit:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_bytes(junit_xml(filter(None, (each.evaluated for each in outcomes))))
    return HELD if any(each.verdict in HELD_VERDICTS for each in outcomes) else 0


def _writable(name: str) -> Path:
    path = Path(name)
    nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write the file {name}; give another")
    return path
