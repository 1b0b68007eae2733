"""`tokmend evaluate` measures repaired models side by side, on the user's own text."""

import argparse

from tokmend.local import evaluate_all
from tokmend.report import Assessments, Outcome
from tokmend_api.cli.bars import progress_bars
from tokmend_api.cli.gate import add_junit, gate
from tokmend_api.cli.options import MEASURING, add_job_options, add_json, build_request
from tokmend_api.cli.views import show_assessments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", nargs="+", metavar="MODEL", help="a Hub id, or a folder")
    parser.add_argument("--script", help="the script to measure; default: the corpus's")
    add_job_options(parser, only=(*MEASURING, "language"))
    add_junit(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    requests = [build_request(args, model=model, kind="evaluate") for model in args.models]
    with progress_bars() as watch:
        assessments = evaluate_all(requests, watch)
    if args.json:
        print(Assessments(models=assessments).model_dump_json(indent=2))
    else:
        show_assessments(assessments)
    return gate([Outcome(assessment=each) for each in assessments], args.junit)
