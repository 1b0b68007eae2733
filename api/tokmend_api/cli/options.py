"""A job's flags are made from the request's own fields, so that the two cannot differ."""

import argparse
from collections.abc import Callable, Collection, Iterable
from typing import Any, Literal, get_args, get_origin

from tokmend.request import JobOptions, JobRequest, parse_count, validated

_METAVARS: dict[str, str | tuple[str, str]] = {
    "language": "L",
    "apply": "REPAIR",
    "resume": "DIR_OR_JOB",
    "base": "ORIGINAL",
    "corpus": "SOURCE",
    "replay": "SOURCE",
    "parallel": ("TARGET_FILE", "ENGLISH_FILE"),
    "corpus_weights": "W,W",
    "exclude_tokens": "FILE",
    "include_tokens": "FILE",
    "tests": "FILE",
    "budget_seconds": "S",
    "learning_rate": "RATE",
    "price": "P",
    "gpu_price": "P",
    "prices": "[MODEL=]IN/OUT",
    "versus": "MODEL",
}
MEASURING = (
    *("base", "corpus", "corpus_weights", "replay", "parallel", "tests", "seed"),
    *("target_margin", "regression_margin", "generation_margin", "skill_margin"),
)
"""These options say what a model is measured on, and how it is judged."""
_COUNTS = {"monthly_tokens", "budget_tokens", "monthly_requests"}
_MOST_UNGROUPED = 10
_GROUPS = {
    "what most repairs need": (
        "language corpus budget_seconds tests resume price monthly_tokens hold"
    ),
    "more text": "corpus_weights replay parallel",
    "the tokenizer": (
        "new_tokens include_tokens exclude_tokens regex strategy rename_specials allow_ascii "
        "tokenizer_only min_rows"
    ),
    "the verdict": (
        "force_push target_margin regression_margin generation_margin skill_margin apply base"
    ),
    "research": "",
}
"""The last group takes all the rest."""


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a Hub id or address, or a folder")
    parser.add_argument(
        "script",
        metavar="SCRIPT",
        nargs="?",
        help="Unicode script names or ISO 15924 codes, joined by commas; or give --language",
    )


def add_job_options(parser: argparse.ArgumentParser, only: Collection[str] = ()) -> None:
    """A long list is grouped, with what most users need first."""
    names = [name for name in JobOptions.model_fields if name in only or not only]
    if len(names) <= _MOST_UNGROUPED:
        _add_fields(parser, names)
        return
    left = dict.fromkeys(names)
    for title, listed in _GROUPS.items():
        if chosen := [name for name in listed.split() or [*left] if name in left]:
            _add_fields(parser.add_argument_group(title), chosen)
            left = {name: None for name in left if name not in chosen}


def add_cost_options(parser: argparse.ArgumentParser, *more: str) -> None:
    _add_fields(
        parser.add_argument_group("cost"), [*more, "prices", "monthly_requests", "gpu_price"]
    )


def _add_fields(parser: argparse._ActionsContainer, names: Iterable[str]) -> None:
    for name in names:
        field = JobRequest.model_fields[name]
        parser.add_argument(
            f"--{name.replace('_', '-')}",
            default=None,
            help=(field.description or "").replace("%", "%%").replace("`", ""),
            **_behaviour(name, field.annotation),
        )


def add_actions(
    parser: argparse.ArgumentParser, *actions: tuple[str, Callable[..., object], str]
) -> list[argparse.ArgumentParser]:
    """Give a client command its actions, each as a name, the function `act` and a summary."""
    choices = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    parsers = []
    for name, act, about in actions:
        action = choices.add_parser(name, help=about, description=about, allow_abbrev=False)
        action.set_defaults(act=act)
        add_url(action)
        add_json(action)
        parsers.append(action)
    return parsers


def add_url(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="the daemon (default: TOKMEND_URL, or http://127.0.0.1:8000)")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON document")


def add_details(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--details", action="store_true", help="print every table of the report")


def count(text: str) -> int:
    if (number := parse_count(text)) is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number like 500M or 8B")
    return number


def build_request(args: argparse.Namespace, **fields: object) -> JobRequest:
    return validated(JobRequest, given(args, JobRequest.model_fields) | fields)


def given(args: argparse.Namespace, names: Iterable[str]) -> dict[str, Any]:
    """Return those of the named arguments that the command has and the user gave."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def _behaviour(name: str, annotation: Any) -> dict[str, Any]:
    if annotation is bool:
        return {"action": "store_true"}
    if get_origin(annotation) is Literal:
        return {"choices": get_args(annotation)}
    metavar = _METAVARS.get(name, "N")
    if name in _COUNTS:
        return {"metavar": metavar, "type": count}
    if isinstance(metavar, tuple):
        return {"metavar": metavar, "nargs": len(metavar)}
    # Values stay strings here. The request converts them, and names one that is wrong.
    return {"metavar": metavar, "action": "append" if get_origin(annotation) is tuple else "store"}
