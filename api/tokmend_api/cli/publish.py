"""`tokmend publish` pushes a folder that `tokmend repair` wrote."""

import argparse
import json
from pathlib import Path

from tokmend.publish.push import push_output
from tokmend_api.cli.options import add_json
from tokmend_api.cli.terminal import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="the output of a repair")
    parser.add_argument(
        "--push", metavar="REPO", help="a new, private Hub repo (default: the repair's own --push)"
    )
    add_json(parser)


def run(args: argparse.Namespace) -> int:
    pushed = push_output(args.folder, args.push)
    if args.json:
        print(json.dumps({"repo_url": pushed.url, "commit": pushed.commit}, indent=2))
    else:
        say(f"Published at {pushed.url}")
        if pushed.left_out:
            say(f"Left out, since the repair did not write them: {', '.join(pushed.left_out)}")
    return 0
