"""`tokmend cost` says whether to switch model, repair one, or leave it."""

import argparse

from tokmend.local import run_job
from tokmend_api.cli.bars import progress_bars
from tokmend_api.cli.options import add_cost_options, add_job_options, add_json, build_request
from tokmend_api.cli.views import show_bills


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a Hub id or a folder; a finished repair is one too"
    parser.add_argument("models", nargs="+", metavar="MODEL", help=about)
    parser.add_argument("--script", help="the script to forecast a repair of; default: the log's")
    add_job_options(parser, only=("corpus", "language", "price"))
    add_cost_options(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    request = build_request(args, kind="cost", model=args.models[0], versus=args.models[1:])
    with progress_bars() as watch:
        bills = run_job(request, None, watch).bills
    assert bills is not None
    if args.json:
        print(bills.model_dump_json(indent=2))
    else:
        show_bills(bills)
    return 0
