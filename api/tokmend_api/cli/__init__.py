"""This is the `tokmend` command. A subcommand's module is imported only when it is chosen."""

import argparse
import importlib
import sys
from collections.abc import Sequence

from tokmend import __version__
from tokmend.errors import InputError, TokmendError

COMMANDS = {
    "cost": "count what a log of requests costs on each model, and with a repair",
    "diagnose": "find out why a tokenizer wastes tokens on a script",
    "repair": "repair a model on this machine, with no server",
    "apply": "carry a finished repair to a fine-tuned model, or to a PEFT adapter",
    "evaluate": "measure repaired models side by side, on your own text",
    "compare": "show the ways to repair, side by side",
    "verify": "check a repaired model against the promises",
    "gguf": "make a GGUF file that tokenizes like its repaired repo",
    "publish": "push a repaired folder that was held, or whose push failed",
    "serve": "run the daemon: the API, the web page, both workers and Redis",
    "api": "run the HTTP API alone, for a cluster",
    "worker": "run one worker, for a cluster",
    "submit": "send a job to the daemon",
    "jobs": "list, follow and steer the daemon's jobs",
    "batch": "repair an organisation's models through the daemon",
    "watch": "have the daemon repair an organisation's new models as they come",
    "uploads": "list and delete the text that the daemon has been sent",
    "teams": "manage the daemon's teams and their keys",
}


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status is 0 when done, 1 when it failed, 2 for bad input, and 3 as in `gate`."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    args = _parser(chosen=arguments[0] if arguments else None).parse_args(arguments)
    try:
        status: int = args.run(args)
    except TokmendError as error:
        print(f"tokmend: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        return 130
    return status


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tokmend", description="Repair a language model's tokenizer for a script."
    )
    parser.add_argument("--version", action="version", version=f"tokmend {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name == chosen:
            module = importlib.import_module(f"{__name__}.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser
