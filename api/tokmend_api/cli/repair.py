"""`tokmend repair` runs a whole job in this process."""

import argparse
import shlex
import signal
import sys
from pathlib import Path

from tokmend import estimate
from tokmend.local import dry_run, run_job
from tokmend.report import Outcome
from tokmend.report.opening import opening
from tokmend_api.cli.bars import progress_bars
from tokmend_api.cli.gate import add_junit, gate
from tokmend_api.cli.options import add_details, add_job_options, add_json, add_model, build_request
from tokmend_api.cli.terminal import say, show_table
from tokmend_api.cli.views import show_outcome


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_destination(parser)
    add_job_options(parser)
    add_details(parser)
    add_json(parser)


def add_destination(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder")
    parser.add_argument("--push", metavar="REPO", help="a new, private Hub repo to create")
    about = "say what it would take, and download no weights"
    parser.add_argument("--dry-run", action="store_true", help=about)
    add_junit(parser)


def run(args: argparse.Namespace) -> int:
    if args.dry_run:
        return _dry_run(args)
    signal.signal(signal.SIGTERM, _stop)
    try:
        with progress_bars() as watch:
            outcome = run_job(build_request(args), args.out, watch)
    except KeyboardInterrupt as stop:
        print("tokmend: stopped; the same command goes on from where it was", file=sys.stderr)
        return 128 + (signal.SIGTERM if stop.args else signal.SIGINT)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    if args.json:
        print(outcome.model_dump_json(indent=2))
    else:
        _show(outcome, args)
    return gate([outcome], args.junit)


def _stop(number: int, _: object) -> None:
    raise KeyboardInterrupt(number)


def _dry_run(args: argparse.Namespace) -> int:
    with progress_bars() as watch:
        found = dry_run(build_request(args), args.out, watch)
    if args.json:
        print(found.model_dump_json(indent=2))
        return 0
    show_table(estimate.table([found]))
    say(estimate.NOTE)
    if found.shortfall:
        say(found.shortfall, "yellow")
    return 0


def _show(outcome: Outcome, args: argparse.Namespace) -> None:
    assert outcome.report is not None
    publish = [
        "tokmend",
        "publish",
        str(args.out),
        *(() if args.push else ("--push", "OWNER/NAME")),
    ]
    command = None if outcome.publication == "published" else shlex.join(publish)
    show_outcome(outcome, opening(outcome.report, publish=command), details=args.details)
    say(f"The repaired files are in {args.out}")
    if outcome.publication == "held":
        say(f"To publish them as they are, run: {command}")
