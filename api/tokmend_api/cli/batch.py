"""`tokmend batch` repairs an organisation, a collection or a list of models in the daemon."""

import argparse
import sys

from tokmend import Client
from tokmend.jobs.batches import summary
from tokmend.jobs.batches.batch import BatchDetail
from tokmend.jobs.batches.request import BatchRequest
from tokmend_api.cli.options import add_job_options, add_url, count, given
from tokmend_api.cli.terminal import say, show_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    for name, act, about in (
        ("submit", _submit, "start a batch and follow it"),
        ("show", _show, "print a batch's ranked table"),
        ("cancel", _cancel, "stop a batch and its jobs"),
        ("delete", _delete, "delete a batch that has ended, and the jobs that only it has"),
        ("list", _list, "list the latest batches"),
    ):
        action = actions.add_parser(name, help=about, description=about, allow_abbrev=False)
        action.set_defaults(act=act)
        if name == "submit":
            _add_request(action)
        elif name != "list":
            action.add_argument("id", metavar="ID")
        if name == "show":
            action.add_argument("--wait", action="store_true", help="follow it to its end first")
        formats = action.add_mutually_exclusive_group()
        formats.add_argument("--json", action="store_true", help="print one JSON document")
        if name not in ("list", "delete"):
            formats.add_argument("--csv", action="store_true", help="print the table as CSV")
        add_url(action)


def run(args: argparse.Namespace) -> int:
    status: int = args.act(Client(args.url), args)
    return status


def _add_request(parser: argparse.ArgumentParser) -> None:
    one_of = parser.add_mutually_exclusive_group(required=True).add_argument
    one_of("--org", help="every model of a Hub organisation or user")
    one_of("--collection", metavar="SLUG", help="every model of a Hub collection")
    one_of(
        "--model",
        dest="models",
        action="append",
        metavar="ID",
        help="a Hub id or a folder; repeatable",
    )
    one_of(
        "--pair", dest="pairs", action="append", metavar="ID=SCRIPT", help="one repair; repeatable"
    )
    parser.add_argument("--no-wait", action="store_true", help="print the batch's id and return")
    add_batch_options(parser)


def add_batch_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scripts", nargs="*", metavar="SCRIPT", help="each gives one repair of each model")
    add("--include", action="append", metavar="GLOB", help="only models that match; repeatable")
    add("--exclude", action="append", metavar="GLOB", help="no models that match; repeatable")
    add("--max-parameters", type=count, metavar="N", help="skip larger models, such as over 8B")
    add("--dry-run", action="store_true", help="only rank the models by saving and cost")
    add("--push", metavar="TEMPLATE", help="the new repos' ids, such as 'acme/{name}-{script}'")
    add_job_options(parser)


def _submit(client: Client, args: argparse.Namespace) -> int:
    batch = client.submit_batch(**given(args, BatchRequest.model_fields))
    if args.no_wait and not args.json:
        print(batch.id)
        return 0
    return _print(batch if args.no_wait else _follow(client, batch), args)


def _show(client: Client, args: argparse.Namespace) -> int:
    batch = client.batch(args.id)
    return _print(_follow(client, batch) if args.wait else batch, args)


def _cancel(client: Client, args: argparse.Namespace) -> int:
    _print(client.cancel_batch(args.id), args)
    return 0


def _delete(client: Client, args: argparse.Namespace) -> int:
    client.delete_batch(args.id)
    print(f"{args.id} is deleted.", file=sys.stderr)
    return 0


def _list(client: Client, args: argparse.Namespace) -> int:
    page = client.batches()
    if args.json:
        print(page.model_dump_json(indent=2))
    elif page.data:
        show_table(summary.listing(page.data))
    else:
        say("There are no batches yet.")
    return 0


def _follow(client: Client, batch: BatchDetail) -> BatchDetail:
    """Return the batch once it has ended, through restarts of the server."""
    print(f"Following {batch.id}. It goes on if this command is stopped.", file=sys.stderr)
    shown = batch.counts

    def show(latest: BatchDetail) -> None:
        nonlocal shown
        if latest.counts != shown:
            print(summary.headline(latest), file=sys.stderr)
            shown = latest.counts

    return client.wait_batch(batch.id, on_poll=show)


def _print(batch: BatchDetail, args: argparse.Namespace) -> int:
    if args.json:
        print(batch.model_dump_json(indent=2))
    elif args.csv:
        print(summary.to_csv(batch), end="")
    else:
        show_table(summary.ranking(batch))
        show_table(summary.reasons(batch))
        say(summary.headline(batch), "bold")
    stopped = {"failed", "cancelled"} & {batch.status, *batch.counts}
    return 1 if stopped else 0
